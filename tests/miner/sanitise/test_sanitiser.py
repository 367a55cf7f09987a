import json
import random
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.workspace import ROUTER
from tracegold.errors import InputError
from tracegold.project import parse_project
from tracegold_miner.sanitise.sanitiser import Sanitiser


def sanitiser(settings="names: list"):
    return Sanitiser(parse_project(f"sanitise: {{{settings}}}", Path("tracegold.yaml")))


LISTED = sanitiser()
FOUND = [
    ("write to «j.doe+x@fastpost.test» today", "email"),
    ("it is «jdoe at fastpost dot com»", "email"),
    ("ring «+44 20 7946 0321», ts=1930000000, v2.10.4, 2019-2024", "phone"),
    ("call «(415) 867-5309» at 10:30", "phone"),
    ("call «415 867 5309» 5 times", "phone"),
    ("my mobile is «07911123456».", "phone"),
    ("card «4556 7375 8689 9855» 04/31", "card"),
    ("pay «GB29 NWBK 6016 1331 9268 19» now", "iban"),
    ("ssn «536-90-4399»", "national_id"),
    ("passport number «X4429107»", "national_id"),
    ("from «81.2.69.160».", "ip"),
    ("from «2a02:c7f:1234::1»", "ip"),
    ("I was born on «4 March 1987»", "birth_date"),
    ("follow «@quietfox_88»", "handle"),
    ("booking reference «QX7P2L» please", "account"),
    ("my account number is «8841 2290»", "account"),
    ("pay with certificate_«5449394»", "account"),
    ("see «https://shop.test/reset?token=abc123».", "url"),
    ("use «postgres://me:pw@db.internal/app»", "url"),
    ("key «sk-proj-Ab12Cd34Ef56Gh78»", "secret"),
    ("«eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl»", "secret"),
    ("«-----BEGIN RSA PRIVATE KEY-----\nMIIB\n-----END RSA PRIVATE KEY-----» ok", "secret"),
    ("my password is «tr0ub4dor»", "secret"),
    ("the PIN is «4821»", "secret"),
    ("password - «Winter2031!»", "secret"),
    ("my password’s «Winter2031!» ok", "secret"),
    ("new password should be «Winter2031!»", "secret"),
    ("pass: «hunter22»", "secret"),
    ("set my password to «chocolate»", "secret"),
    ("the password is «coffee».", "secret"),
    ("my pin's  «4471»", "secret"),
    ("PIN\t«4471»", "secret"),
    ("the code you texted me is «771204»", "secret"),
    ('{"pin": «4471», "amount": 12}', "secret"),
    ("DOB - «14-Mar-1987»", "birth_date"),
    ("my date of birth, «14 March 87»", "birth_date"),
    ("dob «14 03 1987»", "birth_date"),
    ('{"dob": «19870314»}', "birth_date"),
    ("passport - «533380006»", "national_id"),
    ("my ni number is «jg103759a»", "national_id"),
    ("policy no. «POL/2024/889123»", "account"),
    ("acc no «31926819»", "account"),
    ("sort code «60-16-13»", "account"),
    ("card ending in **«4821»", "account"),
    ("it is «4539 - 1488 - 0343 - 6467»", "card"),
    ("leeds, «ls6 2qt»", "address"),
    ("taxi to «221 Alder Street, Apt 4» in Leeds", "address"),
    ("taxi to «14 orchard road» at 5", "address"),
    ("she lives at «Hauptstraße 12»", "address"),
    ("send it to «Via Garibaldi 8»", "address"),
    ("ask «Maria Kowalski»'s office", "person"),
    ("text «ama» that I'm late", "person"),
    ("see Dr «Oyelaran» on Monday", "person"),
    ("call «Ma\u200bria» now", "person"),
]


@pytest.mark.parametrize(("marked", "kind"), FOUND)
def test_each_kind_is_replaced_whole_and_nothing_else_is(marked, kind):
    before, value, after = re.split("[«»]", marked)
    ((text, spans),) = LISTED.lines([before + value + after])
    assert spans == [(len(before), len(before + value), kind)]
    assert text.startswith(before)
    assert text.endswith(after)
    assert value not in text
    assert list(LISTED.find_unreplaced(text)) == [], "check must know the stand-in"


