import json

import pyrage
import pytest

from support import shop
from support.workspace import Workspace

ROWS = [("When is the next train?", "transport_x"), ("Remind me in April", "calendar_x")]


@pytest.fixture
def packed(ws, tmp_path):
    """A reviewer's clone, and a pack from a nightly job that holds no key."""
    ws.routed().env["TRACEGOLD_IDENTITY"] = str(tmp_path / "identity")
    recipient = ws.json("drafts", "keygen")["recipient"]
    assert ws.json("drafts", "keygen")["recipient"] == recipient
    assert (tmp_path / "identity").stat().st_mode & 0o077 == 0
    job = (
        Workspace(tmp_path / "job")
        .routed([*ROWS, ("How sunny is the coast?", "weather_x")])
        .configure(drafts={"recipients": [recipient]})
    )
    job.run("mine")
    job.run("drafts", "pack", ws.root / "pack")
    return job, recipient


def test_unpacking_merges_skips_decided_and_keeps_local_edits(ws, packed):
    assert b"train" not in ws.files()["pack"]
    assert ws.json("drafts", "unpack", "pack") == {"added": 3, "decided": 0, "kept": 0, "withheld": 0}
    assert ws.json("drafts") == packed[0].json("drafts")
    first, second, third = (draft["id"] for draft in ws.json("drafts"))
    ws.run("reject", first, "--reason", "not a real fault")
    ws.write(f"drafts/{second}.yaml", edited := ws.read(f"drafts/{second}.yaml") + "# mine\n")
    (ws.root / f"drafts/{third}.yaml").unlink()
    assert ws.json("drafts", "unpack", "pack", "pack") == {"added": 1, "decided": 1, "kept": 1, "withheld": 0}
    assert ws.read(f"drafts/{second}.yaml") == edited


def test_a_damaged_foreign_or_escaping_pack_unpacks_nothing(ws, packed):
    def sealed(files, recipient):
        return pyrage.encrypt(json.dumps({"format": 1, "files": files}).encode(), [recipient])

    ours = pyrage.x25519.Recipient.from_str(packed[1])
    bad = {
        "damaged": ws.files()["pack"][:-5],
        "not packed for your key": sealed({}, pyrage.x25519.Identity.generate().to_public()),
        "not a draft in drafts/": sealed({"../escaped.yaml": "x"}, ours),
    }
    for said, content in bad.items():
        ws.write("bad", content)
        assert said in ws.error("drafts", "unpack", "pack", "bad")
    assert ws.json("drafts") == []
    assert "escaped.yaml" not in ws.files()
    assert "drafts keygen" in ws.error("drafts", "pack", "out")


@pytest.mark.parametrize("kept", [0, 50, -5])
def test_a_pack_cut_short_anywhere_is_not_blamed_on_the_key(ws, packed, kept):
    ws.write("bad", ws.files()["pack"][:kept])
    assert "is damaged" in ws.error("drafts", "unpack", "bad")


def test_a_pack_replaces_only_a_pack(packed):
    nightly = packed[0]
    before = nightly.read("router.py")
    assert "not a pack" in nightly.error("drafts", "pack", "router.py")
    assert nightly.read("router.py") == before


PLACES = ["coast", "airport", "market", "harbour", "museum", "stadium"]
ASKED = ["When is the next train to the {}?", "Book a sleeper train for the {}", "Cancel my {} train ticket"]
ASKED += ["Which platform has the {} train?", "Is the last train late at the {}?", "Find a cheap {} train fare"]


