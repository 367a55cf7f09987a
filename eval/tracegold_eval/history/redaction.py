"""A run's record without the text that the run itself produced, for places that more people can read."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from tracegold_eval.metrics import scoring
from tracegold_eval.metrics.registry import metric_set_of
from tracegold_eval.record import Attempt, Check, Gate, RunRecord

_KEPT_DETAILS = ("upkeep", "human_ceiling")


def redacted(record: RunRecord, categories: Collection[str]) -> RunRecord:
    """Return the record without prompts, answers, tool calls, errors and reasons. It scores and compares as before.

    The cases stay, since they are in git. An answer keeps only labels and `categories` that the config or a case has.
    """
    kind = metric_set_of(record)
    known = {*categories, *(name for it in record.results for name in (it.expected_output or {}).get("categories", ()))}
    results = [replace(it, attempts=[_attempt(record, each, known) for each in it.attempts]) for it in record.results]
    for result in results:  # a tally's keys hold the answered labels
        result.tally = scoring.tally(result, kind, in_rates=result.status != "open") if result.attempts else {}
    kept = {key: value for key, value in record.details.items() if key in _KEPT_DETAILS}
    return replace(
        record,
        results=results,
        details=scoring.score(results, kind).details | kept,
        slices=scoring.score_slices(results, kind),
        gate=Gate(record.gate.passed, [replace(rule, note=None) for rule in record.gate.rules]),
        warnings=[],
        path=None,
    )


def _attempt(record: RunRecord, attempt: Attempt, categories: Collection[str]) -> Attempt:
    scores = {name: check for name, check in attempt.checks.items() if not isinstance(check.value, str)}
    return replace(
        attempt,
        output=_labels(record, attempt.output, categories) if attempt.output else None,
        error=attempt.error and "errored",
        checks={name: Check(check.value, evaluator=check.evaluator) for name, check in scores.items()},
        spans=[],
        judge_spans=[],
    )


def _labels(record: RunRecord, output: Any, categories: Collection[str]) -> dict[str, Any] | None:
    if record.kind == "routing":
        known = [name for name in output["categories"] if name in categories]
        unknown = len(output["categories"]) - len(known)
        return {"categories": [*known, *(f"(unknown {n + 1})" if n else "(unknown)" for n in range(unknown))]}
    if record.kind == "classification":
        labels = {
            name: output[name] if output[name] in (None, *dimension["labels"]) else "(invalid)"
            for name, dimension in record.settings["dimensions"].items()
        }
        return {"confidence": output.get("confidence"), "invalid": output.get("invalid") is True, **labels}
    return None