@pytest.mark.parametrize(
    "text",
    [
        "Wake me at 6:30 on 2031-03-04, or 04/03/2031, or the 4th of March",
        "Transfer $1,250,000.50 or 2500000 euros",
        "Upgrade to version 10.2.3.4 or v2.10.4",
        "Is it 20 minutes drive to San Jose? Book 2 tickets on the way to Austin",
        "I forgot my password and my token is expired",
        "Order 3 pizzas; will you mark the bill as paid in May?",
        "Read https://docs.python.org/3/library/re.html",
        "My birthday is on 4 March",
        "Book 3 nights near Hyde Park, or 2 nights close to the beach. I have 2 accounts close one",
        "I want to order 1000 euros; my claim was 2500 pounds and the transaction was 1200",
        "my password doesn’t work. password help! password reset: nothing arrives. my password is wrong",
        "I need my password to work. The password, please",
        "my name is incorrect on the ticket, or my name is misspelt",
        "Change my booking to 14/03/2031, order 04/03/2031",
        "this is unclear",
    ],
)
def test_what_routing_depends_on_stays(text):
    assert LISTED.clean(text) == text


def test_one_person_has_one_stand_in_with_case_and_possessive_kept(name_model):
    text = sanitiser("").clean("Brevik Oolan wrote; BREVIK OOLAN called; ping brevik oolan about Oolan's parcel")
    given_name, family = text.split()[:2]
    whole = f"{given_name} {family}"
    assert text == f"{whole} wrote; {whole.upper()} called; ping {whole.lower()} about {family}'s parcel"
    assert whole.istitle()
    assert "oolan" not in text.lower()


def test_the_model_finds_names_that_no_list_has_far_into_a_long_text(name_model):
    text = "The delivery was late again and nobody told us why. " * 60 + "yesterday tendai mutasa signed for it"
    assert sanitiser("").mark(text).originals() == ["tendai mutasa"]


def test_the_verb_before_a_name_stays(name_model):
    assert sanitiser("").mark("Delete Jamie Taylor from the crm").originals() == ["Jamie Taylor"]


def test_a_copy_of_the_model_is_read_from_model_path(name_model):
    assert sanitiser(f"model_path: {name_model}").mark("tendai mutasa signed").originals() == ["tendai mutasa"]


@pytest.mark.parametrize("size", [0, 5, 1000, 1_000_000])
def test_a_model_that_was_cut_short_is_refused(name_model, tmp_path, size):
    (tmp_path / "vocab.txt").write_bytes((name_model / "vocab.txt").read_bytes())
    with (name_model / "model.safetensors").open("rb") as whole:
        (tmp_path / "model.safetensors").write_bytes(whole.read(size))
    with pytest.raises(InputError, match="the name model cannot be read"):
        sanitiser(f"model_path: {tmp_path}").mark("tendai mutasa signed")


def test_one_value_has_one_stand_in_in_turns_results_keys_and_ids():
    profile = {
        "first_name": "Sofia",
        "lastName": "Kim",
        "address1": "Rose Cottage",
        "dob": "1987-03-04",
        "zip": 94107,
        "city": "Leeds",
    }
    clean = LISTED.clean(
        {
            "turns": ["I am sofia_kim_7287, on 415-867-5309"],
            "results": {"sofia_kim_7287": profile, "text": '{"phone": "+1 415 867 5309"}'},
        }
    )
    ((user_id, found), (_, quoted)) = clean["results"].items()
    assert user_id.startswith(f"{found['first_name']}_{found['lastName']}_".lower())
    assert user_id in clean["turns"][0]
    assert clean["turns"][0][-4:] in quoted
    assert found["city"] == "Leeds"
    assert not re.search("sofia|kim|7287|5309|Cottage|1987-03|94107", json.dumps(clean), re.IGNORECASE)
    assert list(LISTED.find_unreplaced(clean)) == []


def test_parts_floats_and_named_fields_are_known_by_the_key_above_or_beside_them():
    clean = LISTED.clean(
        {
            "dob": {"day": 14, "month": "March"},
            "address": {"line1": "Rose Cottage", "house_number": "27", "city": "Leeds"},
            "phone": 447911123456.0,
            "sort_code": "601613",
            "changes": [{"field": "password", "value": "Winter2031!"}, {"field": "seat", "value": "12A"}],
        }
    )
    assert not re.search(r"\b14\b|March|Cottage|\"27|7911|601613|Winter", json.dumps(clean))
    assert (clean["address"]["city"], clean["changes"][1]["value"]) == ("Leeds", "12A")
    assert list(LISTED.find_unreplaced(clean)) == []


def test_a_stub_keeps_its_states_its_amounts_and_its_types():
    kept = {
        "is_mobile": "yes",
        "phone": "verified",
        "email": "sent",
        "login": "failed",
        "account": "savings",
        "amount": 48213,
    }
    clean = LISTED.clean({**kept, "customer_id": 48213})
    identity = clean.pop("customer_id")
    assert clean == kept
    assert type(identity) is int
    assert identity != 48213


