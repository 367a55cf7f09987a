import pytest
import yaml

from support.reviewing import drive, own_modules, reviewer  # noqa: F401
from tracegold.errors import InputError
from tracegold_miner.review.allow_list import with_allowed


@pytest.mark.parametrize(
    "settings",
    [
        "",
        "sanitise:\n",
        "sanitise: {}\n",
        "sanitise: {names: list}  # quick\n",
        "sanitise:\n  # quick\n  names: list\n",
        "sanitise:\n  allow: []  # none yet\n",
        "sanitise:\n  allow: Olly  # ours\n",
        "sanitise:\n  allow: [Olly]  # ours\n",
        "sanitise:\n  allow:\n    - Olly  # ours\n",
        "sanitise:\n  allow:\n  - Olly  # ours\n",
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_word_is_added_and_the_comments_stay(settings, newline):
    text = f"# café\nversion: 1\n{settings}suites: {{}}  # last\n".replace("\n", newline)
    changed = with_allowed(text, "tracegold.yaml", "Zorblat")
    assert yaml.safe_load(changed)["sanitise"]["allow"] == ["Zorblat", *(["Olly"] if "Olly" in text else [])]
    assert changed.count("#") == text.count("#")


def test_a_list_that_is_shared_with_another_setting_is_left_alone():
    with pytest.raises(InputError, match="Add the word"):
        with_allowed("sanitise:\n  deny: &both [a]\n  allow: *both\n", "tracegold.yaml", "Zorblat")


@pytest.fixture
def mined(ws):
    ws.routed([("Book a train to the Olga Petrov museum", "transport_x")]).run("mine")
    return ws


PUT_BACK = ["p", lambda text: "Petrov (now" in text, "2", lambda text: "Put back Petrov" in text]


def test_a_word_that_is_put_back_is_allowed_and_the_others_stay_replaced(mined):
    drive(reviewer(mined), *PUT_BACK, "a", lambda _: mined.cases())
    message = mined.cases()[0]["inputs"]["message"]
    assert message.endswith(" Petrov museum")
    assert "Olga" not in message
    assert yaml.safe_load(mined.read("tracegold.yaml"))["sanitise"]["allow"] == ["Petrov"]
    mined.run("check")


def test_undo_takes_the_word_out_of_the_draft_and_the_config(mined):
    drive(reviewer(mined), *PUT_BACK, "u", lambda text: "Undone" in text)
    assert not [name for name, content in mined.files().items() if b"Petrov" in content and name != "log.db"]


def test_it_says_so_when_the_source_is_gone(mined):
    app = reviewer(mined)
    (app.session.project.root / "log.db").unlink()
    assert "not at hand" in drive(app, "p", lambda text: "not at hand" in text)
