"""Resolves git's conflicts in datasets case by case, in recordings by attempt, and in decisions line by line."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from tracegold.dataset_edits import DatasetText
from tracegold.dataset_file import checked_form
from tracegold.errors import InputError
from tracegold.project import Project
from tracegold.services import git
from tracegold.util import files, yaml_io
from tracegold.util.values import KeyPath, value_at
from tracegold_eval.models.recording import merged_recording
from tracegold_miner.datasets.check import recordings
from tracegold_miner.datasets.upkeep import own_suites
from tracegold_miner.drafts.store import Drafts

Side = Literal["ours", "theirs"]
_ABSENT: Any = object()
_MERGED_BY_KEY = ((), ("metadata",), ("metadata", "origin"))
"""Inputs and expectations are taken whole, since a blend of two is something that nobody wrote."""
_BOOKKEEPING = (("metadata", "origin", "seen"), ("metadata", "origin", "locked"))


def _versions(project: Project, path: Path) -> list[str | None]:
    """Return a file's common ancestor, ours and theirs. git holds them only while the file is in conflict."""
    stages = (git.file_at(project.root, f":{stage}", path) for stage in (1, 2, 3))
    return [None if data is None else files.decode(data, files.shown(path)) for data in stages]


def _merged_lines(base: str | None, ours: str | None, theirs: str | None) -> str:
    """Return our lines, and then those that they added."""
    before, kept, other = ([line for line in (text or "").splitlines() if line] for text in (base, ours, theirs))
    added = Counter(other) - (Counter(before) | Counter(kept))
    return "".join(f"{line}\n" for line in (*kept, *added.elements()))


def _by_earlier_name(side: DatasetText, base: DatasetText) -> dict[str, Any]:
    """Return a side's cases by their names. A mined case that it renamed goes by the name that it had before."""
    place, names = ("metadata", "origin", "draft"), set(side.names)
    gone = {value_at(case, place): name for name, case in zip(base.names, base.cases, strict=True) if name not in names}
    gone.pop(None, None)
    return {gone.pop(value_at(case, place), name): case for name, case in zip(side.names, side.cases, strict=True)}


@dataclass
class _Merger:
    prefer: Side | None
    clashes: list[str] = field(default_factory=list)
    """What each side changed in its own way."""

    def _value(self, what: str, path: KeyPath, base: Any, ours: Any, theirs: Any) -> Any:
        """Return the merge of one value's three versions. `path` is its place in the case or file `what`."""
        if theirs in (base, ours):
            return ours
        if ours == base:
            return theirs
        if path in _MERGED_BY_KEY and isinstance(ours, dict) and isinstance(theirs, dict):
            sides = (base if isinstance(base, dict) else {}, ours, theirs)
            merged = {
                key: self._value(what, (*path, key), *(side.get(key, _ABSENT) for side in sides))
                for key in ours | theirs
            }
            return {key: value for key, value in merged.items() if value is not _ABSENT}
        if path not in _BOOKKEEPING:
            self.clashes.append(f"{what} ({'.'.join(map(str, path)) or 'changed and removed'})")
        return theirs if self.prefer == "theirs" else ours

    def dataset(self, base: DatasetText, ours: DatasetText, theirs: DatasetText) -> str:
        """Return our text, edited to have their changes and their new comments."""
        sides = [_by_earlier_name(side, base) for side in (base, ours, theirs)]
        our_names = dict(zip(sides[1], ours.names, strict=True))
        merged = {
            name: self._value(name, (), *(side.get(name, _ABSENT) for side in sides)) for name in sides[1] | sides[2]
        }
        kept = {name: case for name, case in merged.items() if case is not _ABSENT}
        text = ours.with_settings(self._value(ours.where, (), base.settings, ours.settings, theirs.settings))
        if gone := [our_names[name] for name in our_names if name not in kept]:
            text = text.remove(gone)
        if changed := {our_names[name]: case for name, case in kept.items() if case != sides[1].get(name, case)}:
            text = text.replace(changed)
        if added := [case for name, case in kept.items() if name not in our_names]:
            text = text.insert(added)
        known = {*base.comments(), *ours.comments()}
        return text.with_comments([each for each in theirs.comments() if each not in known]).text


def resolve(project: Project, prefer: Side | None) -> list[Path]:
    """Rewrite each file that is in conflict, and return their paths. If one cannot be resolved, none is written."""
    merger, texts = _Merger(prefer), dict[Path, str]()
    with Drafts(project).locked():
        for suite in own_suites(project):
            path = project.dataset_path(suite)
            if any(versions := _versions(project, path)):
                where = files.shown(path)
                form = checked_form(project.suite(suite), where)
                empty = yaml_io.dump(form.empty(path.stem))
                texts[path] = merger.dataset(*(DatasetText(text or empty, where, form) for text in versions))
        for name in (project.decisions_file.name, "second_opinions.jsonl", ".gitattributes"):
            path = project.decisions_file.with_name(name)
            if any(versions := _versions(project, path)):
                texts[path] = _merged_lines(*versions)
        for path in recordings(project):
            if any(versions := _versions(project, path)):
                base, ours, theirs = (text or "" for text in versions)
                texts[path] = merged_recording(path, base, *((ours, theirs) if prefer == "theirs" else (theirs, ours)))
        if merger.clashes and not prefer:
            raise InputError(
                f"Nothing was written, since the two sides disagree on {', '.join(merger.clashes)}. "
                "Choose for these with --prefer ours or --prefer theirs. All other changes of both sides are kept."
            )
        for path, text in texts.items():
            files.write(path, text)
    return list(texts)
