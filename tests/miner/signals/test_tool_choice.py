import random

import pytest

from support.requests import WORDS, findings, requests, row

SLIPS = [
    row("will the weather be sunny, asks Priyanka Raghunathan", "calendar_add", "wrong"),
    row("find me a tram", "", "missing"),
    row("tell me a riddle", "transport_bus", "needless"),
]


def project(ws, rows, kind="agent", suite=None, signal=None, **config):
    ws.jsonl("log.jsonl", rows)
    return ws.suite(kind, **suite or {}).configure(
        sources={"log": {"kind": "file", "path": "log.jsonl"}},
        signals=[{"kind": "tool_choice", "suite": "s", **(signal or {})}],
        **config,
    )


def test_a_wrong_tool_a_missing_one_and_a_needless_one(ws):
    mined, found = findings(project(ws, requests() + SLIPS))
    assert {each["id"]: each["expected_output"]["tools"] for each in found} == {
        "wrong": ["weather_forecast"],
        "missing": ["transport_bus"],
        "needless": [],
    }
    assert {(group["kind"], group["category"]) for group in mined["groups"]} == {
        ("wrong_tool", "calendar_add≠weather_forecast"),
        ("no_tool", "transport_bus"),
        ("needless_tool", "transport_bus"),
    }
    assert {each["group"] for each in found} == {group["key"] for group in mined["groups"]}
    assert mined["outcomes"]["agreed"] == 300


def test_a_draft_shows_like_requests_and_no_name_is_written(ws):
    named = row("will the weather be sunny today, asks Margaret Okonkwo", "weather_forecast", "named")
    done = project(ws, [*requests(), named, SLIPS[0]]).run("mine", "--findings", "found.jsonl")
    (draft,) = ws.json("drafts")
    assert [each["got"] for each in draft["evidence"]] == ["weather_forecast"] * 3
    assert all("sunny" in each["message"] for each in draft["evidence"])
    written = done.out + done.err + "".join(body.decode() for name, body in ws.files().items() if name != "log.jsonl")
    assert "Raghunathan" not in written
    assert "Okonkwo" not in written


def test_slips_that_were_each_seen_once_share_a_group(ws):
    rows = [row("find me a tram", "calendar_add", "a"), row("schedule my lunch", "weather_forecast", "b")]
    (group,) = project(ws, requests() + rows).json("mine")["groups"]
    assert (group["count"], group["description"]) == (2, "wrong tool, each seen only once")


def test_a_mistake_that_one_message_gets_every_time_is_not_a_slip(ws):
    rows = [row("find me a tram", "calendar_add", f"always{n}") for n in range(5)]
    assert project(ws, requests() + rows).json("mine")["outcomes"]["flagged"] == 0


def test_an_agent_that_asks_back_has_not_missed_a_tool(ws):
    rows = [row("find me a tram", "", "asked", response="From which stop?")]
    assert project(ws, requests() + rows).json("mine")["outcomes"]["no_signal"] == 1


@pytest.mark.parametrize(
    ("answer", "message", "tools", "flagged"),
    [
        ("It is sunny.", "find me a tram", ["calendar_add"], 1),
        ("It is sunny, and the tram leaves at noon.", "find me a tram", [], 0),
        ("Added as EV40213.", "find me a tram", [{"name": "calendar_add", "arguments": {"event": "EV40213"}}], 0),
    ],
)
def test_a_turn_whose_tools_depend_on_the_conversation_is_not_judged(ws, answer, message, tools, flagged):
    first = row("will the weather be sunny", "weather_forecast", "first", response=answer, session_id="s")
    second = row(message, None, "second", tools=tools, session_id="s")
    assert project(ws, [first, second, *requests()]).json("mine")["outcomes"]["flagged"] == flagged


def test_it_says_when_there_are_too_few_rows(ws):
    mined = project(ws, requests(5) + SLIPS).json("mine")
    assert mined["outcomes"]["no_signal"] == mined["read"]
    assert "too few rows" in mined["notes"][0]


def test_tools_that_the_text_does_not_decide_give_no_finding(ws):
    chance = random.Random(2)
    mined = project(ws, [each | {"tools": [chance.choice("ab")]} for each in requests()]).json("mine")
    assert mined["groups"] == []
    assert "do not tell" in mined["notes"][0]


