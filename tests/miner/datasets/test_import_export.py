import json

import pytest

from support.workspace import classifier

FILES = {
    "set.csv": "Labelled in March\n\nText;Label\nrates were cut;Fire\nno;quiet\n",
    "set.json": json.dumps([{"text": "rates were cut", "label": "fire"}, {"text": "no", "label": "quiet"}]),
    "set.yaml": "- {text: rates were cut, alert: fire}\n- {text: no, alert: quiet}\n",
    "cases.yaml": "cases:\n- inputs: {text: rates were cut}\n  expected_output: {alert: fire}\n- inputs: {text: "
    "no}\n  expected_output: {alert: quiet}\n",
}


@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_the_same_cases_once(ws, name):
    classifier(ws, {}, {}).write(name, FILES[name])
    assert ws.json("import", name, "--suite", "s")["added"] == 2
    assert [(case["inputs"]["text"], case["expected_output"]["alert"]) for case in ws.cases()] == [
        ("rates were cut", "fire"),
        ("no", "quiet"),
    ]
    again = ws.json("import", name, "--suite", "s")
    assert (again["added"], len(again["duplicates"])) == (0, 2)


def test_mapping_duplicates_conflicts_and_personal_data(ws):
    classifier(ws, {}, {}).write(
        "f", "body,verdict,site\nmail j@fastpost.test,fire,web\nhello,quiet,app\nHello,quiet,app\nhello,fire,app\n"
    )
    done = ws.json("import", "f", "--suite", "s", "--map", "text=body,alert=verdict", "--map", "metadata.source=site")
    assert (done["added"], done["sanitised"], done["duplicates"], done["conflicts"]) == (
        2,
        1,
        ["f:4 repeats f:3"],
        ["f:5 repeats f:3"],
    )
    assert [case["metadata"]["source"] for case in ws.cases()] == ["web", "app"]
    ws.run("check")
    assert "no such column" in ws.error("import", "f", "--suite", "s", "--map", "alert=verdikt")


def test_an_invalid_row_stops_the_import_unless_it_is_told_to_go_on(ws):
    classifier(ws, {}, {}).write("f", "text,label\none,fire\ntwo,fier\n")
    assert "f:3" in ws.error("import", "f", "--suite", "s")
    assert ws.cases() == []
    assert ws.json("import", "f", "--suite", "s", "--skip-invalid")["added"] == 1


def test_routing_cases_with_lists(ws):
    ws.routed().write("f", "message,categories\nrain or taxi,\"['weather', 'transport']\"\n")
    ws.run("import", "f", "--suite", "s")
    assert ws.score(code=0)["cases"]["passed"] == 1


def test_labels_that_differ_only_in_a_sign_stay_apart(ws):
    labels = ["+1", "-1", "C", "C++", "not_sure"]
    classifier(ws, {}, {}, {"alert": {"labels": labels}}).write("f", "text,label\na,+1\nb,-1\nc,c\nd,c++\ne,Not Sure\n")
    ws.run("import", "f", "--suite", "s")
    assert {case["inputs"]["text"]: case["expected_output"]["alert"] for case in ws.cases()} == dict(
        zip("abcde", labels, strict=True)
    )
