import json
import re
from xml.etree import ElementTree

import pytest

from support.pages import on_a_phone, visit
from support.runs import EXPECTED, run_with
from support.workspace import classifier, routing_case

HOSTILE = "<img src=x onerror=alert(1)> | [bold]x[/] [a](http://x.test) @team \x1b[2J ]]>\n::error::pwned"


@pytest.fixture
def hostile(ws):
    run_with(ws, [1])
    answers = json.loads(ws.read("answers.json")) | {HOSTILE: {"alert": "quiet", "reason": HOSTILE, "confidence": 1}}
    return classifier(ws, answers, EXPECTED | {HOSTILE: "fire", "raises": "fire"})


def test_users_text_stays_text_in_the_terminal_in_markdown_and_in_github(hostile):
    hostile.env |= {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": "summary.md"}
    done = hostile.run("run", "s", code=1)
    assert "[bold]x[/]" in done.out
    assert "\x1b" not in done.out
    assert "::error::" not in done.out
    line = hostile.read("datasets/s.yaml").splitlines().index("- name: c1") + 1
    assert f"::error file=datasets/s.yaml,line={line},title=s%3A c1::alert is quiet; expected fire" in done.err
    summary = hostile.read("summary.md")
    assert summary.strip() == hostile.run("report", "latest", "--format", "markdown").out.strip()
    assert "&lt;img" in summary
    assert not [each for each in ("<img", "[a](", "@team", "> | ") if each in summary]


def test_markdown_fits_a_comment_however_much_fails(ws):
    classifier(ws, {}, {f"{'long ' * 100}{n}": "fire" for n in range(400)}).score()
    text = ws.run("report", "latest", "--format", "markdown").out
    assert len(text) < 65_536
    assert "360 more" in text


def test_junit_has_one_test_for_each_case(hostile):
    hostile.score()
    hostile.run("report", "latest", "--out", "out.xml")
    tree = ElementTree.parse(hostile.root / "out.xml")
    assert [len(tree.findall(f".//testcase{part}")) for part in ("", "/failure", "/error")] == [22, 2, 1]


def test_the_page_leads_with_the_verdict_and_what_changed_and_filters(hostile, browser):
    hostile.score()
    hostile.run("report", "latest", "--format", "html", "--out", "page.html")
    page = on_a_phone(browser, hostile.root / "page.html")
    assert page.inner_text("h1") == "s: gate FAILED"
    titles = page.locator("main h2, figure h3").all_inner_texts()
    assert [each.split(" since")[0] for each in titles[:2]] == ["Rules that failed", "What changed"]
    assert titles.index("Confusion in alert") < titles.index("Calibration") < titles.index("Failures")
    assert page.locator(".heat td.right").all_inner_texts() == ["9", "10"]
    page.select_option("#outcome", "failed")
    assert page.locator("[data-outcome]:visible").count() == 2
    page.fill("#search", "onerror")
    assert page.inner_text("#shown") == "1 shown"


@pytest.mark.parametrize("form", ["html", "markdown"])
def test_counts_only_shows_no_case(hostile, form):
    hostile.score()
    text = hostile.run("report", "latest", "--format", form, "--counts-only", "--baseline", "previous").out
    assert "22 cases" in text
    assert not re.search(r"onerror|raises|\bc1\b", text)


def test_an_agents_expected_and_actual_steps_stand_side_by_side(ws, browser):
    ws.write(
        "app.py",
        "def act(inputs):\n    return {'steps': [{'tool': 'look'}, {'tool': 'refund', 'arguments': {'id': 7}}]}\n",
    )
    expected = {"tools": ["look", "exchange"], "forbidden_tools": ["refund"]}
    ws.suite(
        "agent", [{"name": "c", "inputs": {"message": "swap it"}, "expected_output": expected}], task="app:act"
    ).score()
    ws.run("report", "latest", "--out", "run.html")
    page = visit(browser, ws.root / "run.html")
    assert page.locator(".flagged").all_inner_texts() == ["exchange() not called", "refund(id=7) forbidden"]
    assert page.locator(".expected").bounding_box()["y"] == page.locator(".got").bounding_box()["y"]


def test_cost_is_set_against_quality_for_each_model(ws, browser):
    for model, cost, second in (("small", 0.001, "quiet"), ("large", 0.004, "fire")):
        answers = {text: {"alert": label, "cost_usd": cost} for text, label in (("a", "fire"), ("b", second))}
        classifier(ws, answers, dict.fromkeys("ab", "fire"), versions={"model": model}).score()
    ws.run("report", "latest", "--out", "run.html")
    dots = visit(browser, ws.root / "run.html").locator("[aria-label='Cost against quality'] circle")
    assert sorted(dots.all_text_contents()) == ["large: 1.000", "small: 0.500"]


def test_trend_marks_changes_and_tells_moves_from_noise(ws, browser):
    assert "no saved run" in classifier(ws, {}, {}).run("trend").err
    run_with(ws, [0], versions={"prompt": "v1"})
    run_with(ws, [0, 1], versions={"prompt": "v1"})
    run_with(ws, [], "--test", "c1")
    run_with(ws, range(12), versions={"prompt": HOSTILE})
    ws.dataset([{**case, "metadata": {"status": "open"}} if n < 2 else case for n, case in enumerate(ws.cases())])
    ws.score()
    runs = ws.json("trend")["runs"]
    assert [(run["changed"], run["broken"], run["move"], run["open"]) for run in runs] == [
        ([], None, None, 0),
        ([], 1, None, 0),
        (["prompt"], 10, "drop", 0),
        (["dataset"], 0, None, 2),
    ]
    ws.env["GITHUB_STEP_SUMMARY"] = "summary.md"
    assert "10 broken: a significant drop" in ws.run("trend", "s", "--html", "trend.html").out
    assert ws.read("summary.md").count("s: what changed") == 1
    page = on_a_phone(browser, ws.root / "trend.html")
    assert page.locator("[aria-label=Scores] circle.bad").count() == 1
    assert page.locator("[aria-label=Scores] .guide").count() == 2
    assert "Did you mean" in ws.error("trend", "ss")


def test_a_passing_gate_takes_three_lines_and_the_last_line_is_the_verdict_of_the_whole_run(ws):
    ws.routed(cases=[routing_case("good", "taxi", ["transport"])])
    assert ws.run("run").out.splitlines() == [
        "s, 1 case: 1 passed",
        "  intent_accuracy 1.000 over 1 case",
        "gate passed",
    ]
    assert re.search(r"intent_accuracy +1.000 +1\n", ws.run("run", "--verbose").out)  # with no interval
    suite = {"kind": "routing", "dataset": "datasets/s.yaml"}
    ws.configure(suites={"s": {**suite, "gate": ["intent_accuracy < 1"]}, "t": suite})
    assert ws.run("run", code=1).out.splitlines()[-1] == "gate FAILED: s"


def test_no_view_shows_a_rate_without_its_open_cases_alone(ws):
    known = [routing_case(f"known-{n}", f"bus {n}", ["transport"], status="open") for n in range(3)]
    ws.routed(cases=[routing_case("good", "taxi", ["transport"]), *known])
    assert "0.250 over 4 cases, and 1.000 over 1 case without the open ones" in ws.run("run").out
    assert "1.000 (0.250 with the open cases)" in ws.run("run", "-v").out
    for view in (["runs"], ["trend"], ["report", "latest", "--counts-only"], ["report", "latest", "--format", "html"]):
        shown = ws.run(*view).out
        assert "0.250" in shown
        assert all("0.250" in line for line in shown.splitlines() if "1.000" in line)


def test_trend_marks_a_change_of_code_and_leads_with_a_gate_that_still_fails(ws):
    suite = {"kind": "routing", "dataset": "datasets/s.yaml"}
    ws.routed(cases=[routing_case("good", "taxi", ["transport"])])
    ws.configure(suites={"a": suite, "s": {**suite, "gate": ["intent_accuracy >= 1"]}}).commit()
    ws.run("run")
    ws.write("router.py", "def route(message):\n    return []\n")
    ws.score()
    ws.commit()
    ws.score()
    assert [run["changed"] for run in ws.json("trend", "s")["runs"]] == [[], ["code"], []]
    first = ws.run("trend", "--html", "trend.html").out.splitlines()[0]
    assert re.fullmatch(r"s: the gate has been FAILING since \S+ \(2 runs\), on intent_accuracy >= 1", first)
    assert "The gate is failing in s" in ws.read("trend.html")
