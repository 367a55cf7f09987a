import json
import shutil
from xml.etree import ElementTree

import pytest

from support import databases
from support.runs import EXPECTED, run_with
from support.workspace import classifier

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
