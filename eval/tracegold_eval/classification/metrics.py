"""Reads a classifier's answers, and works out a classification suite's metrics."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from tracegold.config import Config, Dimension, SuiteConfig
from tracegold.util.validation import label_text
from tracegold.util.values import plain
from tracegold_eval.metrics import Measure, MetricSet, Totals, count, rate
from tracegold_eval.record import Attempt, CaseResult

Dimensions = Mapping[str, Dimension]


def read_answer(raw: Any, dimensions: Dimensions) -> dict[str, Any]:
    """Return the answer with a label or None for each dimension, keeping its other keys. Raises ValueError."""
    answer = plain(raw)
    if not isinstance(answer, dict):
        if isinstance(answer, list) or (len(dimensions) > 1 and answer is not None):
            raise ValueError(f"the task must return a mapping with the keys {', '.join(dimensions)}")
        answer = dict.fromkeys(dimensions, answer)
    if not answer.keys() & dimensions.keys():
        raise ValueError(f"the task's answer has none of the keys {', '.join(dimensions)}")
    confidence = answer.get("confidence")
    if confidence is not None and not (isinstance(confidence, int | float) and 0 <= confidence <= 1):
        raise ValueError("`confidence` must be a number from 0 to 1")
    labels = {name: None if answer.get(name) is None else str(label_text(answer[name])) for name in dimensions}
    return answer | labels


def gave_up(answer: Mapping[str, Any]) -> bool:
    """Return whether the classifier abstained only because its model gave no valid answer."""
    return answer.get("invalid") is True


def is_invalid(answer: Mapping[str, Any], dimensions: Dimensions) -> bool:
    """Return whether the classifier gave up, or gave an unknown label for a dimension that applies."""
    return gave_up(answer) or any(
        answer[name] is not None and answer[name] not in dimension.labels and dimension.applies(answer)
        for name, dimension in dimensions.items()
    )


def abstains(labels: Mapping[str, Any], dimensions: Dimensions) -> bool:
    """Return whether any dimension that applies has its abstain label, or no label."""
    return any(labels.get(name) in (None, each.abstain) and each.applies(labels) for name, each in dimensions.items())


def mistakes(answer: Mapping[str, Any], expected: Mapping[str, Any], dimensions: Dimensions) -> list[str]:
    """Return the dimensions that are wrong. The expected labels decide which dimensions apply."""
    applying = (name for name, dimension in dimensions.items() if dimension.applies(expected))
    return [name for name in applying if gave_up(answer) or answer[name] != expected.get(name)]


BINS = 10


class ClassificationMetrics(MetricSet):
    """Per-class figures follow scikit-learn with `zero_division=0`, except that a class which was neither expected
    nor predicted is undefined. An errored or invalid answer predicts no class, so it costs recall. It is never
    credited as an abstention: it lowers coverage, and an errored one lowers selective accuracy too."""

    @staticmethod
    def settings_for(config: Config, suite: SuiteConfig) -> dict[str, Any]:
        scored = {"labels", "abstain", "positive", "when"}
        dimensions = {name: dimension.model_dump(include=scored) for name, dimension in suite.dimensions.items()}
        return {"dimensions": dimensions, "coverage": suite.coverage}

    @cached_property
    def dimensions(self) -> dict[str, Dimension]:
        return {name: Dimension.model_validate(raw) for name, raw in self.settings.get("dimensions", {}).items()}

    @cached_property
    def decision(self) -> tuple[str, str] | None:
        """Return the dimension and label of a yes/no decision."""
        return next(((name, each.positive) for name, each in self.dimensions.items() if each.positive), None)

    @property
    def headline(self) -> list[str]:
        if self.decision:
            return ["accuracy", "precision", "recall", "f1"]
        return ["accuracy", *(f"{name}.macro_f1" for name in self.dimensions), "coverage", "selective_accuracy"]

    def _answer(self, attempt: Attempt) -> dict[str, Any] | None:
        return attempt.output if attempt.error is None else None

    def _is_right(self, result: CaseResult, attempt: Attempt) -> bool:
        answer = self._answer(attempt)
        return answer is not None and not mistakes(answer, result.expected_output or {}, self.dimensions)

    def _committed(self, attempt: Attempt) -> bool:
        answer = self._answer(attempt)
        return answer is not None and not gave_up(answer) and not abstains(answer, self.dimensions)

    def _pairs(self, result: CaseResult, attempt: Attempt) -> Iterator[tuple[str, str, str]]:
        """List (dimension, expected, predicted) for each dimension that applies."""
        expected, answer = result.expected_output or {}, self._answer(attempt)
        for name, dimension in self.dimensions.items():
            if expected and dimension.applies(expected):
                label = "(error)" if answer is None else "(invalid)" if gave_up(answer) else answer[name]
                yield name, expected[name], "(none)" if label is None else label

    def tally(self, result: CaseResult, attempt: Attempt) -> dict[str, float]:
        if not result.expected_output:
            return {}
        answer, right, committed = self._answer(attempt), self._is_right(result, attempt), self._committed(attempt)
        abstained = answer is not None and not committed and not gave_up(answer)
        should_abstain = abstains(result.expected_output, self.dimensions)
        tally: dict[str, float] = {
            "rows": 1,
            "right": right,
            "committed": committed,
            "committed or errored": committed or answer is None,
            "committed and right": committed and right,
            "abstained": abstained,
            "should abstain": should_abstain,
            "rightly abstained": abstained and should_abstain,
            "invalid": answer is not None and is_invalid(answer, self.dimensions),
        }
        for name, expected, predicted in self._pairs(result, attempt):
            tally |= {f"{name}: rows": 1, f"{name}: right": expected == predicted, f"{name}={expected}: expected": 1}
            tally |= {f"{name}={predicted}: predicted": 1, f"{name}={expected}: right": expected == predicted}
        if kind := self._decision_error(result, attempt):
            tally[kind] = 1
        if committed and answer and (confidence := answer.get("confidence")) is not None:
            key = f"bin {min(int(confidence * BINS), BINS - 1)}"
            tally |= {"confident": 1, key: 1, f"{key}: confidence": confidence, f"{key}: right": right}
        return tally

    def _decision_error(self, result: CaseResult, attempt: Attempt) -> str | None:
        if self.decision is not None and attempt.error is None:
            for name, expected, predicted in self._pairs(result, attempt):
                if name == self.decision[0] and (expected == self.decision[1]) != (predicted == self.decision[1]):
                    return "false_negatives" if expected == self.decision[1] else "false_positives"
        return None

    def _class(self, totals: Totals, name: str, label: str) -> dict[str, Measure]:
        right, expected, predicted = (
            totals.get(f"{name}={label}: {key}", 0) for key in ("right", "expected", "predicted")
        )
        defined = bool(expected or predicted)
        return {
            "precision": Measure(right / predicted, predicted) if predicted else Measure(0.0 if defined else None),
            "recall": Measure(right / expected, expected) if expected else Measure(None),
            "f1": Measure(2 * right / (expected + predicted) if defined else None),
            "support": count(expected / self.repeat),
        }

    def measure(self, totals: Totals) -> dict[str, Measure]:
        def cases(attempts: float) -> Measure:
            return count(attempts / self.repeat, totals.get("rows"))

        found = {"accuracy": rate(totals, "right", "rows")}
        if self.decision:
            found |= {key: value for key, value in self._class(totals, *self.decision).items() if key != "support"}
            found |= {key: cases(totals.get(key, 0)) for key in ("false_positives", "false_negatives")}
        by_class: dict[str, Measure] = {}
        unused = 0
        for name, dimension in self.dimensions.items():
            classes = {label: self._class(totals, name, label) for label in dimension.labels}
            scores = [each["f1"].value or 0 for each in classes.values() if each["support"].value]
            found[f"{name}.accuracy"] = rate(totals, f"{name}: right", f"{name}: rows")
            found[f"{name}.macro_f1"] = Measure(sum(scores) / len(scores) if scores else None)
            by_class |= {f"{name}.{label}.{key}": value for label in classes for key, value in classes[label].items()}
            unused += sum(not each["support"].value for each in classes.values())
        gaps = (abs(totals.get(f"bin {n}: confidence", 0) - totals.get(f"bin {n}: right", 0)) for n in range(BINS))
        return {
            **found,
            "coverage": rate(totals, "committed", "rows"),
            "selective_accuracy": rate(totals, "committed and right", "committed or errored"),
            "abstention_precision": rate(totals, "rightly abstained", "abstained"),
            "abstention_recall": rate(totals, "rightly abstained", "should abstain"),
            "abstentions": cases(totals.get("abstained", 0)),
            "invalid_answers": cases(totals.get("invalid", 0)),
            # Expected calibration error (Naeini et al., 2015), over ten bins of equal width.
            "ece": Measure(sum(gaps) / totals["confident"] if totals.get("confident") else None),
            "labels_without_cases": cases(unused * self.repeat),
            **by_class,
        }

    def _by_confidence(self, results: Sequence[CaseResult]) -> list[tuple[float, bool, int]]:
        """List (confidence, right, case index) for each answer with a confidence, surest first, but no abstention."""
        rows = [
            (attempt.output["confidence"], self._is_right(result, attempt), index)
            for index, result in enumerate(results)
            for attempt in result.attempts
            if result.tally.get("rows") and self._committed(attempt) and attempt.output.get("confidence") is not None
        ]
        return sorted(rows, key=lambda row: -row[0])

    def _curve(self, results: Sequence[CaseResult]) -> Callable[[Any], tuple[Any, Any, Any, float]]:
        """Return a function from case weights to thresholds, with the answers kept and right at each."""
        import numpy as np

        ranked = np.array(self._by_confidence(results), dtype=float).reshape(-1, 3)
        confidence, right, case = ranked[:, 0], ranked[:, 1], ranked[:, 2].astype(int)
        last_of_tie = np.flatnonzero(np.diff(confidence, append=-1))
        rows = np.array([result.tally.get("rows", 0) for result in results], dtype=float)

        def curve(weights: Any) -> tuple[Any, Any, Any, float]:
            weights = np.ones(len(results)) if weights is None else weights
            kept, hits = np.cumsum(weights[case])[last_of_tie], np.cumsum(weights[case] * right)[last_of_tie]
            return confidence[last_of_tie], kept, hits, float(weights @ rows)

        return curve

    def ranked(self, results: Sequence[CaseResult]) -> Callable[[Any], dict[str, Measure]]:
        """Measure accuracy at the highest threshold that reaches the suite's `coverage`; undefined if none does."""
        curve = self._curve(results)

        def at_coverage(weights: Any) -> dict[str, Measure]:
            _, kept, hits, rows = curve(weights)
            at = int(kept.searchsorted(max(1, math.ceil(self.settings.get("coverage", 0.8) * rows - 1e-9))))
            measure = Measure(float(hits[at] / kept[at]), float(kept[at])) if at < len(kept) else Measure(None)
            return {"accuracy_at_coverage": measure}

        return at_coverage

    def details(self, results: Sequence[CaseResult]) -> dict[str, Any]:
        cells: dict[str, dict[str, Counter[str]]] = {name: {} for name in self.dimensions}
        lists: dict[str, list[dict[str, Any]]] = {"false_positives": [], "false_negatives": [], "errors": []}
        sums: Counter[str] = Counter()
        for result in results:
            sums.update(result.tally)
            for attempt in result.attempts:
                for name, expected, predicted in self._pairs(result, attempt):
                    cells[name].setdefault(expected, Counter())[predicted] += 1
                if kind := "errors" if attempt.error else self._decision_error(result, attempt):
                    lists[kind].append({"name": result.name, "reason": attempt.error or attempt.output.get("reason")})
        ranked = self._by_confidence(results)
        thresholds, kept, hits, rows = self._curve(results)(None)
        failures = dict.fromkeys((results[index].name, confidence) for confidence, right, index in ranked if not right)
        return {
            "confusion": {
                name: {label: dict(cells[name].get(label, {})) for label in dimension.labels}
                for name, dimension in self.dimensions.items()
            },
            "calibration": [
                {"from": number / BINS, "to": (number + 1) / BINS, "n": int(n)}
                | {"confidence": sums[f"bin {number}: confidence"] / n, "accuracy": sums[f"bin {number}: right"] / n}
                for number in range(BINS)
                if (n := sums[f"bin {number}"])
            ],
            "risk_coverage": [
                {"threshold": float(threshold), "coverage": float(n / rows), "risk": float(1 - right / n)}
                for threshold, n, right in zip(thresholds, kept, hits, strict=True)
            ],
            "confident_failures": [{"name": name, "confidence": value} for name, value in list(failures)[:10]],
            **(lists if self.decision else {}),
        }

    def is_informative(self, name: str, metrics: Mapping[str, float | None]) -> bool:
        if name.count(".") >= 2 and name.endswith(("precision", "recall", "f1", "support")):
            return False  # each dimension has a table of its classes
        if len(self.dimensions) == 1 and name.endswith(".accuracy"):
            return False  # the same as `accuracy`
        if name in ("coverage", "selective_accuracy", "abstentions"):
            return any(each.abstain for each in self.dimensions.values()) or metrics.get("coverage") != 1
        return True

    def redact(self, output: Any, categories: Collection[str]) -> dict[str, Any]:
        labels = {
            name: output[name] if output[name] in (None, *dimension.labels) else "(invalid)"
            for name, dimension in self.dimensions.items()
        }
        return {"confidence": output.get("confidence"), "invalid": gave_up(output), **labels}

    def warnings(self, metrics: Mapping[str, float | None]) -> list[str]:
        zeros = [
            f"{name}.{label}"
            for name, dimension in self.dimensions.items()
            for label in dimension.labels
            if metrics.get(f"{name}.{label}.support") and metrics.get(f"{name}.{label}.f1") == 0
        ]
        advice = "A whole class at zero is often a fault in parsing or validation, and not in the model."
        return [f"These classes have cases and score exactly 0: {', '.join(zeros)}. {advice}"] if zeros else []
