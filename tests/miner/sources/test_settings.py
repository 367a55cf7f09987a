import os
import subprocess
import sys
from pathlib import Path

import pytest

from tracegold.errors import InputError
from tracegold.project import Project, parse_project
from tracegold_miner.rows import Window
from tracegold_miner.sources import open_log, trace_formats
from tracegold_miner.sources.dialect import Dialect, SpanMapping
from tracegold_miner.sources.open_log import SOURCES, file_log, load_source, validate_sources


def project_with(*lines):
    return parse_project("sources:\n  p:\n" + "".join(f"    {line}\n" for line in lines), Path("tracegold.yaml"))


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        (["kind: fil"], r"yaml:3: .*no such kind.*file"),
        (["kind: file", "path: a", "shet: b"], r"yaml:5: .*sheet"),
        (["kind: logfire", "path: a"], r"yaml:4: .*path"),
        (["kind: langfuse", "page_size: 0"], r"yaml:4: .*page_size"),
        (["kind: app:Log", "url: a"], r"yaml:4: .*url"),
        (["kind: sql", "url: a"], "either `table` or `query`"),
        (["kind: file"], "needs `path`"),
    ],
)
def test_a_bad_key_is_reported_at_its_line(lines, said):
    with pytest.raises(InputError, match=said):
        validate_sources(project_with(*lines))


def test_a_command_that_reads_no_log_still_reports_a_bad_source(ws):
    ws.routed().configure(sources={"p": {"kind": "file", "path": "log", "shet": "a"}})
    assert "sheet" in ws.error("run", "s")


def test_a_number_keeps_its_spelling_and_an_unset_variable_waits_until_it_is_used():
    assert load_source(project_with("kind: file", "path: a", "sheet: 2031.10"), "p").sheet == "2031.10"
    assert load_source(project_with("kind: logfire", "page_size: ${NOT_SET_ANYWHERE}"), "p").page_size is None


def test_checking_sources_imports_no_driver_or_sdk():
    script = f"""
import pkgutil, sys
sys.path[:0] = {sys.path!r}
for reference in {list(SOURCES.values())!r}:
    pkgutil.resolve_name(reference)
print(sorted(sys.modules.keys() & {{"sqlalchemy", "langfuse", "logfire"}}))
"""
    environment = {**os.environ, "PYDANTIC_DISABLE_PLUGINS": "logfire-plugin"}  # as the command line sets it
    assert subprocess.check_output([sys.executable, "-c", script], text=True, env=environment).strip() == "[]"


def test_a_new_dialect_is_one_mapping(ws, monkeypatch):
    mapping = SpanMapping(trace=("run.root",), id=("run.step",), kind=("steptype",), input=("given",))
    monkeypatch.setattr(
        trace_formats, "DIALECTS", [*trace_formats.DIALECTS, Dialect("runs", [{"run", "steptype"}], mapping.read)]
    )
    path = ws.jsonl(
        "log",
        [
            {"run": {"root": "t", "step": 1}, "step_type": "chain", "given": "where is my parcel"},
            {"run": {"root": "t", "step": 2}, "step_type": "tool", "name": "track"},
        ],
    )
    (row,) = open_log.Rows(Project.bare(), file_log(str(path)), Window())
    assert (row.id, row.message, [step.tool for step in row.tools]) == ("t", "where is my parcel", ["track"])
