"""Tells CI about a run: GitHub's job summary and annotations, and JUnit XML."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree

from tracegold.cases import main_text
from tracegold.errors import InputError
from tracegold.render.sections import Section, to_markdown
from tracegold.util.text import one_line, printable
from tracegold_eval.record import RunRecord

_MOST_ANNOTATIONS = 50


def append_summary(sections: Sequence[Section]) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(path, "a", encoding="utf-8") as file:
                file.write(to_markdown(sections) + "\n")
        except OSError as error:
            raise InputError(
                f"GITHUB_STEP_SUMMARY: cannot write it ({error.strerror}). Unset it, or fix the path."
            ) from None


def annotations_for(record: RunRecord) -> Iterator[str]:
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


_ELEMENTS = {"failed": "failure", "errored": "error", "skipped": "skipped", "open": "skipped"}


def junit_xml(record: RunRecord) -> str:
    """Render JUnit XML. An open case is a skipped test, like pytest's xfail, and the verdict is a property."""
    outcomes = ["open" if each.status == "open" and each.attempts else each.outcome for each in record.results]
    counts = Counter(outcomes)
    totals = {
        "name": printable(record.title),
        "tests": str(len(outcomes)),
        "failures": str(counts["failed"]),
        "errors": str(counts["errored"]),
        "skipped": str(counts["skipped"] + counts["open"]),
        "time": f"{record.duration_s:.3f}",
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, timestamp=record.started[:19])
    properties = ElementTree.SubElement(suite, "properties")
    for name, value in {"gate": "passed" if record.gate.passed else "failed", **record.versions}.items():
        ElementTree.SubElement(properties, "property", name=printable(name), value=printable(value))
    for result, outcome in zip(record.results, outcomes, strict=True):
        test = ElementTree.SubElement(
            suite,
            "testcase",
            name=printable(result.name),
            classname=printable(record.suite),
            file=printable(record.dataset["path"]),
            line=str(result.line),
            time=f"{sum(attempt.latency_ms for attempt in result.attempts) / 1000:.3f}",
        )
        if outcome in _ELEMENTS:
            why = f"open: {result.why() or 'passes now'}" if outcome == "open" else result.why()
            problem = ElementTree.SubElement(test, _ELEMENTS[outcome], message=printable(why))
            problem.text = printable(f"Input: {main_text(result.inputs)}")
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"