@pytest.mark.parametrize(
    ("question", "answer", "secret"),
    [
        ("What is your password?", "it's Winter2031!", "Winter"),
        ("And your memorable word, please", "marmalade", "marmalade"),
        ("Please give your PIN and date of birth.", "4471, 14/03/1987", "4471|14/03"),
        ("What's your account number?", "83920174", "83920174"),
    ],
)
def test_an_answer_to_the_agents_question_is_known_by_the_question(ws, question, answer, secret):
    said = [("hello", question, ""), (answer, "Thanks.", "wipe"), ("now book a train", "Done.", "transport_x wipe")]
    ws.routed(
        {"session_id": 1, "message": a, "response": b, "tools": c.replace(" ", ",")}
        for a, b, c in said[: 3 if answer != "marmalade" else 2]
    )
    suites = {
        "s": {"kind": "routing", "dataset": "datasets/s.yaml"},
        "t": {"kind": "agent", "dataset": "datasets/t.yaml"},
    }
    signals = [{"kind": "routing", "suite": "s"}, {"kind": "trajectory", "suite": "t", "forbidden_tools": ["wipe"]}]
    assert ws.configure(suites=suites, signals=signals).json("mine")["drafted"] >= 1
    assert not re.search(secret.encode(), b" ".join(ws.files("drafts").values()))


def test_the_rows_own_fields_are_known_in_other_spellings_and_a_placeholder_is_nobodys(ws):
    about = {"dob": "1987-03-14", "email": "jdoe88@fastpost.test", "user_id": "anonymous"}
    ws.routed([{"message": "anonymous train pass for jdoe88, 14/03/1987", "tools": "transport_x", **about}]).run("mine")
    said = ws.json("drafts")[0]["case"]["inputs"]["message"]
    assert said.startswith("anonymous train")
    assert not re.search("jdoe|14/03", said)


def test_a_private_key_on_standard_input_goes_whole(ws):
    key = "a\n-----BEGIN PRIVATE KEY-----\nMIIBody\n-----END PRIVATE KEY-----\nb\n"
    assert re.fullmatch(r"a\n[0-9a-f]{32}\nb\n", ws.configure().run("sanitise", stdin=key).out)


def test_a_name_beside_an_email_and_an_ids_word_keep_their_own_kinds():
    assert re.fullmatch(
        r"for [A-Z]\w+ [A-Z]\w+ \w+@\w+\.example\.com", LISTED.clean("for Maria Kowalski maria@fastpost.test")
    )
    assert re.fullmatch(r"certificate_\d{7}", LISTED.clean({"payment_id": "certificate_5449394"})["payment_id"])


def test_a_stand_in_depends_on_the_text_around_a_value_and_never_equals_it():
    assert LISTED.clean("email Maria Kowalski at maria@fastpost.test") == LISTED.clean(
        "email Olga Petrov at olga@other.test"
    )
    once = LISTED.clean("call Maria on 415-867-5309")
    twice = LISTED.clean(once)
    assert once.split()[1] != twice.split()[1]
    assert once[-8:] != twice[-8:]


def test_allow_deny_patterns_own_detectors_and_known_values(ws):
    ws.write(
        "own.py",
        "from tracegold_miner import Span\nclass Badges:\n    def find(self, text):\n        return [Span(0, 5, "
        "'badge')] if text.startswith('B') else []\n",
    )
    ws.configure(
        sanitise={
            "names": "list",
            "allow": ["Maria"],
            "deny": ["Project Falcon"],
            "patterns": {"ticket": r"TK-\d+"},
            "detectors": ["own:Badges"],
        }
    )
    (line,) = ws.run("sanitise", "--json", stdin='{"text": "B7731 asks Maria about project  falcon and TK-8841"}').lines
    assert [span["kind"] for span in line["spans"]] == ["badge", "denied", "ticket"]
    assert "Maria" in line["text"]
    assert not re.search("7731|falcon|8841", line["text"])
    assert "quillon" not in LISTED.clean("this is quillon's order", said='{"first_name": "Quillon"}')


def test_a_detector_that_raises_stops_the_job_and_so_does_a_missing_model(ws):
    ws.write("own.py", "def find(text):\n    raise ValueError(text)\n")
    ws.routed([("Maria's train", "transport_x")]).configure(sanitise={"names": "list", "detectors": ["own:find"]})
    assert "Maria" not in ws.error("mine")
    assert ws.json("drafts") == []
    ws.configure(sanitise={}, meaning="words").env |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(ws.root / "empty")}
    assert "names: list" in ws.spawn("mine", code=3).err


@given(
    st.lists(
        st.sampled_from([re.sub("[«»]", "", marked) for marked, _ in FOUND]) | st.text(max_size=8), max_size=4
    ).map(" ".join)
)
def test_spans_are_ordered_and_the_text_between_them_is_untouched(text):
    ((clean, spans),) = LISTED.lines([text])
    edges = [0, *(edge for span in spans for edge in span[:2]), len(text)]
    assert edges == sorted(edges)
    kept = (re.escape(text[start:end]) for start, end in zip(edges[::2], edges[1::2], strict=True))
    assert re.fullmatch(".+".join(kept), clean, re.DOTALL)


