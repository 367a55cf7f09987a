import json

import pytest

from support.runs import run_with


@pytest.mark.parametrize(
    "damage", [{"repeat": 0}, {"settings": {}}, {"cases": {"total": 20}}, {"details": {"confusion": 3}}]
)
def test_a_record_whose_parts_disagree_is_damaged(ws, damage):
    ws.write("bad.json", json.dumps(run_with(ws, [0])["saved"] | damage))
    assert "is damaged" in ws.error("report", "bad.json", "--format", "html")


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda text: text[:-40], "damaged"),
        (lambda text: text.replace('"format":1', '"format":2'), "newer format"),
        (lambda text: text.replace('"results":[', '"results":[7,'), "damaged"),
        (lambda text: "[]", "damaged"),
    ],
)
def test_a_damaged_or_newer_record_exits_2(ws, damage, said):
    path = run_with(ws, [])["record"]
    ws.write(path, damage(ws.read(path)))
    for command in (["report", path], ["compare", "latest", path], ["mirror", path]):
        assert said in ws.error(*command)
