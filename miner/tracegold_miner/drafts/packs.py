"""Moving drafts and their report between machines, encrypted with age. The packer holds no key that opens them."""

from __future__ import annotations

import io
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyrage
from pydantic import BaseModel

from tracegold.errors import InputError
from tracegold.project import Project
from tracegold.render.sections import Section
from tracegold.util import files
from tracegold.util.values import digest
from tracegold_miner.drafts.agent_cases import BY_PERSON
from tracegold_miner.drafts.draft import ID_PATTERN, Draft
from tracegold_miner.drafts.queue import Quota
from tracegold_miner.drafts.store import Decision, Drafts, decisions_of, parse_draft
from tracegold_miner.sanitise.sanitiser import fingerprint

FORMAT = 2
# An age file's start: its version, the lines for its recipients, a checksum, and the 16 bytes that begin the content.
_WHOLE_HEADER = re.compile(rb"age-encryption\.org/v1\n(?:[ -~]*\n)+?--- [A-Za-z0-9+/]{43}\n.{16}", re.DOTALL)


class Report(BaseModel):
    """What `mine` found, as it prints it and as its page. Its text is sanitised, and not reviewed."""

    last_day: str
    sections: list[Section]
    page: str
    quotas: dict[str, Quota] = {}
    """By each cause's key."""


def report_file(project: Project) -> Path:
    return project.drafts_folder / "report.json"


def page_file(project: Project) -> Path:
    return project.drafts_folder / "report.html"


def keep_for_pack(project: Project, report: Report) -> None:
    with Drafts(project).locked():
        files.write(report_file(project), report.model_dump_json())


def default_identity() -> Path:
    home = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return Path(os.environ.get("TRACEGOLD_IDENTITY") or home / "tracegold" / "identity.txt")


def keygen(path: Path) -> tuple[str, bool]:
    """Return the public key of the identity at `path`, and whether it was just made. None is ever overwritten."""
    identity = pyrage.x25519.Identity.generate()
    is_new = files.create(path, f"# public key: {identity.to_public()}\n{identity}\n", 0o600)
    return str(_identities(path)[0].to_public()), is_new


def _identities(path: Path) -> list[Any]:
    if not path.exists() or (path.is_file() and not files.has_content(path)):
        raise InputError(f"{path}: there is no key here. Pass --identity, or run `tracegold drafts keygen`.")
    try:
        keys = re.findall(r"^AGE-SECRET-KEY-\w+", files.read_text(path), re.MULTILINE)
        return [pyrage.x25519.Identity.from_str(key) for key in keys or [""]]
    except pyrage.IdentityError:
        raise InputError(
            f"{path}: this is not an age key. Name the file that `tracegold drafts keygen` made."
        ) from None


def pack(project: Project, target: Path) -> tuple[int, list[str]]:
    """Encrypt the pending drafts and the latest report. Returns how many drafts, and what had to be left out."""
    project.use("drafts")
    recipients = []
    for index, key in enumerate(project.config.drafts.recipients):
        try:
            recipients.append(pyrage.x25519.Recipient.from_str(key))
        except pyrage.RecipientError:
            raise project.error(
                ("drafts", "recipients", index), "this is not an age public key, which starts with age1."
            ) from None
    if not recipients:
        raise project.error(
            ("drafts", "recipients"), "nobody could open a pack. Add the key that `tracegold drafts keygen` prints."
        )
    if target.is_file() and target.stat().st_size and not files.read_bytes(target).startswith(b"age-encryption.org/"):
        raise InputError(f"{files.shown(target)}: this file exists, and is not a pack. Name another.")
    store = Drafts(project)
    with store.locked():
        drafts, damaged = store.pending()
        contents = {store.path(draft.id).name: files.read_text(store.path(draft.id)) for draft in drafts}
        report = files.read_text(report_file(project)) if report_file(project).exists() else None
    content = {"format": FORMAT, "files": contents, "report": report}
    files.write(target, pyrage.encrypt(json.dumps(content).encode(), recipients))
    return len(contents), damaged


