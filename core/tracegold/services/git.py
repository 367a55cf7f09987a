"""The few things that tracegold asks git."""

from __future__ import annotations

import getpass
import os
import subprocess
from pathlib import Path

from tracegold.errors import InputError


def _ask(folder: Path, *arguments: str) -> bytes | None:
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=False)
    except OSError:
        return None
    return done.stdout if done.returncode == 0 else None


def _line(folder: Path, *arguments: str) -> str | None:
    return (_ask(folder, *arguments) or b"").decode(errors="replace").strip() or None


def user_name(folder: Path) -> str:
    return _line(folder, "config", "user.name") or getpass.getuser()


def commit(folder: Path) -> str | None:
    return _line(folder, "rev-parse", "HEAD")


def top_level(folder: Path) -> Path | None:
    found = _line(folder, "rev-parse", "--show-toplevel")
    return Path(found) if found else None


def remote(folder: Path) -> str | None:
    return _line(folder, "remote", "get-url", "origin")


def hooks_folder(folder: Path) -> Path:
    found = _line(folder, "rev-parse", "--git-path", "hooks")
    if found is None:
        raise InputError("This is not a git repository, so it can have no hook. Run `git init` first.")
    return folder / found


def tracked(folder: Path, pattern: str) -> list[str]:
    """Return the files under `pattern` that are committed or staged."""
    return [os.fsdecode(name) for name in (_ask(folder, "ls-files", "-z", "--", pattern) or b"").split(b"\0") if name]


def resolve(folder: Path, ref: str) -> str:
    """Return the commit that `ref` names. Raises InputError if git does not know it."""
    found = _line(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    if found is None:
        raise InputError(
            f"git does not know the ref `{ref}`. Fetch it first; in Actions, check out with fetch-depth: 0."
        )
    return found


def file_at(folder: Path, revision: str, path: Path) -> bytes | None:
    """Return a file as it was at a commit, or as staged if `revision` is empty. None if it was not there."""
    return _ask(folder, "show", f"{revision}:./{Path(os.path.relpath(path, folder)).as_posix()}")
