"""The mining page, and how each cause moves over a window."""

import random
import re

import pytest

from support.pages import on_a_phone, visit
from support.shop import STOPPED, faulty, project, sound, stop, talk
from support.workspace import FIXED_ROUTER

MARKUP = "<img src=x onerror=alert(1)>"


def log(rate_on, days=14, rows=60, user=None, seed=0):
    """Requests for a taxi, of which a share each day ask for a train and are sent to weather too."""
    chance = random.Random(seed)
    return [
        {
            "created_at": f"2031-03-{day:02}T12:00:00",
            "user_id": user if user and is_fault else f"u{day}-{n}",
            "user_message": f"when is the {'train' if is_fault else 'taxi'} to gate {n} {MARKUP}",
            "tools_used": "transport_query",
        }
        for day in range(1, days + 1)
        for n in range(rows)
        for is_fault in [chance.random() < rate_on(day)]
    ]


@pytest.mark.parametrize(
    ("rate_on", "state", "since"),
    [
        (lambda day: 0.2, "steady", None),
        (lambda day: 0.3 * (day >= 10), "new", "2031-03-10"),
        (lambda day: 0.5 if day >= 8 else 0.1, "growing", "2031-03-08"),
        (lambda day: 0.1 if day >= 8 else 0.5, "falling", "2031-03-08"),
        (lambda day: 0.3 * (day < 6), "stopped", "2031-03-06"),
        (lambda day: 0.3 * (not 5 <= day < 11), "back", "2031-03-11"),
    ],
)
def test_how_a_cause_moves(ws, rate_on, state, since):
    (group,) = ws.routed(log(rate_on)).json("mine", "--max-drafts", 0)["groups"]
    trend = group["trend"]
    assert (trend["state"], trend["since"]) == (state, since)
    assert sum(each["count"] for each in trend["periods"]) == group["count"]
    assert {each["judged"] for each in trend["periods"]} == {60}


@pytest.mark.parametrize("rows", [log(lambda day: 0.5 * (day == 14), user="one"), log(lambda day: 0.5, days=1)])
def test_one_persons_burst_or_one_day_is_no_trend(ws, rows):
    assert ws.routed(rows).json("mine", "--max-drafts", 0)["groups"][0]["trend"]["state"] == "unknown"


def test_the_page_names_the_cause_and_escapes_the_logs_markup(ws):
    (cause,) = ws.routed(log(lambda day: 0.3, days=2)).json("mine", "--html", "page.html")["groups"]
    page = (ws.root / "page.html").read_text()
    assert f"tracegold review --group {cause['key']}" in page
    assert "&lt;img" in page
    assert MARKUP not in page


def test_the_first_screen_says_what_how_much_since_when_and_what_to_do(ws, browser):
    (group,) = ws.routed(log(lambda day: 0.3 * (day >= 10))).json("mine", "--html", "page.html")["groups"]
    page = visit(browser, ws.root / "page.html", viewport={"width": 1280, "height": 720})
    row = page.locator(".cause > summary")
    assert row.bounding_box()["y"] < 600
    assert page.locator(".heading > .number").evaluate("cell => cell.scrollWidth <= cell.clientWidth")
    assert re.search(rf'fires on "rain".*{group["count"]}.*new.*since 03-10', row.inner_text(), re.DOTALL)
    assert 'match "rain" only' in page.inner_text(".next")

    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert set(page.locator("mark:visible").all_inner_texts()) == {"rain"}
    assert MARKUP in page.locator("blockquote").first.inner_text()
    assert page.locator(".command").first.inner_text() == f"tracegold review --group {group['key']}"
    assert page.locator(".heat tr").last.inner_text().split() == ["transport", str(group["count"])]
    assert "Traffic that no case covers" in on_a_phone(browser, ws.root / "page.html").inner_text("main")


def test_a_fault_that_was_fixed_is_shown_as_such(ws, browser):
    (group,) = ws.routed(log(lambda day: 0.2)).json("mine")["groups"]
    ws.run("promote", *group["drafts"])
    ws.write("router.py", FIXED_ROUTER)
    ws.run("lock")
    ws.run("mine", "--html", "page.html")
    page = on_a_phone(browser, ws.root / "page.html")
    assert page.inner_text("h1") == "Nothing flagged in 840 rows"
    assert re.search(r'weather extra "rain".*fixed', page.inner_text(".fixed"), re.DOTALL)


def test_an_agents_faulty_step_is_marked(ws, browser):
    ws.with_example().python("import example.seed, pathlib; example.seed.write(pathlib.Path('example/log.db'))")
    ws.run("mine", "--html", "page.html")
    page = on_a_phone(browser, ws.root / "page.html")
    page.locator(".cause > summary", has_text="hub offline").click()
    assert page.locator(".flagged:visible").first.inner_text() == "agent: I have set the thermostat to 22. wrong"


def test_a_fault_is_told_as_a_conversation_with_its_results_folded(ws, browser):
    said = project(ws, faulty(1, "lies") + sound()).run("mine", "--html", "page.html").out
    (draft,) = ws.json("drafts")
    assert "user: Please stop it" in said
    assert said.count("✗") == 1
    assert f"tracegold show {draft['id']}" in said
    page = on_a_phone(browser, ws.root / "page.html")
    assert page.locator(".flagged:visible").count() == 1
    assert "Rate over time" not in page.inner_text("main")


def test_a_disliked_conversation_has_no_step_marked(ws):
    rows = talk(1, [stop(1)], STOPPED, feedback="down")
    said = project(ws, rows, {"kind": "feedback", "negative": ["down"]}).run("mine", "--html", "page.html").out
    assert "stop_parcel(" in said
    assert "✗" not in said
    assert 'class="flagged"' not in ws.read("page.html")


@pytest.mark.parametrize(
    ("identity", "is_shown"),
    [
        ("s7", True),
        ("session-9f1c2b7e-55aa-4c1d-8e02-7b6d3a914c5f", True),
        ("447700900123", False),
        ("jo.bell@gmail.com", False),
        ("okonkwo_12", False),
        ("a; touch b", False),
    ],
)
def test_a_long_conversation_is_worth_reading_under_a_name_that_is_not_personal(ws, identity, is_shown):
    more = [(f"And what about the label on side {n}?", [], "It is fine.") for n in range(8)]
    rows = [row | {"session_id": identity} for row in talk(1, [stop(1)], STOPPED, more)]
    said = project(ws, sound() + rows).run("mine", "--html", "page.html").out
    (name,) = re.findall(r"tracegold show ([\w-]+)", ws.read("page.html"))
    assert (identity in said, identity in ws.read("page.html")) == (is_shown, is_shown)
    assert "label on side 7" in ws.run("show", name).out


def test_counts_only_shows_no_word_of_the_log(ws, browser):
    ws.routed(log(lambda day: 0.2)).run("mine", "--html", "page.html", "--counts-only")
    assert "Cause 1" in visit(browser, ws.root / "page.html").inner_text("main")
    assert not re.search("rain|weather|transport|gate|onerror", ws.read("page.html"))
