import json
import shutil
from xml.etree import ElementTree

import pytest

from support import databases
from support.workspace import classifier

EXPECTED = {f"text {n}": "fire" if n < 10 else "quiet" for n in range(20)}
HOSTILE = "<img src=x onerror=alert(1)> | [bold]x[/] [a](http://x.test) @team \x1b[2J ]]>\n::error::pwned"


def run_with(ws, wrong, *flags, **settings):
    flip = {"fire": "quiet", "quiet": "fire"}
    answers = {
        text: {"alert": flip[label] if n in wrong else label, "confidence": 0.5 + n / 50}
        for n, (text, label) in enumerate(EXPECTED.items())
    }
    return classifier(ws, answers, EXPECTED, **settings).score(*flags)


def test_compare_pairs_cases_and_says_which_way_the_trade_moved(ws):
    before = run_with(ws, range(10, 16), versions={"prompt": "v1"})
    run_with(ws, [0], versions={"prompt": "v2"})
    change = ws.json("compare", "previous", "latest")
    assert (change["comparable"], len(change["fixed"]), change["broken"], change["p_value"]) == (True, 6, ["c0"], 0.125)
    assert change["direction"] == "fewer false positives (−6) for more false negatives (+1)"
    assert change["changed"] == ["prompt: v1 → v2"]
    accuracy = change["metrics"]["accuracy"]
    assert (accuracy["before"], accuracy["after"]) == (0.7, 0.95)
    assert -0.1 < accuracy["interval"][0] < 0.25 < accuracy["interval"][1] < 0.6
    assert change["detectable_drop"] == 7 / 20
    assert ws.json("compare", before["id"], "latest") == change
    assert "latency_ms" in ws.run("compare", before["record"], "latest").out


def test_runs_over_other_cases_are_compared_on_the_shared_ones(ws):
    first = run_with(ws, [0])["id"]
    run_with(ws, [], "--test", "c1*")
    change = ws.json("compare", first, "latest")
    assert (change["comparable"], change["shared"], change["metrics"]["accuracy"]["before"]) == (False, 11, 1)
    assert change["differences"] == ["filters: none → test c1*", "9 cases scored only before"]
    ws.dataset(
        [{**case, "expected_output": {"alert": "fire"}} for case in ws.cases()], evaluators=[{"MaxDuration": 60}]
    )
    ws.score()
    assert [each.split()[0] for each in ws.json("compare", first, "latest")["differences"]] == ["10", "evaluators:"]
    ids = [each["id"] for each in ws.json("runs")]
    table = ws.run("compare", *ids).out
    assert len(ids) == 3
    assert ids[-1] == first
    assert "Run 3" in table
    assert "Over the 1 case that every run scored" in table
    assert table.count("n=1,") >= 3
    assert len(ws.run("compare", *ids, "--json").lines) == 2


def test_runs_with_different_repeats_are_compared_on_as_many_attempts(ws):
    run_with(ws, [], gate=["significant_drop == 0"])
    ws.write(
        "app.py",
        """
        import json
        asked = []
        def classify(text):
            asked.append(text)
            return "quiet" if asked.count(text) == 3 else json.load(open("answers.json"))[text]
        """,
    )
    change = ws.score("--repeat", 3, "--baseline", "latest", code=0)["comparison"]
    assert (change["comparable"], change["broken"], change["shared"]) == (False, [], 20)
    assert change["differences"] == ["repeats: 1 → 3, so each case counts for 1 attempt"]


@pytest.mark.parametrize(
    "damage", [{"repeat": 0}, {"settings": {}}, {"cases": {"total": 20}}, {"details": {"confusion": 3}}]
)
def test_a_record_whose_parts_disagree_is_damaged(ws, damage):
    ws.write("bad.json", json.dumps(run_with(ws, [0])["saved"] | damage))
    assert "is damaged" in ws.error("report", "bad.json", "--format", "html")


def test_python_takes_a_baseline_by_name(ws):
    run_with(ws, [])
    run_with(ws, [0])
    script = "from tracegold_eval import run_suite\nprint(run_suite('s', baseline='previous').metrics['broken_cases'])"
    assert ws.python(script) == "1\n"


def test_a_rule_can_forbid_a_significant_drop_and_locked_cases_do_not_wait_for_one(ws):
    baseline = run_with(ws, [])["id"]
    gated = [run_with(ws, range(broken), "--baseline", baseline, gate=["significant_drop == 0"]) for broken in (5, 6)]
    assert [(each["exit"], each["comparison"]["p_value"]) for each in gated] == [(0, 0.0625), (1, 0.03125)]
    run_with(ws, [0], gate=["significant_drop == 0"])
    ws.dataset([{**case, "metadata": {"status": "locked"}} for case in ws.cases()])
    assert ws.score("--baseline", baseline)["failed_rules"] == ["locked cases pass"]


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


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("google-chrome")
    if program is None:
        databases.unavailable("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=["--disable-background-networking", "--disable-component-update"]
        )


def visit(browser, path, **options):
    page, events = browser.new_page(**options), []
    for event in ("request", "dialog", "pageerror", "console"):
        page.on(event, lambda happened: events.append(getattr(happened, "url", happened)))
    page.goto(path.as_uri())
    assert events == [path.as_uri()]
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    return page


def test_the_page_fetches_nothing_filters_and_fits_a_phone_in_light_and_dark(hostile, browser):
    hostile.score()
    hostile.run("report", "latest", "--format", "html", "--out", "page.html")
    pages = [
        visit(browser, hostile.root / "page.html", color_scheme=scheme, viewport={"width": 375, "height": 700})
        for scheme in ("light", "dark")
    ]
    assert len({page.evaluate("getComputedStyle(document.body).backgroundColor") for page in pages}) == 2
    page = pages[0]
    assert page.inner_text("h1") == "s: gate FAILED"
    assert page.locator("img").count() == 0
    assert [each.get_attribute("aria-label") for each in page.locator("svg").all()] == [
        "Calibration",
        "Risk and coverage",
        "Trend over 2 runs",
    ]
    assert page.locator(".heat td.right").all_inner_texts() == ["9", "10"]
    page.select_option("#outcome", "failed")
    assert page.locator("details:visible").count() == 2
    page.fill("#search", "onerror")
    assert page.inner_text("#shown") == "1 shown"


def test_trajectories_and_a_mining_summary_have_pages(ws, browser):
    ws.with_example().python("import example.seed, pathlib; example.seed.write(pathlib.Path('example/log.db'))")
    ws.run("mine", "--html", "mined.html", "--max-drafts", 0)
    assert 'fires on "rain"' in visit(browser, ws.root / "mined.html").inner_text("main")
    ws.run("run", "tools", "--test", "T2-04")
    ws.run("report", "latest", "--out", "run.html")
    page = visit(browser, ws.root / "run.html")
    page.click("summary")
    assert page.locator("li code").all_text_contents() == [
        "calendar_list(day='today')",
        "calendar_move(id=7, day='tomorrow')",
    ]
