"""The metrics of a routing suite."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from tracegold.config import Config, SuiteConfig
from tracegold_eval.metrics import Measure, MetricSet, Totals, count, held, mean, rate
from tracegold_eval.record import Attempt, CaseResult


class RoutingMetrics(MetricSet):
    """`intent_accuracy` is set equality. `intent_jaccard` is the mean overlap, and 1 where both sets are empty.
    `agent_accuracy` is over the cases that expect an agent. An errored attempt scores 0 in all three."""

    @staticmethod
    def settings_for(config: Config, suite: SuiteConfig) -> dict[str, Any]:
        return {"neutral": config.routing.neutral_categories}

    @property
    def headline(self) -> list[str]:
        return ["intent_accuracy", "intent_jaccard", "agent_accuracy"]

    def _sets(self, result: CaseResult, attempt: Attempt) -> tuple[set[str], set[str]]:
        wanted = set((result.expected_output or {})["categories"]).difference(self.settings.get("neutral", ()))
        return wanted, set(attempt.output["categories"] if attempt.output else ())

    def tally(self, result: CaseResult, attempt: Attempt) -> dict[str, float]:
        if not result.expected_output:
            return {}
        tally: dict[str, float] = {"routed": 1, "intent": held(attempt, "IntentMatch")}
        if attempt.error is None:
            wanted, got = self._sets(result, attempt)
            tally["jaccard"] = len(wanted & got) / len(wanted | got) if wanted != got else 1
            if wanted != got:
                tally |= {"extra": len(got - wanted), "missed": len(wanted - got)}
        if result.expected_output.get("agent"):
            tally |= {"agent expected": 1, "agent": held(attempt, "AgentMatch")}
        return tally

    def measure(self, totals: Totals) -> dict[str, Measure]:
        return {
            "intent_accuracy": rate(totals, "intent", "routed"),
            "intent_jaccard": mean(totals, "jaccard", "routed"),
            "agent_accuracy": rate(totals, "agent", "agent expected"),
            "extra_categories": count(totals.get("extra", 0) / self.repeat, totals.get("routed")),
            "missed_categories": count(totals.get("missed", 0) / self.repeat, totals.get("routed")),
        }

    def details(self, results: Sequence[CaseResult]) -> dict[str, Any]:
        """Return a confusion matrix. A wrong route pairs each missed category with each that came instead."""
        cells: Counter[tuple[str, str]] = Counter()
        for result in results:
            for attempt in result.attempts if result.expected_output else ():
                if attempt.error is None:
                    wanted, got = self._sets(result, attempt)
                    cells.update((name, name) for name in wanted & got)
                    if wanted != got or not wanted:
                        missed, extra = wanted - got or {"(none)"}, got - wanted or {"(none)"}
                        cells.update((one, other) for one in missed for other in extra)
        labels = sorted({name for pair in cells for name in pair})
        matrix = {row: {column: cells[row, column] for column in labels if cells[row, column]} for row in labels}
        return {"confusion": {"categories": matrix}} if matrix else {}

    def redact(self, output: Any, categories: Collection[str]) -> dict[str, Any]:
        known = [name for name in output["categories"] if name in categories]
        unknown = len(output["categories"]) - len(known)
        return {"categories": [*known, *(f"(unknown {n + 1})" if n else "(unknown)" for n in range(unknown))]}
