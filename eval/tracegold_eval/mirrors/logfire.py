"""A run as a pydantic-evals experiment in Logfire: the spans that pydantic-evals makes, built from the record.

They do not pass through Logfire's SDK, whose scrubbing would turn the label `session_expired` into a placeholder.
"""

from __future__ import annotations

import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any
from urllib.parse import quote

from tracegold.errors import InputError, ServiceError
from tracegold.services import http
from tracegold.services.platforms import EXPERIMENT_ENVIRONMENT
from tracegold.util.values import digest
from tracegold_eval import tracing
from tracegold_eval.history import store
from tracegold_eval.history.compare import with_open_cases
from tracegold_eval.mirrors import otlp
from tracegold_eval.mirrors.otlp import counted_once, logfire_metrics
from tracegold_eval.record import Attempt, CaseResult, Check, RunRecord, Span

_OLDEST = 23 * 3600 * 10**9
"""Nanoseconds. Logfire accepts a span over 24 hours old, and then drops it."""


class LogfireMirror:
    name, flag = "Logfire", "--trace"

    def __init__(self) -> None:
        self._token = os.environ.get("LOGFIRE_TOKEN", "").strip()
        if not self._token:
            raise InputError("Logfire needs a write token. Set LOGFIRE_TOKEN.")
        self._url = http.logfire_url(self._token)

    def send(self, record: RunRecord) -> str:
        """Send what has not been sent, and return a link."""
        bodies, receipt = _bodies(record, 0), None
        try:
            with http.RetryingClient("Logfire", headers={"Authorization": self._token}) as client:
                project_url = self._project_url(client)
                with store.receipt(record, project_url) as receipt:
                    age = time.time_ns() - otlp.nanoseconds(record)
                    if receipt.span_batches < len(bodies) and age - receipt.delay > _OLDEST:
                        receipt.span_batches, receipt.delay = 0, max(0, age - round(record.duration_s * 1e9))
                    bodies = _bodies(record, receipt.delay) if receipt.delay else bodies
                    for _, body in bodies[receipt.span_batches :]:
                        otlp.post(client, f"{self._url}/v1/traces", body, {})
                        receipt.span_batches += 1
        except ServiceError as error:
            sizes = [size for size, _ in bodies]
            left, total = sum(sizes[receipt.span_batches if receipt else 0 :]), sum(sizes)
            raise ServiceError(f"{error} Up to {left:,} of {total:,} spans did not arrive.") from None
        trace, root = _ids(record, receipt.delay)
        link = f"{project_url}/evals/{quote(record.dataset['name'], safe='')}/compare?experiment={trace}-{root}"
        if receipt.delay:
            return f"{link}\nLogfire drops spans over a day old, so the run is dated when it was sent."
        return link

    def _project_url(self, client: http.RetryingClient) -> str:
        response = client.get(f"{self._url}/v1/info")
        try:
            return str(response.json()["project_url"]).rstrip("/")
        except (ValueError, KeyError, TypeError):
            raise ServiceError(
                f"Logfire answered {response.status_code}, with no project. Check LOGFIRE_BASE_URL."
            ) from None


def _bodies(record: RunRecord, delay: int) -> list[tuple[int, bytes]]:
    trace, root = _ids(record, delay)
    spans = ((trace, replace(it, start=it.start + delay, end=it.end + delay)) for it in _spans(record, root))
    return otlp.batches(spans, {"service.name": "tracegold", "deployment.environment.name": EXPERIMENT_ENVIRONMENT})


def _ids(record: RunRecord, delay: int) -> tuple[str, str]:
    """Make ids for a run's spans. Logfire reads the first six bytes of a trace id as its time in milliseconds."""
    milliseconds = (otlp.nanoseconds(record) + delay) // 1_000_000
    return f"{milliseconds:012x}{digest(record.id, length=20)}", otlp.span_id(record.id, "experiment")


def _span(
    identity: str,
    parent: str | None,
    template: str,
    times: tuple[int, int],
    attributes: dict[str, Any],
    error: str | None = None,
) -> Span:
    """Build a span as Logfire's SDK would: structured values as JSON, with a schema that says so."""
    given = {key: value for key, value in attributes.items() if value is not None}
    shapes = {
        key: {"type": "object" if isinstance(v, dict) else "array"} if isinstance(v, dict | list) else {}
        for key, v in given.items()
    }
    encoded = {key: otlp.as_json(value) if shapes[key] else value for key, value in given.items()}
    marks = {
        "logfire.span_type": "span",
        "logfire.msg_template": template,
        "logfire.msg": template.format_map(given),
        "logfire.json_schema": otlp.as_json({"type": "object", "properties": shapes}),
        "logfire.level_num": 17 if error else None,
    }
    return Span(identity, parent, template, "pydantic-evals", *times, encoded | marks, error)


def _checks(attempt: Attempt) -> dict[str, dict[str, Check]]:
    """Sort checks into pydantic-evals' three types. Every case gets `passed`, so that a crash counts as a failure."""
    grouped: dict[str, dict[str, Check]] = {"assertions": {}, "scores": {}, "labels": {}}
    overall = Check(attempt.passed, "; ".join(attempt.problems()) or None, "tracegold")
    for name, check in {**attempt.checks, "passed": overall}.items():
        kind = "assertions" if isinstance(check.value, bool) else "labels" if isinstance(check.value, str) else "scores"
        grouped[kind][name] = check
    return grouped


