"""Counts the values in a sample of a log, and says which of them a config may hold."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from tracegold.project import CONFIG_NAME, parse_project
from tracegold_miner.model.interaction import Interaction
from tracegold_miner.sanitise.detectors.keys import kind_of_key
from tracegold_miner.sanitise.sanitiser import Sanitiser
from tracegold_miner.signals.label import normalised

_TOOL = re.compile(r"[\w.:/-]{1,80}")
_LABEL = re.compile(r"(?=.{1,60}$)-?\w[\w.:/+&-]*(?: [\w.:/+&-]+){0,3}")
_HEADING = re.compile(r"[^\W\d][\w .-]{0,59}")
_MOST_LABELS, _MOST_VALUES, _ROWS_FOR_A_VALUE, _LONGEST_VALUE = 200, 30, 5, 60
_MOSTLY = 0.9
# Columns that have few values and yet describe a person: the usual demographic fields, and the GDPR's special ones.
_ABOUT_A_PERSON = re.compile(
    r"(?:^|_)(?:age|gender|sex\w*|race|ethnic\w*|religio\w*|nationality|politic\w*|health|diagnos\w*|disab\w*"
    r"|income|salary|marital|city|town|location|employer|company|tenant|reviewer|annotator|assignee|by)(?:_|$)"
)
# These change with a release, so they are worth carrying even if the sample has one value.
_ABOUT_A_RELEASE = re.compile("model|version|release")
_DISLIKES = ("down", "thumbs_down", "thumbs down", "thumbsdown", "👎", "bad", "negative", "dislike", "no", "false")
_LIKES = ("up", "thumbs_up", "thumbs up", "thumbsup", "👍", "good", "positive", "like", "yes", "true")
_MIDDLES = ((1, 0.5), (5, 3), (10, 5), (100, 50))
"""The top of each usual scale of ratings, and its middle."""


class Census:
    """It holds raw values. Only what its methods return may be written or shown."""

    def __init__(self) -> None:
        self.rows = 0
        self.has_times = self.has_labels = self.has_predictions = self.has_feedback = False
        self.has_conversations = self.has_results = False
        self._tools, self._feedback = Counter[str](), Counter[str]()
        self._labels, self._routes, self._columns = (defaultdict[str, Counter[str]](Counter) for _ in range(3))

    def add(self, row: Interaction) -> None:
        self.rows += 1
        self.has_times |= row.time is not None
        self.has_conversations |= row.conversation is not None or row.previous is not None
        self.has_results |= any(step.error or step.result is not None for step in row.tools)
        self.has_labels |= row.label is not None
        self.has_predictions |= row.prediction is not None
        for step in row.tools:
            self._tools[step.tool] += 1
            self._routes[step.tool].update(row.route or ())
        if row.feedback is not None:
            self.has_feedback = True
            self._feedback[normalised(row.feedback)[:_LONGEST_VALUE]] += 1
        # A row's label and prediction often agree, and that is one sighting of the word.
        for name, label in {*_by_dimension(row.label), *_by_dimension(row.prediction)}:
            self._labels[name][label] += 1
        for name, value in (row.extra or {}).items():
            inside = (
                {f"{name}.{key}": each for key, each in value.items()} if isinstance(value, dict) else {name: value}
            )
            for column, each in inside.items():
                if each is not None and len(self._columns[column]) <= _MOST_VALUES:
                    self._columns[column][str(each)[: _LONGEST_VALUE + 1]] += 1

    @cached_property
    def _sanitiser(self) -> Sanitiser:
        """Use the lists of names, since `init` downloads nothing."""
        return Sanitiser(parse_project("sanitise: {names: list}", Path(CONFIG_NAME)))

    def _is_clean(self, value: Any) -> bool:
        return not self._sanitiser.mark(value).originals()

    def _names_among(self, seen: Counter[str]) -> list[str]:
        """Return the values that can be the names of classes; none if most are not, as in a column of prose."""
        if len(seen) > _MOST_LABELS:
            return []
        fitting = (name for name, n in seen.most_common() if _LABEL.fullmatch(name) and (n > 1 or " " not in name))
        names = [name for name in fitting if self._is_clean(name)]
        recur = len(seen) < seen.total()
        return names if recur and sum(seen[name] for name in names) >= _MOSTLY * seen.total() else []

    @cached_property
    def tools(self) -> Counter[str]:
        names = (name for name in self._tools if _TOOL.fullmatch(name))
        return Counter({name: self._tools[name] for name in names if not any(self._sanitiser.leftovers(name, False))})

    @cached_property
    def recorded_categories(self) -> dict[str, list[str]]:
        """Return each recorded route with the tools that ran most often under it. One route alone is no routing."""
        names = self._names_among(sum(self._routes.values(), Counter()))
        found = defaultdict(list)
        for tool in sorted(self.tools):
            if seen := [(-self._routes[tool][name], name) for name in names if name in self._routes[tool]]:
                found[min(seen)[1]].append(tool)
        return dict(sorted(found.items())) if len(found) > 1 else {}

    @cached_property
    def dimensions(self) -> dict[str, list[str]]:
        """Return the labels of each dimension, each in its commonest spelling."""
        found = {}
        for name, seen in sorted(self._labels.items(), key=lambda pair: (pair[0] != "label", pair[0])):
            labels = {label.casefold(): label for label in reversed(self._names_among(seen))}
            if len(labels) > 1 and name != "confidence" and self._is_plain_heading(name):
                found[name] = sorted(labels.values())
        return found

    @cached_property
    def bad_feedback(self) -> dict[str, Any]:
        """Return the `feedback` signal's settings, or none if the values are not of a usual kind."""
        if negative := [word for word in _DISLIKES if word in self._feedback]:
            positive = [word for word in _LIKES if word in self._feedback]
            return {"negative": negative, **({"positive": positive} if positive else {})}
        scores = [float(each) for each in self._feedback if re.fullmatch(r"-?\d+(\.\d+)?", each)]
        middles = [0 if min(scores) < 0 else middle for top, middle in _MIDDLES if scores and max(scores) <= top]
        return {"below": middles[0]} if middles else {}

    @cached_property
    def carried_columns(self) -> list[str]:
        """Return the columns with a few short values that say nothing of a person. Their values go into cases."""
        return [
            name
            for name, seen in self._columns.items()
            if (len(seen) > 1 or _ABOUT_A_RELEASE.search(name.lower()))
            and len(seen) <= min(_MOST_VALUES, seen.total() // _ROWS_FOR_A_VALUE)
            and self._is_plain_heading(name)
            and all(_LABEL.fullmatch(value) and self._is_clean({name: value}) for value in seen)
        ]

    def _is_plain_heading(self, name: str) -> bool:
        snake = re.sub(r"\W+|(?<=[a-z])(?=[A-Z])", "_", name).lower()
        is_personal = kind_of_key(name) or snake == "name" or _ABOUT_A_PERSON.search(snake)
        return bool(_HEADING.fullmatch(name)) and not is_personal and self._is_clean({name: None})


def _by_dimension(value: Any) -> Iterator[tuple[str, str]]:
    for name, label in (value if isinstance(value, dict) else {"label": value}).items():
        if label not in (None, ""):
            yield str(name), (label.strip() if isinstance(label, str) else normalised(label))[: _LONGEST_VALUE + 1]
