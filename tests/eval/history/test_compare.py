from support.runs import run_with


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
    assert "accuracy" in ws.run("compare", before["record"], "latest").out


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
    assert table.count("(n=1)") >= 3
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