def _usage(attempt: Attempt) -> dict[str, float]:
    spent = {"cost": attempt.cost_usd, "tokens": attempt.tokens, "judge_cost": attempt.judge_cost_usd}
    if calls := tracing.model_calls(attempt.spans):
        sides = list(map(tracing.tokens_by_side, calls))
        spent |= {"requests": len(calls), **{f"{side}_tokens": sum(it[side] for it in sides) for side in sides[0]}}
    return {name: value for name, value in spent.items() if value is not None}


def _case_spans(record: RunRecord, parent: str, result: CaseResult, number: int, attempt: Attempt) -> Iterator[Span]:
    case, task, judge = (otlp.span_id(record.id, result.name, number, part) for part in ("case", "task", "judge"))
    end = max([otlp.end_of(attempt), *(span.end for span in attempt.judge_spans)])
    results = {
        kind: {
            name: {
                "name": name,
                "value": check.value,
                "reason": check.reason,
                "source": {"name": check.evaluator, "arguments": None},
            }
            for name, check in checks.items()
        }
        for kind, checks in _checks(attempt).items()
    }
    attributes = {
        "task_name": record.title,
        "case_name": result.name if record.repeat == 1 else f"{result.name} [{number}/{record.repeat}]",
        "test.case.name": result.name,
        "logfire.experiment.source_case_name": result.name if record.repeat > 1 else None,
        "inputs": result.inputs,
        "metadata": result.metadata,
        "expected_output": result.expected_output,
        "output": attempt.output,
        "task_duration": attempt.latency_ms / 1000,
        "metrics": _usage(attempt),
        "attributes": {"outcome": result.outcome},
        **results,
    }
    task_end = otlp.end_of(attempt)
    whole = _span(case, parent, "case: {case_name}", (attempt.start, end), attributes, attempt.error)
    yield _with_totals(whole, [attempt])
    yield _span(task, case, "execute {task}", (attempt.start, task_end), {"task": record.title}, attempt.error)
    yield from otlp.under(task, counted_once(attempt.spans, {}))
    if attempt.judge_spans:
        yield _span(judge, case, "evaluator: {evaluator_name}", (task_end, end), {"evaluator_name": "RubricJudge"})
        yield from otlp.under(judge, counted_once(attempt.judge_spans, {}))


def _averages(record: RunRecord) -> dict[str, Any]:
    attempts = [attempt for _, _, attempt in otlp.attempts_of(record)]
    numbers: dict[str, dict[str, list[float]]] = {"scores": defaultdict(list), "metrics": defaultdict(list)}
    labels: dict[str, Counter[str]] = defaultdict(Counter)
    for attempt in attempts:
        for name, value in _usage(attempt).items():
            numbers["metrics"][name].append(value)
        checks = _checks(attempt)
        for name, check in checks["labels"].items():
            labels[name][str(check.value)] += 1
        for name, check in checks["scores"].items():
            numbers["scores"][name].append(float(check.value))
    seconds = (record.metrics.get("latency_ms") or 0) / 1000
    return {
        "name": "Averages",
        **{kind: {name: fmean(values) for name, values in named.items()} for kind, named in numbers.items()},
        "labels": {name: {label: n / counts.total() for label, n in counts.items()} for name, counts in labels.items()},
        "assertions": record.metrics.get("pass_rate"),
        "task_duration": seconds,
        "total_duration": seconds,
    }


def _spans(record: RunRecord, root: str) -> Iterator[Span]:
    record = with_open_cases(record)
    for result, number, attempt in otlp.attempts_of(record):
        yield from _case_spans(record, root, result, number, attempt)
    gate = "passed" if record.gate.passed else "failed"
    metadata = {
        **record.versions,
        "run": record.id,
        "started": record.started,
        "filters": record.filters,
        "gate": gate,
        "cases": record.cases,
    }
    scored = sum(bool(result.attempts) for result in record.results)
    repeated = {"repeat": record.repeat} if record.repeat > 1 else {}
    attributes = {
        "name": record.id,
        "task_name": record.title,
        "dataset_name": record.dataset["name"],
        "test.suite.name": record.dataset["name"],
        "n_cases": scored,
        "gen_ai.operation.name": "experiment",
        "metadata": metadata,
        "assertion_pass_rate": record.metrics.get("pass_rate"),
        "logfire.experiment.repeat": repeated.get("repeat"),
        "logfire.experiment.metadata": {
            "n_cases": scored,
            **repeated,
            "metadata": metadata,
            "averages": _averages(record),
        },
        "logfire.experiment.analyses": record.details.get("analyses"),
        "tracegold.gate": gate,
        "tracegold.metrics": record.metrics,
        **{f"tracegold.cases.{key}": count for key, count in record.cases.items()},
    }
    start = otlp.nanoseconds(record)
    whole = _span(root, None, "evaluate {name}", (start, start + round(record.duration_s * 1e9)), attributes)
    yield _with_totals(whole, [attempt for _, _, attempt in otlp.attempts_of(record)])  # last: it lists the run


def _with_totals(span: Span, attempts: Sequence[Attempt]) -> Span:
    """The totals are the task's, as in the record. A judge's spending stays on the judge's own spans."""
    calls = [tracing.model_calls(attempt.spans) for attempt in attempts]
    own_cost = sum(attempt.cost_usd or 0 for attempt, made in zip(attempts, calls, strict=True) if not made)
    span.attributes["logfire.metrics"] = logfire_metrics((each for made in calls for each in made), own_cost)
    return span
