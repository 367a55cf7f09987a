"""What agreed in the log agrees in the draft, and what is harmless stays readable."""

import re
from pathlib import Path

import pytest

from tracegold.project import parse_project
from tracegold_miner.drafts.leftovers import rare_words
from tracegold_miner.sanitise.safe_to_show import SafeToShow
from tracegold_miner.sanitise.sanitiser import Sanitiser
from tracegold_miner.sanitise.vouching import LogEvidence

LISTED = Sanitiser(parse_project("sanitise: {names: list}", Path("tracegold.yaml")))


def test_the_parts_of_a_name_map_alike_in_emails_logins_and_ids():
    record = {"email": "MARIA@post.org", "username": "mokafor", "user_id": "mariaokafor12"}
    name, record = cleaned = LISTED.clean(["Maria Okafor", record])
    given, family = name.lower().split()
    assert record["email"].startswith(f"{given}@")
    assert record["username"].endswith(family)
    assert re.fullmatch(rf"{given}-{family}\d+", record["user_id"])
    assert not list(LISTED.find_unreplaced(cleaned))


def test_addresses_share_a_domain_only_if_they_did_and_an_invented_one_stays_wrong():
    emails = LISTED.clean(["maria@firm.com", "david@Firm.com", "maria@firm.org", "maria@example.com", "m@firm.com"])
    first, colleague, elsewhere, invented, _ = (email.split("@")[1] for email in emails)
    assert first == colleague != elsewhere != invented == "example.com" != first
    assert len(set(emails)) == len(emails)


@pytest.mark.parametrize("value", ["Maria Okafor", "maria@post.org", "415-867-5309"])
@pytest.mark.parametrize("escape", [r"\n", r"\\n", r"\r\n", r"\t"])
def test_a_literal_escape_stays_and_hides_nothing(escape, value):
    alone, escaped = cleaned = LISTED.clean([value, f"thanks,{escape}{value}"])
    assert alone != value
    assert escaped == f"thanks,{escape}{alone}"
    assert not list(LISTED.find_unreplaced(cleaned))


def test_a_backslash_in_a_path_is_no_escape():
    assert "korvald" not in LISTED.clean(r"open C:\Users\tkorvald\notes")


@pytest.mark.parametrize("source", ["I am Jan Kowalczyk", "jan.kowalczyk@post.org", "/home/kowalczyk"])
@pytest.mark.parametrize("host", ["db1.kowalczyk.net", "devkowalczyk.net"])
def test_a_surname_that_goes_also_goes_from_a_host_name(source, host):
    assert "kowalczyk" not in str(LISTED.clean([source, f"ssh {host}"])).lower()


@pytest.mark.parametrize(
    "identity", ["shop-b-0", "gpt-4-12", "run-20260102-3", "thread_Ab3dK9xQ2mZp", "0af7651916cd43dd8448eb211c80319c"]
)
def test_a_harmless_conversation_id_is_shown(identity):
    assert SafeToShow(LISTED).conversation(identity) == identity


@pytest.mark.parametrize("identity", ["maria-3", "jsmith42", "chat-415-867-5309", "jo@post.org", "81.2.69.160", "a;b"])
def test_a_personal_conversation_id_is_hidden(identity):
    assert SafeToShow(LISTED).conversation(identity).startswith("hidden-")


def test_ordinary_words_are_not_rare_in_a_small_log():
    inputs = {"message": "Verifying whichever eligibility applies to zorblat at 2024-05-11T19:00:00"}
    assert rare_words(inputs, LogEvidence()) == ["zorblat"]
