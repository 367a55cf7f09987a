"""The decisions about cases and gates that are kept in git, and how they change an earlier version of a case."""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from tracegold.cases import Case
from tracegold.errors import InputError
from tracegold.project import Project
from tracegold.util import files
from tracegold.util.validation import label_text
from tracegold.util.values import digest

NEWEST_FORMAT = 2
Entry = TypeVar("Entry", bound=BaseModel)


class Ledger(Generic[Entry]):
    """A JSON Lines file of one model. Changes to cases share theirs with decisions on drafts, and have an `action`."""

    def __init__(self, path: Path, model: type[Entry]) -> None:
        self.path, self._model = path, model
        self._parsed: dict[str, Entry | None] = {}

    def _text(self) -> str:
        return files.read_text(self.path) if self.path.exists() else ""

    def numbered(self, text: str | None = None) -> Iterator[tuple[int, Entry]]:
        for number, line in enumerate((self._text() if text is None else text).split("\n"), 1):
            if line.strip():
                if line not in self._parsed:
                    self._parsed[line] = self._parse(line, number)
                if (entry := self._parsed[line]) is not None:
                    yield number, entry

    def _parse(self, line: str, number: int) -> Entry | None:
        where = files.shown(self.path)
        try:
            data = json.loads(line)
            if data.get("format", 1) > NEWEST_FORMAT:
                raise InputError("this line is in a newer format. Upgrade tracegold.", where, number)
            is_own = ("action" in data) == ("action" in self._model.model_fields)
            return self._model.model_validate(data) if is_own else None
        except (ValueError, AttributeError, TypeError, RecursionError, ValidationError):
            is_conflict = line.startswith(("<<<<<<<", "=======", ">>>>>>>"))
            advice = "Run `tracegold cases resolve`." if is_conflict else "Restore it from git, or delete it."
            raise InputError(f"this line is damaged. {advice}", where, number) from None

    def all(self) -> list[Entry]:
        return [entry for _, entry in self.numbered()]

    def add(self, entries: Sequence[Entry]) -> None:
        if entries:
            self._ask_for_union_merges()
            _append(self.path, "".join(f"{_line(entry)}\n" for entry in entries))

    def remove(self, entries: Sequence[Entry]) -> None:
        unwanted = set(map(_line, entries))
        kept = "\n".join(line for line in self._text().split("\n") if line.rstrip("\r") not in unwanted)
        if kept:
            files.write(self.path, kept)
        else:
            self.path.unlink(missing_ok=True)

    def _ask_for_union_merges(self) -> None:
        attributes, rule = self.path.with_name(".gitattributes"), f"{self.path.name} merge=union\n"
        if not attributes.exists() or rule.strip().encode() not in files.read_bytes(attributes):
            _append(attributes, rule)


def _append(path: Path, lines: str) -> None:
    with files.replacing(path) as file:  # read inside the block, so that another writer's lines are kept
        text = files.read_text(path) if path.exists() else ""
        file.write((text + ("\n" if text and not text.endswith("\n") else "") + lines).encode())


def _line(entry: BaseModel) -> str:
    return json.dumps(entry.model_dump(exclude_none="action" in type(entry).model_fields))


Action = Literal["relabel", "rename", "retire", "rename_category", "allow"]


class CaseChange(BaseModel):
    """A line of `datasets/decisions.jsonl`. It holds no case's inputs."""

    model_config = ConfigDict(hide_input_in_errors=True, defer_build=True)

    format: int = 2
    action: Action
    suite: str
    subject: str
    """The case, the category, or what was allowed to get weaker."""
    to: str | None = None
    """Its new name."""
    with_agent: bool | None = None
    """Whether the agent that is named after a renamed category was renamed too."""
    was: str | None = None
    """A digest: of the expectation that was relabelled, of a retired case's wording, or of the weakening."""
    draft: str | None = None
    """The draft that a retired case came from, if its name does not say."""
    expected_output: dict[str, Any] | None = None
    status: str | None = None
    """The status that a relabelled case was given."""
    reason: str | None = None
    reviewer: str = ""
    date: str = ""


def upkeep_of(project: Project) -> Ledger[CaseChange]:
    return Ledger(project.decisions_file, CaseChange)


