"""`tracegold check`: what is committed must be valid, and must hold no personal data."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from tracegold.agent.expectations import why_vacuous
from tracegold.cases import Case, main_text
from tracegold.config import SuiteConfig
from tracegold.dataset_file import DatasetFile, existing_cases, parse_dataset
from tracegold.decisions import upkeep_of
from tracegold.errors import InputError
from tracegold.project import Project
from tracegold.services import git
from tracegold.util import files, yaml_io
from tracegold.util.files import decode
from tracegold.util.text import word_pattern
from tracegold.util.validation import as_list
from tracegold.util.values import KeyPath, decoded, digest, leaves
from tracegold_miner.drafts.draft import GUARD, ID_PATTERN
from tracegold_miner.drafts.store import decisions_of
from tracegold_miner.sanitise.by_key import is_telling
from tracegold_miner.sanitise.sanitiser import Sanitiser
from tracegold_miner.sanitise.spans import Guess
from tracegold_miner.sanitise.walk import KEY
from tracegold_miner.signals.base import BUILT_IN
from tracegold_miner.text.words import folded, words

_QUOTED_OR_COMMENT = re.compile(r"""(?<!\w)(?:"(?:[^"\\]|\\.)*"|'[^']*')(?=['\s,:\]}]|$)|(?:^|\s)#(.*)""")
_DIGEST = re.compile(r"(?:^|-)[0-9a-f]{6,8}$")
"""How a case's name ends, if tracegold made it."""
_OWN_SHAPES = {
    "status": "active|open|locked",
    "verdict": "pass|fail",
    "semantic": "True|False",
    "tier": r"T\d",
    "requires": r"[A-Z]+\d?(_[A-Z]+\d?)*",
}
_ORIGIN_SHAPES = {
    "draft": ID_PATTERN,
    "signal": "|".join([*BUILT_IN, GUARD, r"[a-z_][\w.]*:[A-Za-z_][\w.]*"]),
    "seen": r"\d{1,8}",
    "locked": r"\d{4}-\d\d-\d\d",
}
"""What tracegold itself writes or reads in a case's metadata, and under its `origin`. All else there is searched."""
_SLUG = re.compile(r"[a-z\d]+([-_][a-z\d]+)*")
_GUARDS = re.compile(r'against (deleting ".+" from|matching ".+" inside words for) .+')
_USER_TURNS = {("inputs", "message"), ("inputs", "text"), ("inputs", "turns"), ("inputs", "history", "user")}
_SAID_UNDER = ("content", "text", "refusal")
_ARGUMENTS_UNDER = ("args", "arguments", "input")
"""Where pydantic-ai, LangChain and the Agents SDK put a model's words, and its calls' arguments."""


class Problem(NamedTuple):
    file: str
    line: int
    kind: str
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}" if self.line else f"{self.file}: {self.message}"


class HoldsPersonalData(InputError):
    exit_code = 1


def refuse_personal_reason(sanitiser: Sanitiser, reason: str) -> None:
    if kinds := sorted({span.kind for _, _, span in sanitiser.find_unreplaced(reason)}):
        raise HoldsPersonalData(
            f"The reason holds personal data ({', '.join(kinds)}), and reasons are committed. "
            "Reword it, or add the word to `sanitise.allow`."
        )


def _split(mapping: Mapping[str, Any], shapes: Mapping[str, str]) -> tuple[dict[str, Any], dict[str, Any]]:
    own = {
        key: value
        for key, value in mapping.items()
        if key in shapes and all(re.fullmatch(shapes[key], str(each)) for each in as_list(value))
    }
    return own, {key: value for key, value in mapping.items() if key not in own}