@pytest.fixture
def nights(ws, tmp_path):
    """Two packs, each from a fresh clone that read other rows with the same fault."""
    ws.routed().env["TRACEGOLD_IDENTITY"] = str(tmp_path / "identity")
    recipient = ws.json("drafts", "keygen")["recipient"]
    rows = [(text.format(place), "transport_x") for text, place in zip(ASKED, PLACES, strict=True)]
    for night, own in enumerate((rows[:3], [*rows[3:], ("Tick off the chore", "todo_complete")])):
        day = {"created_at": f"2031-03-0{night + 1}T12:00:00"}
        job = Workspace(tmp_path / f"job{night}").routed([{"user_message": a, "tools_used": b, **day} for a, b in own])
        job.configure(drafts={"recipients": [recipient]}).env["GITHUB_STEP_SUMMARY"] = str(ws.root / "summary")
        assert "todo_complete" not in job.run("mine", "--counts-only", "--html", ws.root / "public.html").out
        job.run("drafts", "pack", ws.root / f"night{night}")
    return ws


def test_the_newest_report_is_in_the_pack_and_only_counts_are_outside_it(nights):
    said = nights.run("drafts", "unpack", "night1", "night0").out
    for shown in (said, nights.read("drafts/report.html")):
        assert "todo_complete" in shown
        assert "rain" in shown
    assert "report" not in nights.git("status", "--short", "-uall")
    summary = nights.read("summary")
    for line in ("1 cause that nobody has reviewed", "1 tool that no category claims", "3 drafts is waiting"):
        assert line in summary
    for word in ("todo_complete", "transport", "train"):
        assert word not in summary + nights.read("public.html").partition("<body")[2]


def test_quotas_hold_across_packs_and_decisions(nights):
    assert nights.json("drafts", "unpack", "night0", "--max-drafts", 2)["withheld"] == 1
    nights.run("promote", nights.json("drafts")[0]["id"])
    assert nights.json("drafts", "unpack", "night1") == {"added": 1, "decided": 0, "kept": 0, "withheld": 2}


def test_a_window_with_too_few_rows_is_widened(ws):
    days = [f"2031-03-{day:02}T12:00:00" for day in range(1, 11)]
    ws.routed([{"user_message": "Call a taxi", "tools_used": "transport_x", "created_at": day} for day in days])
    read = [ws.json("mine", "--since", "2031-03-08", "--min-rows", least)["read"] for least in (2, 5, 50)]
    assert read == [3, 5, 10]
    assert ws.json("mine", "--since", "2032-01-01", "--min-rows", 4)["read"] == 4


def test_a_pack_has_the_page_of_a_mine_that_ran_before_there_was_a_key(ws, tmp_path):
    ws.routed(ROWS).run("mine", "--counts-only")
    ws.env["TRACEGOLD_IDENTITY"] = str(tmp_path / "identity")
    ws.configure(drafts={"recipients": [ws.json("drafts", "keygen")["recipient"]]})
    assert not ws.run("drafts", "pack", "pack").err
    assert "rain" in ws.run("drafts", "unpack", "pack").out
    assert "rain" in ws.read("drafts/report.html")
    assert "next train" not in ws.read("drafts/report.json")


@pytest.mark.parametrize("fates", [["promote", "withheld"], ["reject", "added"]])
def test_a_signs_next_draft_is_unpacked_only_after_a_rejection(ws, tmp_path, fates):
    ws.env["TRACEGOLD_IDENTITY"] = str(tmp_path / "identity")
    keys = {"recipients": [ws.json("drafts", "keygen")["recipient"]]}
    shop.project(ws, [], {"kind": "conversation"})
    for night in (1, 2):
        job = shop.project(Workspace(tmp_path / f"job{night}"), shop.faulty(night, "lies"), {"kind": "conversation"})
        job.write("log.jsonl", job.read("log.jsonl").replace("Please stop it", f"Stop it {'now ' * night}"))
        job.configure(drafts=keys).run("mine")
        job.run("drafts", "pack", ws.root / f"night{night}")
    ws.run("drafts", "unpack", "night1")
    (draft,) = ws.json("drafts")
    ws.run(fates[0], draft["id"], "--reason", "so be it")
    assert ws.json("drafts", "unpack", "night2")[fates[1]] == 1
