"""The run record: the one account of a run that the terminal, reports, gate and mirrors all read."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from tracegold.config import Kind

FORMAT = 1
BASELINE_METRICS = ("significant_drop", "broken_cases")
LOCKED_CASES_PASS = "locked cases pass"
Outcome = Literal["passed", "failed", "errored", "skipped", "open"]
OUTCOMES: tuple[Outcome, ...] = ("passed", "failed", "errored", "skipped", "open")


@dataclass
class Check:
    """What one evaluator said: an assertion (bool), a score (number) or a label (text)."""

    value: bool | int | float | str
    reason: str | None = None
    evaluator: str = ""


@dataclass
class Span:
    """A span that the task or the judge made. Times are nanoseconds since the epoch."""

    id: str
    parent: str | None
    name: str
    scope: str
    start: int
    end: int
    attributes: dict[str, Any] = field(default_factory=dict)
    error: str | None = None


@dataclass
class Attempt:
    """One run of one case."""

    start: int = 0
    latency_ms: float = 0
    queued_ms: float = 0
    """Spent waiting for `pace` and rate limits, and not part of the latency."""
    output: Any = None
    error: str | None = None
    checks: dict[str, Check] = field(default_factory=dict)
    cost_usd: float | None = None
    tokens: int | None = None
    judge_cost_usd: float | None = None
    judge_tokens: int | None = None
    spans: list[Span] = field(default_factory=list)
    judge_spans: list[Span] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return self.error is None and all(check.value is not False for check in self.checks.values())

    def stop_clock(self, elapsed_s: float) -> None:
        self.latency_ms = max(0, elapsed_s * 1000 - self.queued_ms)

    def problems(self) -> list[str]:
        failed = [check.reason or f"{name} failed" for name, check in self.checks.items() if check.value is False]
        return [self.error, *failed] if self.error else failed


@dataclass
class CaseResult:
    name: str
    outcome: Outcome
    line: int
    inputs: dict[str, Any]
    expected_output: dict[str, Any] | None
    metadata: dict[str, Any]
    attempts: list[Attempt] = field(default_factory=list)
    tally: dict[str, float] = field(default_factory=dict)
    """What this case adds to each sum that the metrics are made of."""
    skipped_because: str | None = None

    @property
    def status(self) -> str:
        return str(self.metadata.get("status", "active"))

    @property
    def pass_share(self) -> float:
        return sum(attempt.passed for attempt in self.attempts) / len(self.attempts) if self.attempts else 0.0

    @property
    def flaky(self) -> bool:
        return 0 < self.pass_share < 1

    def why(self) -> str:
        """Return one line that says why the case did not pass."""
        problems = list(dict.fromkeys(problem for attempt in self.attempts for problem in attempt.problems()))
        passes = sum(attempt.passed for attempt in self.attempts)
        flaky = [f"flaky: passed {passes} of {len(self.attempts)}"] if self.flaky else []
        guarded = self.metadata.get("origin", {}).get("guards")
        purpose = [f"this case is a guard {guarded}"] if guarded and problems else []
        return self.skipped_because or "; ".join(flaky + problems + purpose)


@dataclass
class Scores:
    """The metrics of a run, or of one slice of it."""

    cases: dict[str, int]
    metrics: dict[str, int | float | None]
    sizes: dict[str, float]
    """For each metric that is a rate, the number of cases that it is a share of."""
    details: dict[str, Any] = field(default_factory=dict)


@dataclass
class RuleResult:
    rule: str
    value: int | float | None
    passed: bool
    note: str | None = None
    applies: bool = True


@dataclass
class Weakening:
    """One way in which a gate demands less than it did."""

    suite: str
    subject: str
    how: str
    key: str
    """A digest of the change, from what to what."""
    allowed_by: str | None = None
    reason: str | None = None

    def __str__(self) -> str:
        return f"{self.subject} ({self.how})"


@dataclass
class Gate:
    passed: bool
    rules: list[RuleResult]


@dataclass
class Receipt:
    """How much of a run a platform has taken. Both platforms store a span twice if they are sent it twice."""

    span_batches: int = 0
    scores: int = 0
    delay: int = 0
    """Nanoseconds that were added to each time."""


@dataclass
class RunRecord:
    """One suite's run. `metrics`, `cases`, `gate` and `results` are what `tracegold run --json` prints."""

    format: int
    id: str
    project: str
    suite: str
    kind: Kind
    provider: str | None
    started: str
    duration_s: float
    dataset: dict[str, str]
    """Its `name`, `path` and `digest`."""
    filters: dict[str, Any]
    versions: dict[str, str]
    """Of the evaluators, prompt, policy and agent, with the model and the git commit."""
    settings: dict[str, Any]
    repeat: int
    cases: dict[str, int]
    metrics: dict[str, int | float | None]
    sizes: dict[str, float]
    details: dict[str, Any]
    slices: dict[str, Scores]
    gate: Gate
    warnings: list[str]
    results: list[CaseResult]
    path: str | None = None
    code: str | None = None
    """A digest of the project's Python files, where it is in git."""
    receipts: dict[str, Receipt] = field(default_factory=dict)
    """By a digest of the destination."""

    @property
    def title(self) -> str:
        return f"{self.suite} ({self.provider})" if self.provider else self.suite

    def listed(self) -> dict[str, Any]:
        """Return this run's entry in `tracegold runs --json`."""
        keys = ("id", "suite", "provider", "started", "filters", "cases", "metrics")
        return {**{key: getattr(self, key) for key in keys}, "passed": self.gate.passed, "record": self.path}

    def summary(self) -> dict[str, Any]:
        """Return the object that `tracegold run --json` prints."""
        return {
            "suite": self.suite,
            "provider": self.provider,
            "id": self.id,
            "cases": self.cases,
            "metrics": self.metrics,
            "gate": {"passed": self.gate.passed, "rules": [vars(rule) for rule in self.gate.rules]},
            "results": [{"name": result.name, "outcome": result.outcome} for result in self.results],
            "weakenings": self.details.get("weakenings", []),
            **{key: self.details[key] for key in ("spending", "since_base") if key in self.details},
            "flaky": [result.name for result in self.results if result.flaky],
            "warnings": self.warnings,
            "record": self.path,
        }
