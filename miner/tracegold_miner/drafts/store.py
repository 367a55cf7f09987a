"""Where drafts wait, outside git, and where the decisions about them are recorded, with no text."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tracegold.decisions import Ledger
from tracegold.errors import InputError
from tracegold.project import Project
from tracegold.services import git
from tracegold.util import files, yaml_io
from tracegold.util.files import decode
from tracegold.util.validation import explain
from tracegold_miner.causes import Baseline
from tracegold_miner.drafts.draft import FORMAT, ROW_NAME_PATTERN, Draft

_LATEST, _TOO_MANY_REJECTED = 5, 4


def parse_draft(data: bytes, where: str) -> Draft:
    document = yaml_io.load(decode(data, where), where)
    if isinstance(document.data, dict) and isinstance(version := document.data.get("format"), int) and version > FORMAT:
        raise InputError(f"{where}: this draft is in a newer format ({version}). Upgrade tracegold.")
    try:
        return Draft.model_validate(document.data)
    except ValidationError as error:
        raise document.error(*explain(error)) from None


def _ids_in(folder: Path) -> list[str]:
    return sorted(path.stem for path in folder.glob("[!.]*.yaml"))


class Drafts:
    """The `drafts/` folder. The guards of accepted drafts wait in `drafts/guards/`, and do not count as pending."""

    def __init__(self, project: Project) -> None:
        self._project, self.folder = project, project.drafts_folder
        self._guards = self.folder / "guards"

    def path(self, draft_id: str) -> Path:
        pending, guard = (folder / f"{draft_id}.yaml" for folder in (self.folder, self._guards))
        return guard if guard.exists() and not pending.exists() else pending

    def ids(self) -> list[str]:
        return _ids_in(self.folder)

    def guard_ids(self) -> list[str]:
        return _ids_in(self._guards)

    def read(self, draft_id: str) -> Draft:
        path = self.path(draft_id)
        draft = parse_draft(files.read_bytes(path), files.shown(path))
        if draft.id != draft_id:
            raise InputError(f"{files.shown(path)}: its id is not its file's name. Rename it to {draft.id}.yaml.")
        return draft

    def _read_all(self, ids: Sequence[str]) -> tuple[list[Draft], list[str]]:
        drafts, damaged = [], []
        for draft_id in ids:
            try:
                drafts.append(self.read(draft_id))
            except InputError as error:
                damaged.append(str(error))
        return drafts, damaged

    def guards(self) -> tuple[list[Draft], list[str]]:
        """Return the guards that wait for a decision, and a message for each damaged file."""
        return self._read_all(self.guard_ids())

    def pending(self) -> tuple[list[Draft], list[str]]:
        """Return the drafts, largest group first and distrusted signs last, and a message for each damaged file."""
        drafts, damaged = self._read_all(self.ids())
        weights: dict[str, tuple[int, int]] = {}
        for draft in drafts:
            weights[draft.group.key] = min(
                weights.get(draft.group.key, (0, 0)), (-draft.group.weight, -draft.group.count)
            )
        drafts.sort(key=lambda draft: (weights[draft.group.key], draft.group.key, draft.id))
        distrusted = distrusted_signs(decisions_of(self._project).all())
        return sorted(drafts, key=lambda draft: (draft.group.signal, draft.group.kind) in distrusted), damaged

    def write(self, draft: Draft) -> None:
        folder = files.ignored_folder(self._guards if draft.group.fault else self.folder)
        files.write(folder / f"{draft.id}.yaml", yaml_io.dump(draft.model_dump()))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the lock for changing drafts, decisions or datasets. The system frees it if its holder dies."""
        lock = FileLock(files.ignored_folder(self.folder) / ".lock", timeout=300)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(
                "Another tracegold has been changing the drafts for five minutes. Wait, or stop it."
            ) from None
        except OSError as error:
            raise InputError(f"{files.shown(self.folder)}: cannot write there ({error.strerror}).") from None
        try:
            yield
        finally:
            lock.release()


DECISION_FORMAT = 1


class Decision(BaseModel):
    model_config = ConfigDict(hide_input_in_errors=True, defer_build=True)

    format: int = DECISION_FORMAT
    draft: str
    group: str
    verdict: Literal["accepted", "rejected"]
    reason: str | None = None
    reviewer: str
    date: str
    suite: str = ""
    signal: str = ""
    kind: str = ""
    """The kind of finding, such as one of `conversation`'s signs."""
    whole_group: bool = False
    """The group is never drafted again."""
    round: int = 1
    last_seen: str | None = None
    draft_format: int = 1
    """The format of the draft, which says how its id was made."""
    row: str | None = Field(default=None, pattern=ROW_NAME_PATTERN)
    """The name of the draft's row. Drafts have one from format 3."""
    baseline: Baseline | None = None
    """For an accepted fault, what `mine` compares later windows with."""


def decisions_of(project: Project) -> Ledger[Decision]:
    return Ledger(project.decisions_file, Decision)


def distrusted_signs(decisions: Sequence[Decision]) -> set[tuple[str, str]]:
    """Return each signal and kind of finding whose latest drafts were nearly all rejected."""
    rejected: dict[tuple[str, str], list[bool]] = defaultdict(list)
    for decision in {each.draft: each for each in decisions}.values():
        rejected[decision.signal, decision.kind].append(decision.verdict == "rejected")
    return {sign for sign, verdicts in rejected.items() if sum(verdicts[-_LATEST:]) >= _TOO_MANY_REJECTED}


def ledger_files(project: Project) -> list[Path]:
    """Return what to commit after a decision: the file, and the rule for merging it if that is new."""
    attributes = project.decisions_file.with_name(".gitattributes")
    return [project.decisions_file, *([] if git.tracked(project.root, str(attributes)) else [attributes])]
