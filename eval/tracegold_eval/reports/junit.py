"""A run as JUnit XML, with one test for each case."""

from __future__ import annotations

from xml.etree import ElementTree

from tracegold.datasets.cases import main_text
from tracegold.util.text import printable
from tracegold_eval.record import RunRecord

_ELEMENTS = {"failed": "failure", "errored": "error", "skipped": "skipped", "open": "skipped"}


def render(record: RunRecord) -> str:
    """Render JUnit XML. An open case is a skipped test, like pytest's xfail, and the verdict is a property."""
    counts = record.cases
    totals = {
        "name": printable(record.title),
        "tests": str(counts["total"]),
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
    for result in record.results:
        test = ElementTree.SubElement(
            suite,
            "testcase",
            name=printable(result.name),
            classname=printable(record.suite),
            file=printable(record.dataset["path"]),
            line=str(result.line),
            time=f"{sum(attempt.latency_ms for attempt in result.attempts) / 1000:.3f}",
        )
        if result.outcome in _ELEMENTS:
            why = f"open: {result.why() or 'passes now'}" if result.outcome == "open" else result.why()
            problem = ElementTree.SubElement(test, _ELEMENTS[result.outcome], message=printable(why))
            problem.text = printable(f"Input: {main_text(result.inputs)}")
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"
