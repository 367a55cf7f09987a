"""A user's own signal has all that a built-in one has."""

import json

import pytest

from support.workspace import routing_case

OWN = """
    from statistics import median

    from tracegold_miner import BaseSignal, Finding, SignalSettings

    class Long(BaseSignal):
        class Settings(SignalSettings):
            times: float = 2

        suites = ("agent",)
        descriptions = {"long": "it took too many turns"}
        sample_size = 50

        def fit(self, sample):
            open("sampled", "a").write(f"{len(sample)} ")
            return median(len(each.turns) for each in sample)

        def judge_conversation(self, conversation):
            if len(conversation.turns) <= self.settings.times * self.learnt:
                return []
            return Finding("long", conversation.turns[0].message, {"max_steps": 1}, turn=2)

    class Unfit(Long):
        def fit(self, sample):
            raise KeyError(sample[0].turns[0].message)
"""


def talks(count):
    """Interleaved conversations of two turns, and one of five whose turns are newest first."""
    for turn in range(5):
        for session in range(count if turn < 2 else 0):
            yield {"id": f"{session}-{turn}", "time": 1930434600 + turn, "session_id": session, "message": "hello"}
        yield {"id": f"long-{4 - turn}", "time": 1930434604 - turn, "session_id": "long", "message": f"step{4 - turn}"}


def project(ws, **entry):
    ws.write("own.py", OWN)
    ws.jsonl("log.jsonl", talks(100))
    return ws.suite("agent").configure(
        sources={"log": {"kind": "file", "path": "log.jsonl"}}, signals=[{"kind": "own:Long", "suite": "s", **entry}]
    )


@pytest.mark.parametrize("source", ["log", "-"])
def test_a_signal_learns_from_a_bounded_sample_and_judges_whole_conversations(ws, source):
    mined = project(ws).json("mine", "--source", source, "--outcomes", "out", stdin=ws.read("log.jsonl"))
    flagged = [row["id"] for row in map(json.loads, ws.read("out").splitlines()) if row["outcome"] == "flagged"]
    assert (mined["read"], flagged) == (205, ["long-2"])
    assert [(group["category"], group["description"]) for group in mined["groups"]] == [
        ("step0", "it took too many turns")
    ]
    assert ws.read("sampled") == "50 "


@pytest.mark.parametrize(("turn", "flagged"), [(4, ["long-4"]), (-5, ["long-0"]), (5, []), (-6, [])])
def test_a_turn_that_is_out_of_range_is_an_error_and_flags_no_other(ws, turn, flagged):
    project(ws).write("own.py", OWN.replace("turn=2", f"turn={turn}"))
    mined = ws.json("mine", "--outcomes", "out")
    assert [row["id"] for row in map(json.loads, ws.read("out").splitlines()) if row["outcome"] == "flagged"] == flagged
    assert mined["outcomes"]["errored"] == (0 if flagged else 5)
    assert any("`turn` is not in its conversation" in line for line in mined["warnings"]) == (not flagged)


def test_a_signal_owns_its_keys(ws):
    assert project(ws, times=3).json("mine")["outcomes"]["flagged"] == 0
    assert "signals.0: `time` is not known here. Did you mean `times`?" in project(ws, time=3).error("mine")


def test_a_signal_says_which_suites_it_drafts_for(ws):
    assert "needs a suite of kind agent" in project(ws).suite("routing").error("mine")


def test_an_error_while_learning_quotes_no_row(ws):
    message = project(ws, kind="own:Unfit").error("mine")
    assert "`own:Unfit` raised KeyError while it learnt" in message
    assert "hello" not in message


@pytest.mark.parametrize(
    ("signals", "said"),
    [
        ([{"kind": "routin"}], "Did you mean `routing`?"),
        ([{"kind": "routing", "within": "5m"}], "`within` is not known here"),
        ([{"kind": "rephrase", "within": "soon"}], "signals.0.within: write a length of time"),
        ([{"kind": "routing"}, {"kind": "routing"}], "listed twice"),
    ],
)
def test_every_command_reports_a_mistake_in_a_built_in_signal(ws, signals, said):
    ws.routed(cases=[routing_case("a", "taxi", ["transport"])])
    assert said in ws.configure(signals=[{"suite": "s", **each} for each in signals]).error("run")