def for_suite(project: Project, name: str, entries: Iterable[CaseChange], former: str = "") -> list[CaseChange]:
    """Return the entries of a suite, under its `former` name too, and those of the suites that share its dataset."""
    suites = project.config.suites
    path = project.path(suites[name].dataset) if name in suites else None
    names = {name, former, *(other for other, suite in suites.items() if project.path(suite.dataset) == path)}
    return [entry for entry in entries if entry.suite in names]


def added_since(before: Iterable[CaseChange], now: Iterable[CaseChange]) -> list[CaseChange]:
    """Return the new entries. An old one was for an old change, and must not excuse another."""
    unmatched = Counter(entry.model_dump_json() for entry in before)
    new = []
    for entry in now:
        key = entry.model_dump_json()
        if unmatched[key]:
            unmatched[key] -= 1
        else:
            new.append(entry)
    return new


def label_digest(expected: Mapping[str, Any] | None) -> str:
    return digest(expected or {})


def with_category_renamed(
    case: Mapping[str, Any], kind: str, old: str, new: str, with_agent: bool = True
) -> dict[str, Any]:
    """Return a case's `inputs` and `expected_output`, with a routing category or a classification label renamed.

    Where the case expects the category, an agent that is named after it follows: `calendar_agent` → `diary_agent`.
    """

    def renamed(value: Any) -> Any:
        if isinstance(value, list):
            return list(dict.fromkeys(map(renamed, value))) if old in map(label_text, value) else value
        return new if label_text(value) == old else value

    def within(part: Any, keys: Sequence[str] | None) -> Any:
        if not isinstance(part, dict):
            return part
        return {key: renamed(value) if keys is None or key in keys else value for key, value in part.items()}

    keys = {"routing": ("categories", "context"), "classification": None, "agent": ()}[kind]
    changed = {"expected_output": within(case.get("expected_output"), keys)} if "expected_output" in case else {}
    expected: Any = changed.get("expected_output")
    if with_agent and kind == "routing" and expected != case.get("expected_output") and expected.get("agent"):
        whole_word = rf"(?<![^\W_]){re.escape(old)}(?![^\W_])"  # an underscore ends a word
        expected["agent"] = re.sub(whole_word, lambda _: new, str(expected["agent"]))
    return changed | ({"inputs": within(case.get("inputs"), keys)} if kind == "routing" else {})


class CaseVersion(NamedTuple):
    """A case as it was after some decisions."""

    case: Case
    changes: tuple[CaseChange, ...] = ()

    def last(self, action: Action) -> CaseChange | None:
        return next((each for each in reversed(self.changes) if each.action == action), None)


class CaseHistory:
    """Applies recorded renames, relabels and retirements to an earlier version of a case."""

    def __init__(self, entries: Sequence[CaseChange], kind: str) -> None:
        self._kind = kind
        self._by_case: dict[str | None, list[tuple[int, CaseChange]]] = defaultdict(list)
        for index, entry in enumerate(entries):
            if entry.action != "allow":
                self._by_case[None if entry.action == "rename_category" else entry.subject].append((index, entry))

    def category(self, name: str) -> str:
        """Return what a category is called after all the renames."""
        for _, entry in self._by_case[None]:
            name = str(entry.to) if name == entry.subject else name
        return name

    def versions(self, case: Case) -> list[CaseVersion]:
        """Return the case after each decision on it, the latest first, and at the end as it was.

        A decision is recorded before it is carried out, so after a crash the dataset may be at any of these.
        """
        versions, done = [CaseVersion(case)], -1
        while pending := [pair for key in (None, case.name) for pair in self._by_case.get(key, ()) if pair[0] > done]:
            done, entry = min(pending, key=lambda pair: pair[0])
            if (after := self._applied(case, entry)) != case or entry.action == "retire":
                case = after
                versions.append(CaseVersion(case, (*versions[-1].changes, entry)))
        return versions[::-1]

    def _applied(self, case: Case, entry: CaseChange) -> Case:
        if entry.action == "rename":
            return replace(case, name=str(entry.to))
        if entry.action == "rename_category":
            old, new = entry.subject, str(entry.to)
            return replace(case, **with_category_renamed(case.written(), self._kind, old, new, bool(entry.with_agent)))
        if entry.action == "relabel" and entry.was == label_digest(case.expected_output):
            status = {"status": entry.status} if entry.status else {}
            return replace(case, expected_output=entry.expected_output, metadata=case.metadata | status)
        return case
