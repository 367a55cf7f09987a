"""Moving drafts between machines, encrypted with age. The machine that packs them holds no key that opens them."""

from __future__ import annotations

import io
import json
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyrage

from tracegold.errors import InputError
from tracegold.project import Project
from tracegold.util import files
from tracegold.util.values import digest
from tracegold_miner.drafts.agent_cases import BY_PERSON
from tracegold_miner.drafts.draft import ID_PATTERN, Draft
from tracegold_miner.drafts.store import Drafts, decisions_of, parse_draft

FORMAT = 1
# An age file's start: its version, the lines for its recipients, a checksum, and the 16 bytes that begin the content.
_WHOLE_HEADER = re.compile(rb"age-encryption\.org/v1\n(?:[ -~]*\n)+?--- [A-Za-z0-9+/]{43}\n.{16}", re.DOTALL)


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
    """Encrypt every pending draft to the config's recipients. Returns how many, and the damaged ones left out."""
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
    files.write(target, pyrage.encrypt(json.dumps({"format": FORMAT, "files": contents}).encode(), recipients))
    return len(contents), damaged


def _open(path: Path, identities: Sequence[Any]) -> dict[str, str]:
    where, sealed, opened = files.shown(path), files.read_bytes(path), io.BytesIO()
    try:
        # Read as a stream, a header that no key opens raises DecryptError, and damage after it raises OSError.
        pyrage.decrypt_io(io.BytesIO(sealed), opened, identities)
        content = json.loads(opened.getvalue())
        if content["format"] > FORMAT:
            raise InputError("this pack is in a newer format. Upgrade tracegold.", where)
        texts = {name: text.encode() for name, text in content["files"].items()}
    except (pyrage.DecryptError, OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        if isinstance(error, pyrage.DecryptError) and _WHOLE_HEADER.match(sealed):
            raise InputError("it was not packed for your key. Add your key to `drafts.recipients`.", where) from None
        raise InputError("the pack is damaged, and nothing was unpacked. Download it again.", where) from None
    for name, text in texts.items():
        if not re.fullmatch(rf"{ID_PATTERN}\.yaml", name):
            raise InputError(f"{where}: it names a file that is not a draft in drafts/, so nothing was unpacked.")
        if f"{parse_draft(text, f'{where}, {name}').id}.yaml" != name:
            raise InputError(f"{where}: {name} holds another draft's id, so nothing was unpacked.")
    return {name.removesuffix(".yaml"): text.decode() for name, text in texts.items()}


def _origin(draft: Draft) -> str | None:
    """Return what two drafts of one fault in one row share, even if different sanitisers made them."""
    group, row = draft.group, draft.reference
    return (
        digest(draft.suite, group.kind, group.category, row.model_dump()) if row and group.signal != BY_PERSON else None
    )


def unpack(project: Project, packs: Sequence[Path], identity: Path) -> Counter[str]:
    """Merge packs into `drafts/`, once all are known to be sound. Counts the `added`, `decided` and `kept`."""
    identities = _identities(identity)
    incoming = {draft_id: text for path in packs for draft_id, text in _open(path, identities).items()}
    store, counts = Drafts(project), Counter[str]()
    with store.locked():
        decisions = decisions_of(project).all()
        decided, muted = {each.draft for each in decisions}, {each.group for each in decisions if each.whole_group}
        named, pending = {each.row for each in decisions if each.row}, set(map(_origin, store.pending()[0])) - {None}
        for draft_id, text in incoming.items():
            draft = parse_draft(text.encode(), draft_id)
            # A person may well draft a step whose mined draft was rejected.
            is_row_decided = draft.row_name in named and draft.group.signal != BY_PERSON
            if draft_id in decided or is_row_decided or draft.group.key in muted:
                counts["decided"] += 1
            elif store.path(draft_id).exists() or _origin(draft) in pending:
                counts["kept"] += 1
            else:
                files.write(store.path(draft_id), text)
                counts["added"] += 1
    return counts
