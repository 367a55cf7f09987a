"""Reading a classifier's answer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tracegold.config.suites import Dimension
from tracegold.util.validation import label_text
from tracegold.util.values import plain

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