def test_the_fault_is_kept_by_a_stand_in_that_holds_the_trigger(ws):
    ws.routed([("Remind me to call Priyanka", "calendar_set")]).run("mine")
    (draft,) = ws.json("drafts")
    message = draft["case"]["inputs"]["message"].lower()
    assert draft["reproduces"]
    assert "pr" in message
    assert "priyanka" not in message


def test_another_row_is_tried_before_giving_up(ws):
    router = ROUTER.replace('["pr"]', '["olga petrov"]').replace(
        "return [", "return ['code'] * ('4556' in message) + ["
    )
    ws.routed(
        [
            ("Remind Olga Petrov", "calendar_set"),
            ("Remind me of card 4556737586899855", "calendar_set"),
            ("Remind me that it costs about 4556 dollars in all", "calendar_set"),
        ],
        router,
    )
    assert {(group["trigger"], group["cause"]) for group in ws.json("mine", "--max-drafts", 1)["groups"]} == {
        (None, "personal")
    }
    assert [draft["reproduces"] for draft in ws.json("drafts")] == [True]
    ws.run("mine")
    assert sorted(draft["reproduces"] for draft in ws.json("drafts")) == [False, True]


@pytest.mark.parametrize("seed", range(4))
def test_planted_values_reach_no_file_and_no_stream(ws, seed):
    chance = random.Random(seed)
    name = " ".join(
        map(chance.choice, (["Magdalena", "Priyanka", "Giuseppe"], ["Yamamoto", "Fitzgerald", "Chowdhury"]))
    )
    values = [
        name,
        f"z{chance.randrange(10**6)}q@fastpost.test",
        f"+44 7911 {chance.randrange(10**5, 10**6)}",
        f"sk-Live{chance.randrange(10**12, 10**13)}",
    ]

    def row(number):
        said = " and ".join(chance.sample(values, 2))
        call = {"name": "calendar_set", "args": {said: [said]}, "result": {"note": said}, "error": number % 3 == 0}
        opening = chance.choice(["Remind me on the train to tell", "Remind me to ask"])
        message = f"{opening}{' boom' * (number % 7 == 0)} {said}"
        fields = {
            "response": said,
            "user": name,
            "session_id": values[1],
            "note": {"who": said},
            "label": "a",
            "prediction": "b",
        }
        return {
            "id": values[1 + number % 2],
            "message": message,
            "tools": [call, {"name": values[1]}],
            "time": said if number == 5 else "2031-03-04",
            **fields,
        }

    ws.routed(
        router=ROUTER.replace('["pr"]', f'["{name.lower()}"]').replace(
            "    return", "    print(message)\n    assert 'boom' not in message, message\n    return"
        )
    )
    ws.jsonl("log", map(row, range(20)))
    ws.write(
        "source.py",
        "import json\ndef read(window):\n    yield json.loads(line := next(open('log')))\n    raise KeyError(line)\n",
    )
    suites = {
        "s": {"kind": "routing", "dataset": "datasets/s.yaml"},
        "c": {"kind": "classification", "dataset": "datasets/c.yaml", "dimensions": {"d": {"labels": ["a", "b"]}}},
        "g": {"kind": "agent", "dataset": "datasets/g.yaml"},
    }
    signals = [
        {"kind": kind, "suite": suite}
        for kind, suite in (("routing", "s"), ("rephrase", "s"), ("sample", "s"), ("label", "c"), ("trajectory", "g"))
    ]
    ws.configure(
        suites=suites,
        signals=signals,
        sources={
            "file": {"kind": "file", "path": "log", "fields": {"extra": ["note"]}},
            "own": {"kind": "source:read"},
        },
    )
    (ws.root / "tmp").mkdir()
    ws.env |= {"TMPDIR": str(ws.root / "tmp"), "GITHUB_STEP_SUMMARY": "summary"}
    runs = [
        ws.run("mine", "--source", "own", code=2),
        ws.run("mine", "--source", "file", "--html", "page"),
        ws.run("mine", "--source", "file", "--json"),
        ws.run("drafts"),
    ]
    drafts, written = ws.json("drafts"), ws.files()
    assert {draft["suite"] for draft in drafts} == {"s", "c", "g"}
    ws.dataset([], "g")
    ready = [draft["id"] for draft in drafts if not draft["needs_expectation"]]
    runs += [ws.run("promote", *ready), ws.run("run", "s", code=None), ws.run("check")]
    files = [
        path + content.decode()
        for path, content in [*written.items(), *ws.files().items()]
        if path not in ("log", "log.db", "router.py")
    ]
    everything = " ".join([*files, *(run.out + run.err for run in runs)]).lower()
    assert [part for value in values for part in value.lower().split() if len(part) > 5 and part in everything] == []