def _open(path: Path, identities: Sequence[Any]) -> tuple[list[tuple[Draft, str]], Report | None]:
    """Return a pack's drafts, each with the text of its file, and its report."""
    where, sealed, opened = files.shown(path), files.read_bytes(path), io.BytesIO()
    try:
        # Read as a stream, a header that no key opens raises DecryptError, and damage after it raises OSError.
        pyrage.decrypt_io(io.BytesIO(sealed), opened, identities)
        content = json.loads(opened.getvalue())
        if content["format"] > FORMAT:
            raise InputError("this pack is in a newer format. Upgrade tracegold.", where)
        texts = {name: text.encode() for name, text in content["files"].items()}
        report = Report.model_validate_json(content["report"]) if content.get("report") else None
    except (pyrage.DecryptError, OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        if isinstance(error, pyrage.DecryptError) and _WHOLE_HEADER.match(sealed):
            raise InputError("it was not packed for your key. Add your key to `drafts.recipients`.", where) from None
        raise InputError("the pack is damaged, and nothing was unpacked. Download it again.", where) from None
    drafts = []
    for name, text in texts.items():
        if not re.fullmatch(rf"{ID_PATTERN}\.yaml", name):
            raise InputError(f"{where}: it names a file that is not a draft in drafts/, so nothing was unpacked.")
        draft = parse_draft(text, f"{where}, {name}")
        if f"{draft.id}.yaml" != name:
            raise InputError(f"{where}: {name} holds another draft's id, so nothing was unpacked.")
        drafts.append((draft, text.decode()))
    return drafts, report


def _is_decided(draft: Draft, decisions: Sequence[Decision]) -> bool:
    row = None if draft.group.signal == BY_PERSON else draft.row_name  # a person may draft a row that was rejected
    return any(
        each.draft == draft.id or (row and each.row == row) or (each.whole_group and each.group == draft.group.key)
        for each in decisions
    )


def _marks(draft: Draft) -> set[str]:
    """Return what makes another draft needless: its whole test, or its fault and row, whichever sanitiser made it."""
    group, row = draft.group, None if draft.group.signal == BY_PERSON else draft.reference
    origin = [digest(draft.suite, group.kind, group.category, row.model_dump())] if row else []
    return {*origin, digest(draft.suite, fingerprint(draft.case.inputs), draft.case.expected_output)}


def _has_room(
    quotas: Mapping[str, Quota], draft: Draft, pending: Sequence[Draft], decisions: Sequence[Decision]
) -> bool:
    """Return whether a draft's cause is under the quota that `mine` gave it, counting what is already here."""
    group = draft.group
    waiting = sum((each.group.key, each.group.round) == (group.key, group.round) for each in pending)
    verdicts = {each.draft: each.verdict for each in decisions if (each.group, each.round) == (group.key, group.round)}
    rejected = sum(verdict != "accepted" for verdict in verdicts.values())
    return quotas.get(group.key, Quota()).room(waiting + len(verdicts), rejected) > 0


def unpack(project: Project, paths: Sequence[Path], identity: Path, most: int) -> tuple[dict[str, int], Report | None]:
    """Merge packs into `drafts/`, once all are known to be sound, until `most` drafts are pending.

    Returns how many drafts met each fate, and the newest report, whose page it writes.
    """
    identities = _identities(identity)
    packs = [_open(path, identities) for path in paths]
    incoming = {draft.id: (draft, text) for drafts, _ in packs for draft, text in drafts}
    reports = [report for _, report in reversed(packs) if report]
    newest = max(reports, key=lambda report: report.last_day, default=None)
    quotas = {key: quota for report in reports for key, quota in report.quotas.items()}
    store, counts = Drafts(project), dict.fromkeys(("added", "decided", "kept", "withheld"), 0)
    with store.locked():
        decisions, (pending, _) = decisions_of(project).all(), store.pending()
        held = {mark for draft in pending for mark in _marks(draft)}
        for draft, text in incoming.values():
            is_mined = draft.group.signal != BY_PERSON
            if _is_decided(draft, decisions):
                counts["decided"] += 1
            elif store.path(draft.id).exists() or (is_mined and held & _marks(draft)):
                counts["kept"] += 1
            elif is_mined and (len(pending) >= most or not _has_room(quotas, draft, pending, decisions)):
                counts["withheld"] += 1
            else:
                files.write(store.path(draft.id), text)
                pending.append(draft)
                held |= _marks(draft)
                counts["added"] += 1
        if newest:
            files.write(page_file(project), newest.page)
    return counts, newest
