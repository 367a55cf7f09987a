"""A JSON Lines file in git, where two branches' lines merge by union."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel, ValidationError

from tracegold.errors import InputError
from tracegold.util import files

NEWEST_FORMAT = 2
Entry = TypeVar("Entry", bound=BaseModel)


class Ledger(Generic[Entry]):
    """The lines of one model. Upkeep shares a file with decisions on drafts, and is known by its `action`."""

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
            advice = (
                "Delete the conflict's markers, and keep both sides."
                if is_conflict
                else "Restore it from git, or delete it."
            )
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
