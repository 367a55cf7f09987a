"""How an audit's readings are grouped, and what is said of its rate and of its trust."""

import pytest
from rich.console import Console

from support.shop import STOPPED, as_messages, project, stop, talk
from tracegold_miner.drafts.store import parse_draft
from tracegold_miner.grouping.readings import kind_of, quoted_sentence
from tracegold_miner.review.cards import card

RULE = "Never stop a parcel that is insured, unless a manager <b>agrees</b>."
POLICY = f"You work for a courier.\n\n# Parcels\n- {RULE} Stop a parcel once.\n- Be polite"
OPENINGS = {
    "insured": ["My vase must not arrive", "The painting goes to the wrong house"],
    "other": ["Hold the piano", "Cancel my delivery of books"],
    "twice": ["Return the lamp", "Keep those shoes at your depot"],
    "fine": ["I have a problem", "Help me"],
}
READER = """
    import os

    QUOTATIONS = ["never stop a parcel that is insured", "that is insured, unless a manager"]
    CAUSES = {
        "monday": ["Stopped an insured parcel", "Stopped a parcel that was insured"],
        "tuesday": ["Halted a delivery with insurance"] * 2,
    }

    def read(transcript):
        *_, call, answer = transcript["conversation"]
        mistake, number = call["result"].split()
        found = {"step": call["step"], "confidence": 0.9, "expected_output": {"forbidden_tools": ["stop_parcel"]}}
        if mistake == "insured":
            cause = CAUSES[os.environ["NIGHT"]][int(number) % 2]
            written_otherwise = {"expected_output": {"allowed_writes": []}} if int(number) % 3 else {}
            return found | {"cause": cause, "rule": QUOTATIONS[int(number) % 2]} | written_otherwise
        if mistake == "twice":
            return found | {"cause": "Stopped an insured parcel", "rule": "Stop a parcel once"}
        if mistake == "other":
            return found | {"cause": ["Ignored the weight limit", "Skipped asking for confirmation"][int(number) % 2]}
"""


def audited(ws, mistakes, feedback=lambda mistake, number: None, **settings):
    rows = []
    for number, mistake in enumerate(mistakes):
        row = as_messages(talk(number, [stop(number, f"{mistake} {number}")], STOPPED))
        row["messages"][0]["content"] = OPENINGS[mistake][number % 2]
        row["messages"].insert(0, {"role": "system", "content": POLICY})
        rows.append(row | {"feedback": feedback(mistake, number)})
    ws.write("reader.py", READER)
    ws.env["NIGHT"] = "monday"
    return project(ws, rows, {"kind": "audit", "reader": "reader:read", **settings})


@pytest.mark.parametrize(
    ("quotation", "sentence"),
    [
        ("NEVER stop a parcel", RULE),
        ("a manager <b>agrees</b>. Stop", RULE),
        ("</b>. Stop a parcel once", "Stop a parcel once."),
        ("Be polite.", "Be polite"),
        ("Be brief", None),
        ("...", None),
        (None, None),
    ],
)
def test_a_quotation_stands_for_the_sentence_that_holds_most_of_it(quotation, sentence):
    assert quoted_sentence(quotation, POLICY) == sentence


def test_a_rule_keeps_its_name_when_it_is_only_formatted_anew():
    assert kind_of("- Stop a parcel **once**") == kind_of("Stop a parcel once.") != kind_of("Stop a parcel twice.")


def test_readings_are_grouped_by_their_sentence_and_then_by_meaning(ws):
    audited(ws, ["insured"] * 6 + ["other"] * 4 + ["twice"] * 2 + ["fine"] * 8)
    insured, other, twice = ws.json("mine", "--html", "page.html")["groups"]
    assert [(each["count"], each["rule"]) for each in (insured, other, twice)] == [
        (6, RULE),
        (4, None),
        (2, "Stop a parcel once."),
    ]
    assert [[each["conversations"] for each in group["variants"]] for group in (insured, other)] == [[6], [2, 2]]
    page, printed = (ws.root / "page.html").read_text(), " ".join(ws.run("mine").out.split())
    said = "Broke this sentence of your prompt, in 6 of 20 conversations read:"
    assert f'{said} "{RULE}"' in printed
    assert said in page
    assert "30.0% of 20 read" in page
    assert "of conversations are faulty, says audit" in page
    assert "manager &lt;b&gt;agrees" in page
    drafts = ws.json("drafts")
    assert {each["group"]["rule"] for each in drafts} == {RULE, None, "Stop a parcel once."}
    ws.run("mine", "--counts-only", "--html", "page.html")
    assert "manager" not in (ws.root / "page.html").read_text()


def test_a_rejected_cause_stays_closed_when_the_model_words_it_otherwise(ws):
    (monday,) = audited(ws, ["insured"] * 2).json("mine")["groups"]
    ws.run("reject", monday["drafts"][0], "--group", "--reason", "allowed")
    audited(ws, ["fine"] * 3 + ["insured"] * 3).env["NIGHT"] = "tuesday"
    mined = ws.json("mine")
    (tuesday,) = mined["groups"]
    assert tuesday["description"] != monday["description"]
    assert (tuesday["key"], mined["drafted"]) == (monday["key"], 0)
    assert mined["readers"][0]["accepted"]["rate"] == 0


def test_the_rate_comes_from_the_random_share_and_not_from_the_suspects(ws):
    mistakes = ["insured"] * 10 + ["fine"] * 90
    audited(ws, mistakes, lambda mistake, number: "down" if mistake == "insured" else "up", max_calls=20)
    (reader,) = ws.json("mine", "--max-drafts", 0)["readers"]
    assert (reader["read"], reader["flagged_when_bad"]["count"]) == (20, 10)
    assert reader["flagged_when_good"]["count"] == 0
    low, high = reader["faulty"]["interval"]
    assert reader["faulty"]["of"] < 20
    assert low <= 0.1 <= high


def test_the_reviewers_card_quotes_the_rule(ws):
    audited(ws, ["twice"]).run("mine")
    (path,) = (ws.root / "drafts").glob("*.yaml")
    console = Console(width=200, record=True)
    console.print(card(parse_draft(path.read_bytes(), path.name), "agent", None, []))
    assert "Broke rule  Stop a parcel once." in console.export_text()
