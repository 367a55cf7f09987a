import re

import pytest

from support.workspace import ROUTER, routing_case

GOOD = routing_case("good", "taxi please", ["transport"], tier="T1")
BAD = routing_case("bad", "the next train", ["transport"], tier="T2", slices=["substring"], source="web")


def changed(case, **metadata):
    return {**case, "metadata": {**case["metadata"], **metadata}}


def test_metrics_counts_and_each_failure(ws):
    with_agent = {**GOOD, "expected_output": {"categories": ["transport", "utility"], "agent": "cab"}}
    ws.routed(
        cases=[with_agent, BAD],
        router=ROUTER + "def select(categories):\n    return 'rail'\n",
        select="router:select",
        neutral_categories=["utility"],
    )
    result = ws.score()
    assert [result["metrics"][name] for name in ("intent_accuracy", "intent_jaccard", "agent_accuracy")] == [
        0.5,
        0.75,
        0,
    ]
    shown = ws.run("run", "-v").out
    for said in (
        "routed to transport, weather; expected transport",
        "chose rail; expected cab",
        "slice=substring",
        "0.500  2",
        "0.09–0.91",
    ):
        assert said in shown
    assert ws.git("status", "--porcelain", ".tracegold") == ""


@pytest.mark.parametrize(
    ("rule", "flags", "code"),
    [
        ("intent_accuracy >= 0.5", (), 0),
        ("intent_accuracy > 0.5", (), 1),
        ("intent_accuracy[tier=T1] == 1", (), 0),
        ("intent_accuracy[slice=substring] >= 1", (), 1),
        ("intent_accuracy[source=web] >= 1", (), 1),
        ("intent_accuracy[tier=T2] >= 1", ("--tier", "T1"), 0),
        ("intent_accuracy[tier=T9] >= 0", ("--tier", "T1"), 1),
        ("intent_acuracy >= 0", ("--test", "good"), 1),
        ("agent_accuracy >= 0", (), 1),
        ("pass^3 >= 0", (), 1),
        ("significant_drop == 0", (), 1),
        ("intent_accuracy >= 0.9", ("--min-intent", 0.4), 0),
        ("intent_accuracy >= 0", ("--min-intent", 0.9), 1),
        ("intent_accuracy >= 0", ("--min-agent", 0), 1),
        ("intent_accuracy >= 1", ("--slice", "substring"), 1),
        ("intent_accuracy >= 0", ("--test", "nothing"), 1),
    ],
)
def test_rules(ws, rule, flags, code):
    assert ws.routed(cases=[GOOD, BAD], gate=[rule]).score(*flags)["exit"] == code


@pytest.mark.parametrize(
    "rule",
    ["intent_accuracy => 0.5", "intent_accuracy >= 85%", "intent_accuracy >= nobody.x", "intent_accuracy >= nan"],
)
def test_a_malformed_rule_exits_2(ws, rule):
    assert "suites.s.gate.0" in ws.routed(cases=[GOOD], gate=[rule]).error("run")


@pytest.mark.parametrize(
    ("cases", "failed"),
    [
        ([], "a case was scored"),
        ([changed(GOOD, eval_skip="later")], "a case was scored"),
        ([changed(GOOD, requires=["NOT_SET"])], "a case was scored"),
        ([changed(BAD, status="open"), changed(GOOD, skip="later")], "a case was scored"),
        ([changed(BAD, status="open")], None),
        ([changed(GOOD, status="open")], "open cases that pass are locked"),
        ([GOOD, changed(BAD, status="locked")], "locked cases pass"),
        ([GOOD, changed(BAD, status="locked", skip="later")], "locked cases pass"),
        ([GOOD, changed(BAD, status="locked", semantic=True)], None),
    ],
)
def test_statuses_and_skips(ws, cases, failed):
    rules = ws.routed(cases=cases).score()["failed_rules"]
    assert failed in rules if failed else rules == []


def test_the_gate_says_how_many_locked_cases_pass(ws):
    locked = changed(GOOD, status="locked")
    assert re.search(r"ok +1 of 1 locked cases pass\n", ws.routed(cases=[locked]).run("run", "-v").out)
    ws.suite("routing", [locked, changed(BAD, status="locked")])
    assert re.search(r"FAIL +1 of 2 locked cases pass", ws.run("run", code=1).out)
    ws.suite("routing", [locked, changed(BAD, status="locked", semantic=True)])
    assert "1 of 2 locked cases pass (1 skipped)" in ws.run("run", "-v").out


