import ast
import csv
import io
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from tracegold.project import parse_project
from tracegold_miner.drafts.shorten import pruned
from tracegold_miner.sanitise.sanitiser import Sanitiser

LISTED = Sanitiser(parse_project("sanitise: {names: list}", Path("tracegold.yaml")))
HEADER = ["seat", *(f"extra_{letter}" for letter in "abcdefg"), "remark", "surname"]
ROWS = [[f"seat {n}", *"abcdefg", "on time " * 25, "Turnip"] for n in range(10, 50)]
RECORDS = [{"seat": row[0], "surname": row[-1]} for row in ROWS]


def lines(rows, mark):
    return "\n".join(mark.join(row) for row in rows)


def tagged(tag, parts):
    return "".join(f"<{tag}>{part}</{tag}>" for part in parts)


SHAPES = {
    "columns and rows": ({"columns": HEADER, "rows": ROWS}, dict),
    "wrapped cells": (
        {"schema": {"fields": [{"name": n} for n in HEADER]}, "rows": [{"f": [{"v": v} for v in r]} for r in ROWS]},
        dict,
    ),
    "a header row": ([HEADER, *ROWS], list),
    "CSV": (lines([HEADER, *ROWS], ","), lambda text: next(csv.DictReader(io.StringIO(text)))["surname"]),
    "Markdown": ("Found:\n" + lines([HEADER, ["--"] * len(HEADER), *ROWS], " | "), str),
    "JSON": (json.dumps({"columns": HEADER, "rows": ROWS}), json.loads),
    "a repr": (repr([HEADER, *ROWS]), ast.literal_eval),
    "YAML": (yaml.safe_dump({"seats": RECORDS}), yaml.safe_load),
    "XML": (
        tagged("all", [tagged("one", (f"<seat>{row[0]}</seat><surname>Turnip</surname>" for row in ROWS))]),
        ElementTree.fromstring,
    ),
    "HTML": (tagged("table", [tagged("tr", (tagged("td", row) for row in [HEADER, *ROWS]))]), ElementTree.fromstring),
}


@pytest.mark.parametrize("needed", [{"seat31"}, set()])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_pruned_table_still_parses_and_its_header_still_explains_its_cells(shape, needed):
    value, parse = SHAPES[shape]
    short = pruned(value, needed, 240)
    assert 1 <= str(short).count("Turnip") <= 2
    assert ("seat 31" in str(short)) == bool(needed)
    assert parse(short) is not None
    assert "Turnip" not in str(LISTED.clean(short))
