"""The reviewer's help in finding what the detectors left."""

import io

import pytest
from rich.console import Console

from support.reviewing import drive, own_modules, reviewer  # noqa: F401
from support.shop import STOPPED, call, project, stop, talk
from support.workspace import add_agent_suite
from tracegold.project import load_project
from tracegold_miner.drafts.store import Drafts
from tracegold_miner.review import cards

GERMAN = "Wann fährt der nächste Zug nach Köln"
CODE = "QZ7KLM42"


def pending(ws):
    return Drafts(load_project(ws.root)).pending()[0]


def amend(ws, draft, **changes):
    Drafts(load_project(ws.root)).write(draft.model_copy(update=changes).sealed())


def written(ws):
    return b"".join(ws.files("drafts").values()).decode()


def with_common_code(ws):
    """Make the draft that a log would give in which many users ask about one code."""
    ws.run("mine")
    (draft,) = pending(ws)
    inputs, metadata = {"message": f"{draft.case.inputs['message']} {CODE}"}, {**draft.case.metadata, "common": [CODE]}
    amend(ws, draft, case=draft.case.model_copy(update={"inputs": inputs, "metadata": metadata}), rare=[])


def test_an_old_draft_that_no_detector_covered_opens_and_is_not_promoted_with_a_name_in_it(ws):
    ws.routed([(GERMAN, "transport_x")]).run("mine")
    (draft,) = pending(ws)
    case = draft.case.model_copy(update={"inputs": {"message": "отправь деньги кузнецову"}})
    amend(ws, draft, case=case, uncovered=["ru", "Cyrillic"])
    assert len(ws.json("drafts")) == 1
    assert "person" in ws.run("promote", draft.id, code=1).err
    assert ws.cases() == []


def test_a_rare_word_in_a_result_is_marked_and_its_digit_replaces_it(ws):
    rows = talk(
        1, [call("look", {"spot": "left at\nthe quayside", "quayside": True}), stop(1)], STOPPED, feedback="down"
    )
    project(ws, rows, {"kind": "feedback", "negative": ["down"]}).run("mine")
    (draft,) = pending(ws)
    segments = Console(file=io.StringIO(), width=200).render(cards.card(draft, "agent", None, [], fold=None))
    assert [each.text for each in segments if each.style and each.style.reverse].count("quayside") > 1
    digit = next(key for key, word in cards.numbered_words(draft).items() if word == "quayside")
    drive(reviewer(ws), lambda text: f"{digit} quayside" in text, digit)
    assert "quayside" not in written(ws)


def test_a_common_value_goes_from_the_metadata_too(ws):
    with_common_code(ws.routed([("Book the train", "transport_x")]))
    drive(reviewer(ws), lambda text: f"Common in log  1 {CODE}" in text, "1")
    assert CODE not in written(ws)
    assert "common" not in pending(ws)[0].case.metadata


def test_a_common_value_still_passes_check_in_the_agent_suite(ws):
    with_common_code(add_agent_suite(ws.routed([("Will it rain on my way to work", "transport_x")])))
    drive(reviewer(ws), "w f o g enter", lambda text: "Moved to tools" in text, "a")
    assert ws.cases("tools")[0]["metadata"]["common"] == [CODE]
    ws.run("check")


@pytest.mark.parametrize("keys", ["r 1", "9"])
def test_a_digit_that_is_not_meant_for_a_word_replaces_none(ws, keys):
    ws.routed([("Book the quayside train", "transport_x"), ("Is the quayside train late", "transport_x")]).run("mine")
    for draft in pending(ws):
        amend(ws, draft, rare=["quayside"])
    drive(reviewer(ws), keys)
    assert not any(draft.is_edited for draft in pending(ws))


def test_stand_ins_and_another_languages_everyday_words_are_not_marked_as_rare(ws):
    rows = [("my PIN is 4471, book the train", "transport_x"), ("Bitte buche mir einen Zug für morgen", "transport_x")]
    ws.routed(rows).run("mine")
    assert [word for draft in pending(ws) for word in draft.rare if word.isdigit() or word in ("Bitte", "morgen")] == []
    assert len(pending(ws)) == 2


def test_amounts_do_not_crowd_out_the_rare_words(ws):
    found = call("look", {"price": 426, "fees": {"late": 133}, "spot": "it was $1,274 at the quayside"})
    rows = talk(1, [found, stop(1)], STOPPED, feedback="down")
    project(ws, rows, {"kind": "feedback", "negative": ["down"]}).run("mine")
    (draft,) = pending(ws)
    assert "quayside" in draft.rare
    assert all(amount in written(ws) and amount not in draft.rare for amount in ("426", "133", "274"))