def test_an_errored_case_fails_unless_a_rule_allows_it(ws):
    ws.routed(
        cases=[GOOD, BAD],
        router="def route(message):\n    return 'transport' if 'taxi' in message else 7\n",
    )
    result = ws.score(code=1)
    assert (result["cases"]["errored"], result["failed_rules"]) == (1, ["errors == 0"])
    ws.suite("routing", ws.cases(), gate=["errors <= 1"]).score(code=0)


def test_a_router_that_hangs_is_an_errored_case(ws):
    router = "import time\ndef route(message):\n    time.sleep(60 * ('train' in message))\n    return 'transport'\n"
    assert [
        each["outcome"] for each in ws.routed(cases=[BAD, GOOD], router=router, timeout=0.3).score()["results"]
    ] == ["errored", "passed"]


def test_a_case_that_expects_nothing_cannot_be_run(ws):
    assert "expects nothing" in ws.routed(cases=[{"name": "a", "inputs": {"message": "hi"}}]).error("run")


def test_a_live_suite_runs_only_when_named_and_skips_without_its_keys(ws):
    ws.routed().suite("routing", [GOOD], live=True, requires=["SOME_KEY"], gate=["intent_accuracy >= 1"])
    assert "only when it is named" in ws.error("run")
    assert "needs SOME_KEY" in ws.score(code=0)["warnings"][0]
    ws.score("--no-skip", code=1)
    ws.env["SOME_KEY"] = "set"
    assert ws.json("run", "--live")["cases"]["passed"] == 1


def test_semantic_cases_and_their_task(ws):
    ws.routed(router=ROUTER + "def wider(message):\n    return 'transport'\n").suite(
        "routing", [GOOD, changed(BAD, semantic=True)], semantic_task="router:wider"
    )
    assert [ws.score(*flags)["cases"]["passed"] for flags in ((), ("--semantic",))] == [1, 2]


def test_phase_and_dataset_choose_what_runs(ws):
    ws.with_example().dataset([routing_case("a", "taxi", ["transport"])], "other")
    assert [line["suite"] for line in ws.run("run", "--phase", "routing", "--json").lines] == [
        "routing",
        "routing-mined",
    ]
    assert [line["suite"] for line in ws.run("run", "--test", "T1-01", "--json").lines] == ["tools"]
    assert ws.json("run", "routing-mined", "--dataset", "datasets/other.yaml")["cases"]["total"] == 1


def test_evaluators_that_the_file_lists_run_too_and_their_crash_is_an_error(ws):
    ws.routed().write(
        "own.py",
        """
        from dataclasses import dataclass
        from pydantic_evals.evaluators import Evaluator

        @dataclass
        class Polite(Evaluator):
            def evaluate(self, ctx):
                return {"polite": "please" in ctx.inputs["message"], "length": 1 / len(ctx.metadata["tier"])}
    """,
    )
    ws.dataset(
        [
            GOOD,
            changed(GOOD, tier="T2") | {"name": "rude", "inputs": {"message": "taxi"}},
            changed(GOOD, tier="") | {"name": "crash"},
        ],
        evaluators=["Polite"],
    )
    assert "suites.s.evaluators" in ws.error("run")
    result = ws.configure(
        suites={"s": {"kind": "routing", "dataset": "datasets/s.yaml", "evaluators": ["own:Polite"]}}
    ).score(code=1)
    assert [each["outcome"] for each in result["results"]] == ["passed", "failed", "errored"]
    assert result["metrics"]["evaluator.polite"] == 0.5


def test_our_evaluators_in_a_users_own_pydantic_evals_code():
    from pydantic_evals import Case, Dataset

    from tracegold_eval import AgentMatch, IntentMatch

    cases = [
        Case(inputs=["b", "a"], expected_output={"categories": ["a", "b"]}),
        Case(inputs="a", expected_output={"categories": "a", "agent": "x"}),
        Case(inputs="a"),
    ]
    report = Dataset(name="own", cases=cases, evaluators=[IntentMatch(), AgentMatch()]).evaluate_sync(
        lambda inputs: inputs, progress=False
    )
    assert [{name: each.value for name, each in case.assertions.items()} for case in report.cases] == [
        {"IntentMatch": True},
        {"IntentMatch": True, "AgentMatch": False},
        {},
    ]
    assert report.cases[2].evaluator_failures


