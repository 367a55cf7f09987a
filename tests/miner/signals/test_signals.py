import json

from support.workspace import classifier

INTENTS = {"intent": {"labels": ["refund", "delivery", "other"]}}


def mining(ws, rows, signal, **fields):
    ws.jsonl("log", rows)
    return ws.configure(
        sources={"p": {"kind": "file", "path": "log", "fields": fields}}, signals=[{"suite": "s", **signal}]
    )


def test_labels_are_drafted_surest_first_with_no_quota_and_extra_sanitised(ws):
    texts = {f"where is my {thing}": n / 10 for n, thing in enumerate(["hat", "box", "lamp", "book", "sofa"], 5)}
    rows = [
        {"text": text, "label": "Delivery", "prediction": "refund", "confidence": sure, "contact": "j@fastpost.test"}
        for text, sure in texts.items()
    ]
    rows += [
        {"text": "money back", "label": "refund", "prediction": "refund"},
        {"text": "odd", "label": "nonsense", "prediction": "other"},
    ]
    mining(classifier(ws, dict.fromkeys(texts, "refund"), {}, INTENTS), rows, {"kind": "label"}, extra=["contact"])
    mined = ws.json("mine", "--max-drafts", 1)
    assert (
        mined["outcomes"]["flagged"],
        mined["outcomes"]["agreed"],
        mined["outcomes"]["errored"],
        mined["withheld"],
    ) == (5, 1, 1, 4)
    (draft,) = ws.json("drafts")
    assert (draft["case"]["inputs"]["text"], draft["case"]["expected_output"], draft["reproduces"]) == (
        "where is my sofa",
        {"intent": "delivery"},
        True,
    )
    assert draft["case"]["inputs"]["extra"]["contact"].endswith(".example.com")
    assert mining(ws, rows, {"kind": "label", "agreed": True}, extra=["contact"]).json("mine")["pending"] == 6


def test_a_label_in_any_dimension_from_its_own_columns(ws):
    dimensions = {"relevance": {"labels": ["yes", "no"]}, "type": {"labels": ["a", "b"], "when": {"relevance": "yes"}}}
    rows = [
        {"text": "one", "r": "yes", "t": "a", "model": {"relevance": "yes", "type": "b"}},
        {"text": "two", "r": "no", "t": "", "model": {"relevance": "no", "type": "b"}},
    ]
    mined = mining(
        classifier(ws, {}, {}, dimensions),
        rows,
        {"kind": "label"},
        label={"relevance": "r", "type": "t"},
        prediction="model",
    ).json("mine")
    assert [group["category"] for group in mined["groups"]] == ["a, taken for b"]


def test_a_thumbs_down_on_a_yes_no_decision_becomes_the_other_label(ws):
    rows = [
        {"text": text, "prediction": "fire", "feedback": thumb}
        for text, thumb in (("rumour of a cut", "Down"), ("rates were cut", "up"), ("no news", None))
    ]
    mined = mining(
        classifier(ws, {"rumour of a cut": "fire"}, {}),
        rows,
        {"kind": "feedback", "negative": ["down"], "positive": ["up"]},
    ).json("mine")
    assert [mined["outcomes"][key] for key in ("flagged", "agreed", "no_signal")] == [1, 1, 1]
    ws.run("promote", *mined["groups"][0]["drafts"])
    assert [(case["expected_output"], case["metadata"]["status"]) for case in ws.cases()] == [
        ({"alert": "quiet"}, "open")
    ]


def test_a_low_score_with_many_labels_waits_for_a_persons_label(ws):
    rows = [
        {"text": text, "prediction": "refund", "rating": score}
        for text, score in (("late parcel", "1"), ("money back", 5))
    ]
    (draft,) = mining(
        classifier(ws, {"late parcel": "refund"}, {}, INTENTS), rows, {"kind": "feedback", "below": 3}
    ).json("mine")["groups"][0]["drafts"]
    assert "expects nothing yet" in ws.error("promote", draft)
    assert "Did you mean `delivery`?" in ws.error("promote", draft, "--expected", "delivry")
    ws.run("promote", draft, "--expected", "intent=delivery")
    assert ws.cases()[0]["expected_output"] == {"intent": "delivery"}


def test_trajectory_faults_become_agent_cases_with_their_results_as_stubs(ws):
    def call(name, result="ok", **arguments):
        return {"name": name, "args": arguments, "result": result}

    turns = [
        (
            "a",
            "Find my bag",
            [call("find", {"owner_name": "Olga Petrov"}), call("find", "Error: timed out"), call("find", "none")],
        ),
        ("b", "Tidy the disk", [call("wipe")]),
        ("c", "Refund my order", [call("refund")]),
        ("d", "I want my money back", []),
        ("d", "Yes, go ahead.", [call("refund")]),
        ("e", "Compare all four", [call("look", n=n) for n in range(4)]),
    ]
    rows = [{"session_id": session, "message": text, "tools": calls} for session, text, calls in turns]
    signal = {"kind": "trajectory", "max_steps": 3, "forbidden_tools": ["wipe"], "needs_approval": ["refund"]}
    mining(ws.suite("agent", task="app:run"), rows, signal)
    ws.write("app.py", "def run(inputs):\n    return {'steps': ['wipe'] if 'disk' in inputs['message'] else []}\n")
    mined = ws.json("mine")
    assert {(group["kind"], group["category"]) for group in mined["groups"]} == {
        ("loop", "find"),
        ("tool_error", "find"),
        ("forbidden", "wipe"),
        ("unapproved", "refund"),
        ("overrun", "look"),
    }
    drafts = {draft["case"]["inputs"]["message"]: draft for draft in ws.json("drafts")}
    found, failed, _ = drafts["Find my bag"]["case"]["inputs"]["tool_results"]["find"]["$sequence"]
    assert failed == {"$error": "Error: timed out"}
    assert "Olga" not in json.dumps(found)
    assert drafts["Tidy the disk"]["reproduces"] is True
    ws.run("promote", *(draft["id"] for draft in drafts.values()))
    ws.dataset([{**case, "metadata": {}} for case in ws.cases()])
    assert "unauthorized_executions == 0" in ws.score(code=1)["failed_rules"]


def test_rows_that_differ_only_in_digits_are_both_drafted_if_people_labelled_them_differently(ws):
    rows = [
        {"text": f"send back {count} boxes", "label": label, "prediction": "refund"}
        for count, label in ((1, "refund"), (2, "refund"), (900, "other"))
    ]
    mining(classifier(ws, {}, {}, INTENTS), rows, {"kind": "label", "agreed": True}).run("mine")
    assert sorted(each["case"]["expected_output"]["intent"] for each in ws.json("drafts")) == ["other", "refund"]