def test_predictions_and_labels_that_like_texts_contradict(ws):
    rows = [
        {"id": each["id"], "message": each["message"], "prediction": each["tools"][0]}
        for each in requests(tools=[tool for tool in WORDS if tool])
    ]
    rows += [
        {"id": "guessed", "message": "find me a tram", "prediction": "calendar_add"},
        {"id": "labelled", "message": "schedule my lunch", "prediction": "calendar_add", "label": "transport_bus"},
    ]
    suite = {"dimensions": {"intent": {"labels": [tool for tool in WORDS if tool]}}}
    mined, found = findings(project(ws, rows, "classification", suite))
    assert {each["id"]: each["expected_output"] for each in found} == {
        "guessed": {"intent": "transport_bus"},
        "labelled": {"intent": "calendar_add"},
    }
    assert {group["kind"] for group in mined["groups"]} == {"odd_prediction", "doubtful_label"}
    assert len(ws.json("promote", *(draft["id"] for draft in ws.json("drafts")))["accepted"]) == 2


EMBEDDER = """
    from zlib import crc32

    def embed(texts):
        open(__file__ + ".calls", "a").write("." * len(texts))
        return [[sum(crc32(word.encode()) % 64 == n for word in text.split()) for n in range(64)] for text in texts]

    def broken(texts):
        raise KeyError(texts[0])

    def flat(texts):
        return [1.0] * len(texts)
"""


def test_a_large_log_embeds_a_bounded_number_and_any_workers_give_the_same_bytes(ws, small_partitions):
    letters, sound = str.maketrans("0123456789", "bfgjkqvwxz"), requests()
    rows = [
        {**each, "id": n, "message": f"{each['message']} {str(n).translate(letters)}"}
        for n in range(10_000)
        for each in [sound[n % 300] | ({"tools": []} if n % 401 == 0 else {})]
    ]
    project(ws, [], signal={"max_embedded": 200}, meaning="own:embed").write("own.py", EMBEDDER)
    ws.log([{"id": each["id"], "user_message": each["message"], "tools_used": "".join(each["tools"])} for each in rows])
    ws.configure(sources={"log": {"kind": "sql", "url": "sqlite:///log.db", "table": "interactions"}})
    results = []
    for workers in (1, 2):
        ws.write("own.py.calls", "")
        done = ws.run("mine", "--json", "--findings", "found.jsonl", "--max-drafts", 0, "--workers", workers)
        results.append((done.out, ws.read("found.jsonl")))
        assert len(ws.read("own.py.calls")) <= 6000 + 200
    assert results[0] == results[1]
    slips = sum(bool(sound[n % 300]["tools"]) for n in range(0, 10_000, 401))
    assert 0.8 * slips <= done.lines[0]["outcomes"]["flagged"] <= slips


@pytest.mark.parametrize(
    ("meaning", "said"),
    [("own:broken", "raised KeyError"), ("own:flat", "one list of numbers for each text"), ("modle", "Did you mean")],
)
def test_an_embedder_that_cannot_work_is_named_and_quotes_no_row(ws, meaning, said):
    project(ws, requests(), meaning=meaning).write("own.py", EMBEDDER)
    message = ws.error("mine")
    assert said in message
    assert not any(each["message"] in message for each in requests())


def test_the_model_knows_a_request_that_shares_no_word(ws, sentence_model):
    rows = [*requests(), row("snow or drizzle forecast?", "calendar_add", "unlike")]
    assert findings(project(ws, rows, meaning="words"))[1] == []
    (found,) = findings(project(ws, rows, meaning="model"))[1]
    assert found["expected_output"] == {"tools": ["weather_forecast"]}


def test_names_from_a_list_download_nothing(ws, tmp_path):
    ws.env |= {"HF_HOME": str(tmp_path / "hub"), "HF_ENDPOINT": "http://127.0.0.1:9"}
    assert project(ws, requests() + SLIPS).spawn("mine", "--json").lines[0]["outcomes"]["flagged"] == 3
    ws.env["HF_HUB_OFFLINE"] = "1"
    assert "meaning: words" in ws.configure(meaning="model").spawn("mine", code=3).err


def test_it_judges_among_hundreds_of_tools_and_counts_the_rows_of_rare_ones(ws):
    draw = random.Random(0)
    topics = [["".join(draw.choices("bcdfghklmnprst", k=7)) for _ in range(3)] for _ in range(230)]
    rows = [
        row(f"{opening} {' '.join(words)}", f"tool_{number:03}", f"{number}{opening}")
        for number, words in enumerate(topics)
        for opening in "please now kindly quickly just do also then".split()
    ]
    rows += [
        row(f"hey {' '.join(topics[-1])}", "tool_000", "wrong"),
        row("water the plants in the greenhouse tonight", "rare_tool", "rare"),
    ]
    done = project(ws, rows).run("mine")
    assert "could not judge 1 row" in " ".join(done.out.split())
    assert [each["expected_output"]["tools"] for each in findings(ws)[1]] == [["tool_229"]]