def test_from_python_inside_a_loop_and_as_a_pytest_test(ws):
    printed = ws.routed(cases=[GOOD, BAD], gate=["intent_accuracy >= 1"]).python("""
        import asyncio
        from tracegold_eval import assert_gate, compare_runs, load_run, run_suite, run_suite_async

        async def main():
            return run_suite("s"), await run_suite_async("s", tests=["good"])

        whole, part = asyncio.run(main())
        assert (whole.gate.passed, part.metrics["intent_accuracy"]) == (False, 1)
        assert load_run("previous") == whole and not compare_runs(whole, part).comparable
        assert_gate("s", tiers=["T1"])
        try:
            assert_gate("s")
        except AssertionError as error:
            print(error)
    """)
    assert "gate FAILED" in printed
    assert "the next train" in printed


def test_no_skip_goes_by_missing_keys_and_not_by_the_words_of_a_reason(ws):
    ws.routed(cases=[routing_case("a", "hi", []), routing_case("b", "ho", [], skip="needs a rewrite")])
    assert ws.score("--no-skip")["failed_rules"] == []


def test_the_scorecard_leads_with_the_verdict_and_new_failures(ws):
    known = [routing_case(f"known-{n}", f"train {n}", ["transport"], status="open") for n in range(8)]
    shown = ws.routed(cases=[*known, GOOD, BAD]).run("run", "-v").out
    assert shown.index("gate passed") < shown.index("the next train") < shown.index("known-0")
    assert "0.100 over 10 cases, and 0.500 over 2 cases without the open ones" in shown


def test_a_run_that_cannot_be_saved_still_gives_its_verdict(ws):
    ws.routed(cases=[GOOD]).write(".tracegold", "a file, so nothing can be saved under it")
    done = ws.run("run")
    assert "gate passed" in done.out
    assert "No record of this run was saved" in done.out


LUCKY_ROUTER = """
import collections
calls = collections.Counter()

def route(message):
    open("calls", "a").write(message[0])
    calls[message] += 1
    return "weather" if "broken" in message or ("lucky" in message and calls[message] == 3) else "transport"
"""


@pytest.mark.parametrize(("live", "passes"), [(False, 20), (True, 5)])
def test_lock_repeats_a_case_until_it_fails_or_is_surely_fixed(ws, live, passes):
    cases = [routing_case(name, name, ["transport"], status="open") for name in ("fixed", "lucky", "broken")]
    ws.routed(router=LUCKY_ROUTER).suite("routing", cases, live=live)
    done = ws.run("lock", "s", "--json")
    assert done.lines == [{"suite": "s", "locked": ["fixed"], "open": 2}]
    assert "only sometimes: lucky." in done.err
    assert [ws.read("calls").count(letter) for letter in "flb"] == [passes, 3, 1]
    assert ws.score()["failed_rules"] == []


def test_prune_keeps_a_draft_that_passes_only_sometimes(ws):
    ws.routed([("is the train lucky today", "transport_query")]).run("mine")
    ws.write("router.py", LUCKY_ROUTER)
    assert ws.json("drafts", "prune") == {"pruned": []}
    ws.write("router.py", "def route(message):\n    return 'transport'\n")
    assert len(ws.json("drafts", "prune")["pruned"]) == 1


def test_a_routing_gate_loads_neither_the_sanitiser_nor_the_other_harnesses(ws):
    script = "import sys; from tracegold_cli.app import app; app(['run'], standalone_mode=False); print(*sys.modules)"
    loaded = set(ws.routed(cases=[GOOD]).python(script, fresh=True).split())
    assert "tracegold_eval.routing.harness" in loaded
    unneeded = {"tracegold_miner.sanitise", "tracegold_eval.agent.harness", "tracegold_eval.classification.harness"}
    assert not unneeded & loaded


def test_open_cases_that_ran_are_not_called_unscored(ws):
    said = ws.routed(cases=[changed(BAD, status="open")]).run("run")
    assert "No case counts towards the gate's rates: every case is open." in said.out + said.err
