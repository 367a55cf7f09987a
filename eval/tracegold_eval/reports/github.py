"""Telling GitHub Actions about a run: the job's summary, and annotations in the dataset."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from tracegold.errors import InputError
from tracegold.util.sections import Section
from tracegold.util.text import one_line
from tracegold_eval.record import RunRecord
from tracegold_eval.reports import markdown

_MOST_ANNOTATIONS = 50


def append_summary(sections: Sequence[Section]) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(path, "a", encoding="utf-8") as file:
                file.write(markdown.render(sections) + "\n")
        except OSError as error:
            raise InputError(
                f"GITHUB_STEP_SUMMARY: cannot write it ({error.strerror}). Unset it, or fix the path."
            ) from None


def failing_lines(record: RunRecord) -> Iterator[str]:
    """Make a workflow command for each failing case, or none outside a GitHub job."""
    if not (os.environ.get("GITHUB_ACTIONS") or os.environ.get("GITHUB_STEP_SUMMARY")):
        return
    file = os.path.relpath(Path(record.dataset["path"]).absolute(), os.environ.get("GITHUB_WORKSPACE") or ".")
    failing = [result for result in record.results if result.outcome in ("failed", "errored")]
    level = "warning" if record.gate.passed else "error"
    for result in sorted(failing, key=lambda result: result.status != "locked")[:_MOST_ANNOTATIONS]:
        place = f"file={_property(file)},line={result.line},title={_property(f'{record.suite}: {result.name}')}"
        yield f"::{level} {place}::{one_line(result.why(), 500).replace('%', '%25')}"


def _property(text: str) -> str:
    return one_line(text, 500).replace("%", "%25").replace(":", "%3A").replace(",", "%2C")