def split_metadata(metadata: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the metadata that has one of tracegold's own shapes, and the rest. Both may have an `origin`."""
    own, rest = _split(metadata, _OWN_SHAPES)
    if isinstance(rest.get("origin"), dict):
        own["origin"], rest["origin"] = _split(rest["origin"], _ORIGIN_SHAPES)
    return own, rest


def _searched(case: Case) -> dict[str, Any]:
    """Return the parts of a case that may hold free text."""
    metadata = split_metadata(case.metadata)[1]
    parts = {"inputs": case.inputs, "expected_output": case.expected_output, "evaluators": case.evaluators}
    if isinstance(common := metadata.get("common"), list):  # a value that the case has is judged where it stands
        text = _as_text(parts)
        metadata["common"] = [None if word_pattern([str(value)]).search(text) else value for value in common]
    return {**parts, "metadata": metadata}


def _as_text(value: Any) -> str:
    return "\n".join(str(each) for path, leaf in leaves(value) for each in (*path, leaf))


def with_common_allowed(sanitiser: Sanitiser, case: Case, synthetic: bool, more: Iterable[str] = ()) -> Sanitiser:
    return sanitiser.with_allowed(map(str, (*as_list(case.metadata.get("common", [])), *more)), guesses=synthetic)


def for_case(sanitiser: Sanitiser, case: Case, synthetic: bool) -> Sanitiser:
    """Return a sanitiser that keeps what a case lists as common, and its lone words that are no names."""
    if synthetic:
        return with_common_allowed(sanitiser, case, synthetic)
    lone, others = set[str](), set[str]()
    for path, (text, cue), span in sanitiser.find_unreplaced(_searched(case)):
        is_lone = span.kind == "person" and _is_lone_term(path, text, cue)
        (lone if is_lone else others).update(text[span.start : span.end].casefold().split())
    return with_common_allowed(sanitiser, case, synthetic, lone - others)


def _is_lone_term(path: KeyPath, text: str, cue: str | None) -> bool:
    """Return whether a text is one word that nothing shows to be a name.

    A user who sends one unknown word may be giving a name. In an expectation or a record, one word is the usual thing.
    """
    keys = tuple(part for part in path if isinstance(part, str))
    if not text.isalpha() or is_telling(cue) or (cue != KEY and keys in _USER_TURNS):
        return False
    return cue == KEY or keys[-1] == "tool" or folded(text) not in words("given", "family")


def _is_label(path: KeyPath, text: str) -> bool:
    """Return whether this is a slice, or what a guard guards, as tracegold writes them. Those are not prose."""
    if path[:2] == ("metadata", "slices"):
        return bool(_SLUG.fullmatch(text))
    return path == ("metadata", "origin", "guards") and bool(_GUARDS.fullmatch(text))


def personal_data(sanitiser: Sanitiser, case: Case, synthetic: bool) -> list[tuple[KeyPath, str]]:
    """Return the place and kind of each piece of personal data that a case does not waive."""
    found = [
        (path, span.kind)
        for path, (text, _), span in for_case(sanitiser, case, synthetic).find_unreplaced(
            _searched(case), not synthetic
        )
        if not (_is_label(path, text) and (span.kind == "person" or type(span) is Guess))
    ]
    found += [(("name",), kind) for kind in in_name(sanitiser, case, synthetic)]
    return [(path, kind) for path, kind in dict.fromkeys(found) if kind not in case.metadata.get("waive", {})]


def in_name(sanitiser: Sanitiser, case: Case, synthetic: bool) -> list[str]:
    """Return the kinds of personal data in a case's name."""
    draft = split_metadata(case.metadata)[0].get("origin", {}).get("draft")
    name, is_mined = re.subn(f"-({str(draft)[:6]}|{draft})$", "", case.name) if draft else (case.name, 0)
    name = name.removesuffix(f"-{identity(case.inputs)[:8]}")  # the digest that `import` gives a name
    # A mined name is a slug of sanitised words. With underscores, a phrase of `sanitise.deny` is found in it.
    found = with_common_allowed(sanitiser, case, synthetic or bool(is_mined)).find_unreplaced(
        name.replace("-", "_") if is_mined else name, names=False
    )
    return [
        span.kind
        for _, (text, _), span in found
        if not (type(span) is Guess and _DIGEST.search(text[span.start : span.end]))
    ]


def recordings(project: Project) -> list[Path]:
    """Return the recordings in their usual folder, and those that the config names."""
    systems = (each for suite in project.config.suites.values() for each in (suite, *suite.providers.values()))
    named = {project.path(system.recording) for system in systems if system.recording}
    return sorted({*named, *(project.root / "datasets" / "recordings").rglob("*.jsonl")})


def _said(value: Any, key: str = "") -> Iterator[Any]:
    """Yield what a model said in a recorded answer, without its provider's ids, signatures and counts."""
    if key in _ARGUMENTS_UNDER:
        yield decoded(value)
    elif isinstance(value, dict):
        yield from (each for name, item in value.items() for each in _said(item, name))
    elif isinstance(value, list):
        yield from (each for item in value for each in _said(item, key))
    elif isinstance(value, str) and (key in _SAID_UNDER or re.search(r"[\s@]", value)):
        yield value


@dataclass
class Checker:
    project: Project
    sanitiser: Sanitiser
    staged: bool = False
    """Read what is about to be committed, and search only what has changed in it."""
    searched: int = 0
    warnings: list[Problem] = field(default_factory=list)
    """Findings that do not fail the check. `problems` fills this in."""

    def problems(self) -> list[Problem]:
        project = self.project
        by_path = {
            project.dataset_path(name): project.suite(name)
            for name in sorted(project.config.suites, key=lambda name: not project.suite(name).synthetic)
        }
        found: list[Problem] = []
        for path, suite in by_path.items():
            found += self._or_invalid(path, self._dataset(path, suite))
        for path in sorted(set(project.decisions_file.parent.rglob("*.y*ml")) - by_path.keys()):
            if config := self._suite_that_could_run(path):
                found += self._or_invalid(path, self._dataset(path, config))
        for path in recordings(project):
            found += self._or_invalid(path, self._recording(path))
        found += self._or_invalid(project.decisions_file, self._decisions())
        if not any(problem.kind == "invalid" for problem in found):  # a file that cannot be read may hold any case
            found += self._lost_cases(by_path)
        for name in git.tracked(project.root, "drafts"):
            if not name.endswith(".gitignore"):
                found.append(Problem(name, 0, "tracked_draft", "git tracks this draft. Run `git rm --cached` on it."))
        return found

    @staticmethod
    def _or_invalid(path: Path, problems: Iterator[Problem]) -> list[Problem]:
        """Collect a file's problems, or the one that makes it invalid. An error about anything else is raised."""
        try:
            return list(problems)
        except InputError as error:
            if error.file != files.shown(path):
                raise
            return [Problem(error.file, error.line, "invalid", error.problem)]

    def _text(self, path: Path, revision: str | None = None, must_exist: bool = False) -> str | None:
        if not self.staged:
            return files.read_text(path) if revision is None and (must_exist or path.exists()) else None
        data = git.file_at(self.project.root, revision or "", path)
        return None if data is None else decode(data, files.shown(path))

    def _new_lines(self, path: Path) -> dict[int, str]:
        """Return the lines to search, by their numbers."""
        old = {"", *(self._text(path, "HEAD") or "").split("\n")}
        return {n: line for n, line in enumerate((self._text(path) or "").split("\n"), 1) if line not in old}

    def _suite_that_could_run(self, path: Path) -> SuiteConfig | None:
        """Find a suite that could run a file which none names. The file is not assumed to be synthetic."""
        try:
            text = self._text(path) or ""
        except InputError:
            return None
        for config in self.project.config.suites.values():
            with suppress(InputError):
                parse_dataset(text, path, config)
                return config.model_copy(update={"synthetic": False})
        return None

    def _dataset(self, path: Path, config: SuiteConfig) -> Iterator[Problem]:
        text, before = self._text(path, must_exist=True), self._text(path, "HEAD")
        if text is None or text == before:
            return
        dataset, where = parse_dataset(text, path, config), files.shown(path)
        yield from _structure(dataset, where)
        unchanged = _digests(before, path, config)
        changed = [(n, case) for n, case in enumerate(dataset.cases) if digest(case.written()) not in unchanged]
        self.searched += len(changed)
        if config.kind == "agent" and not dataset.evaluators:
            self.warnings += _vacuous_cases([case for _, case in changed], where)
        for start in range(0, len(changed), 200):
            self.sanitiser.warm(_searched(case) for _, case in changed[start : start + 200] if not config.synthetic)
            for index, case in changed[start : start + 200]:
                for place, kind in personal_data(self.sanitiser, case, config.synthetic):
                    advice = f"Use a stand-in, or waive it: `waive: {{{kind}: why}}` in the case's metadata."
                    yield Problem(where, dataset.line(index, place), kind, f"personal data ({kind}). {advice}")
        lines = ((n, line) for n, line in self._new_lines(path).items() if "#" in line)
        comments = {n: found[1] for n, line in lines for found in _QUOTED_OR_COMMENT.finditer(line) if found[1]}
        yield from self._in_lines(where, comments, "a comment", names=not config.synthetic)

    def _in_lines(self, where: str, texts: dict[int, str], what: str, names: bool = True) -> Iterator[Problem]:
        found = self.sanitiser.find_unreplaced({str(number): text for number, text in texts.items()}, names)
        for number, kind in dict.fromkeys((int(path[0]), span.kind) for path, _, span in found):
            advice = "Reword it, or add the word to `sanitise.allow`."
            yield Problem(where, number, kind, f"personal data ({kind}) in {what}. {advice}")

    @cached_property
    def _cases(self) -> dict[str, tuple[Case, bool]]:
        """Each case by its name, and whether it is synthetic. Of two with one name, a real one counts."""
        found: dict[str, tuple[Case, bool]] = {}
        for name, suite in sorted(self.project.config.suites.items(), key=lambda pair: not pair[1].synthetic):
            with suppress(InputError):  # reported with the dataset
                found |= {case.name: (case, suite.synthetic) for case in existing_cases(self.project, name)}
        return found

    def _recording(self, path: Path) -> Iterator[Problem]:
        """Search each answer by the rules of the case that it answers, apart from the values that the case holds."""
        for number, line in self._new_lines(path).items():
            try:
                entry = dict(json.loads(line))
                name, said = str(entry.pop("case", "")), list(_said(entry))
            except (ValueError, TypeError, RecursionError):  # a damaged line is committed all the same
                name, said = "", [line]
            case, synthetic = self._cases.get(name, (Case(name, {}, None), False))
            held = _as_text([case.inputs, case.expected_output])
            found = with_common_allowed(self.sanitiser, case, synthetic).find_unreplaced(said, names=not synthetic)
            values = {(text[span.start : span.end], span.kind) for _, (text, _), span in found}
            kinds = {kind for value, kind in values if not word_pattern([value]).search(held)}
            for kind in sorted(kinds - set(case.metadata.get("waive", {}))):
                advice = "Give the agent invented data and record again, or waive it in the case's metadata."
                yield Problem(files.shown(path), number, kind, f"personal data ({kind}) in an answer. {advice}")

    def _decisions(self) -> Iterator[Problem]:
        decisions, where = decisions_of(self.project), files.shown(self.project.decisions_file)
        text, new = self._text(decisions.path) or "", self._new_lines(decisions.path)
        verdicts: dict[str, tuple[int, str]] = {}
        for number, decision in decisions.numbered(text):
            first, verdict = verdicts.setdefault(decision.draft, (number, decision.verdict))
            if verdict != decision.verdict:
                message = f"line {first} gives this draft the opposite verdict. Delete one of them."
                yield Problem(where, number, "contradiction", message)
        entries: list[tuple[int, Any]] = [*decisions.numbered(text), *upkeep_of(self.project).numbered(text)]
        reasons = {number: each.reason for number, each in entries if each.reason and number in new}
        yield from self._in_lines(where, reasons, "a reason")

    def _lost_cases(self, datasets: Iterable[Path]) -> Iterator[Problem]:
        """Yield each accepted draft that no dataset has a case of, unless a decision took its case out."""
        project, path = self.project, self.project.decisions_file
        ledger = self._text(path) or ""
        accepted = {
            decision.draft: (number, decision.suite)
            for number, decision in decisions_of(project).numbered(ledger)
            if decision.verdict == "accepted" and decision.suite in project.config.suites
        }
        if not accepted:
            return
        changes = [change for _, change in upkeep_of(project).numbered(ledger)]
        documents = (yaml_io.load(self._text(each) or "", files.shown(each)).data for each in datasets)
        values = {str(value) for document in documents for _, value in leaves(document)}
        values |= {change.draft or change.subject for change in changes if change.action in ("retire", "allow")}
        for change in reversed(changes):
            if change.action == "rename" and change.to in values:
                values.add(change.subject)
        # A mined case has its draft's id in `origin`, and a name that ends with the id or with its start.
        known = {value.rpartition("-")[2] for value in values}
        for draft, (number, suite) in accepted.items():
            if known.isdisjoint((draft, draft[:6])):
                message = (
                    f"the case that was accepted here is gone from `{suite}`. "
                    "In a merge, run `tracegold cases resolve`. "
                    f"Otherwise restore it (`git log -m -p -S {draft}` finds it), "
                    f"or run `tracegold cases retire {draft} --reason WHY`."
                )
                yield Problem(files.shown(path), number, "lost_case", message)


def _digests(text: str | None, path: Path, config: SuiteConfig) -> set[str]:
    try:
        return {digest(case.written()) for case in parse_dataset(text or "", path, config, lenient=True).cases}
    except InputError:
        return set()


def identity(inputs: dict[str, Any]) -> str:
    """Return a digest that is equal for inputs which differ only in letter case and spacing."""
    others = {key: value for key, value in inputs.items() if key not in ("message", "text", "turns") and value}
    if isinstance(others.get("history"), list):
        asked = [{"user": inputs["message"]}] if inputs.get("message") else []  # the same as a last item that says it
        others["history"] = [_plain_item(item) for item in (*others["history"], *asked)]
    return digest(main_text(inputs).casefold().split(), others)


def _plain_item(item: Any) -> Any:
    if not isinstance(item, dict):
        return item
    said = {key: str(item[key]).casefold().split() for key in ("user", "agent") if item.get(key) is not None}
    return said or {key: value for key, value in item.items() if value not in (None, {})}


def _vacuous_cases(cases: Sequence[Case], where: str) -> Iterator[Problem]:
    """Yield the cases that an idle agent passes. What an evaluator of the user's would say is not known."""
    for case in cases:
        if case.expected_output and not case.evaluators and (found := why_vacuous(case.inputs, case.expected_output)):
            advice = "Expect a call, an answer or a rubric; or `tools: []`, if no call is right."
            yield Problem(where, case.line, "idle_agent_passes", f"this case is no test: {found.value}. {advice}")


def _structure(dataset: DatasetFile, where: str) -> Iterator[Problem]:
    """Yield the cases that expect nothing, and those that repeat another's inputs."""
    seen: dict[str, Case] = {}
    for case in dataset.cases:
        if not (case.expected_output or case.evaluators or dataset.evaluators):
            yield Problem(
                where, case.line, "no_expectation", "this case expects nothing. Give it an `expected_output`."
            )
        first = seen.setdefault(identity(case.inputs), case)
        if first is not case:
            same = first.expected_output == case.expected_output
            advice = "Delete one." if same else "It expects something else. Settle which is right, or merge them."
            kind = "duplicate" if same else "contradiction"
            yield Problem(where, case.line, kind, f"the case on line {first.line} has the same inputs. {advice}")
