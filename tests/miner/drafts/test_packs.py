import json

import pyrage
import pytest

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
    assert ws.json("drafts", "unpack", "pack") == {"added": 3, "decided": 0, "kept": 0}
    assert ws.json("drafts") == packed[0].json("drafts")
    first, second, third = (draft["id"] for draft in ws.json("drafts"))
    ws.run("reject", first, "--reason", "not a real fault")
    ws.write(f"drafts/{second}.yaml", edited := ws.read(f"drafts/{second}.yaml") + "# mine\n")
    (ws.root / f"drafts/{third}.yaml").unlink()
    assert ws.json("drafts", "unpack", "pack", "pack") == {"added": 1, "decided": 1, "kept": 1}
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
