"""The few things that tracegold asks git."""

from __future__ import annotations

import getpass
import os
import re
import subprocess
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from tracegold.errors import InputError
from tracegold.util import files

_SUBMODULE, _LINK = "160000", "120000"
_MOST_LINKS, _MOST_VERSIONS = 20, 50
_FETCH = "git does not have it. Fetch it, or clone with no --filter"
_LARGEST_HASHED = 8 << 20
_PLAIN_INDEX = (
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "core.fsmonitor=false",
    f"core.hooksPath={os.devnull}",
)


def _ask(folder: Path, *arguments: str, given: bytes = b"", env: Mapping[str, str] | None = None) -> bytes | None:
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, input=given, env=env, capture_output=True, check=False)
    except OSError:
        return None
    return done.stdout if done.returncode == 0 else None


def _line(folder: Path, *arguments: str) -> str | None:
    return (_ask(folder, *arguments) or b"").decode(errors="replace").strip() or None


def _listed(folder: Path, *arguments: str) -> list[str]:
    return [os.fsdecode(name) for name in (_ask(folder, *arguments) or b"").split(b"\0") if name]


def user_name(folder: Path) -> str:
    return _line(folder, "config", "user.name") or getpass.getuser()


def commit(folder: Path) -> str | None:
    return _line(folder, "rev-parse", "HEAD")


def python_blobs(folder: Path) -> dict[str, str]:
    """Return git's hash of each tracked Python file as it is on disk, so that committing a change alters nothing."""
    entries = (entry.split("\t", 1) for entry in _listed(folder, "ls-files", "-z", "--stage", "--", "*.py"))
    blobs = {name: fields.split()[1] for fields, name in entries}
    for name in _listed(folder, "ls-files", "-z", "--modified", "--", "*.py"):
        blobs[name] = _line(folder, "hash-object", "--", name) or "deleted"
    return blobs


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
    return _listed(folder, "ls-files", "-z", "--", pattern)


def resolve(folder: Path, ref: str) -> str:
    """Return the commit that `ref` names. Raises InputError if git does not know it."""
    found = _line(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    if found is None:
        raise InputError(
            f"git does not know the ref `{ref}`. Fetch it first; in Actions, check out with fetch-depth: 0."
        )
    return found


def merge_base(folder: Path, ref: str) -> str:
    """Return the commit at which the working tree's history left `ref`'s. A merge in progress counts as made."""
    merging = _line(folder, "rev-parse", "--verify", "--quiet", "MERGE_HEAD")
    found = _line(folder, "merge-base", resolve(folder, ref), "HEAD", *filter(None, [merging]))
    if found is None:
        raise InputError(
            f"git finds no commit that `{ref}` and HEAD share. Fetch their history; "
            "in Actions, check out with fetch-depth: 0."
        )
    return found


def line_dates(folder: Path, path: Path) -> dict[int, int]:
    """Return when each line of a file was last committed, in seconds since the epoch."""
    blame = _ask(folder, "blame", "--line-porcelain", "--", str(path.resolve())) or b""
    return dict(enumerate(map(int, re.findall(rb"^author-time (\d+)$", blame, re.MULTILINE)), 1))


class Snapshot:
    """The files of one commit. Links and submodules are followed, and a file that cannot be read is an error."""

    def __init__(self, top: Path, commit: str) -> None:
        self.top, self.commit = top, commit

    def _unreadable(self, name: str, why: str) -> InputError:
        return InputError(f"{name} cannot be read as it was at {self.commit[:8]}, so nothing can be compared: {why}.")

    def locate(self, path: Path, links: int = 0) -> tuple[Snapshot, str] | None:
        """Return the repository and the name under which a path's content is stored. None if it was not there."""
        path = Path(os.path.normpath(path))
        if not path.is_relative_to(self.top) or links > _MOST_LINKS:
            raise self._unreadable(path.name, "it is outside the repository. Move it in")
        parts = path.relative_to(self.top).parts
        for length in range(1, len(parts) + 1):
            name, rest = "/".join(parts[:length]), parts[length:]
            listed = _ask(self.top, "--literal-pathspecs", "ls-tree", "-z", self.commit, "--", name)
            if listed is None:
                raise self._unreadable(name, _FETCH)
            if not listed:
                return None
            mode, _, digest = listed.partition(b"\t")[0].decode().split()
            if mode == _LINK:
                target = os.fsdecode(self._content(name, "blob"))
                return self.locate((self.top / name).parent.joinpath(target, *rest), links + 1)
            if mode == _SUBMODULE:
                if not (self.top / name / ".git").exists():
                    raise self._unreadable(name, "it was a submodule, which is not checked out here")
                return Snapshot(self.top / name, digest).locate(path, links)
        return self, "/".join(parts)

    def _content(self, name: str, how: str) -> bytes:
        content = _ask(self.top, "cat-file", how, f"{self.commit}:{name}")
        if content is None:
            raise self._unreadable(name, _FETCH)
        return content

    def versions(self, path: Path) -> Iterator[tuple[Snapshot, bytes]]:
        """Yield a file's content at this commit, and then its earlier ones. Nothing if it was not there."""
        if (found := self.locate(path)) is None:
            return
        at, name = found
        yield at, at._content(name, "--filters")
        options = ("--literal-pathspecs", "rev-list", "--first-parent", f"--max-count={_MOST_VERSIONS}")
        commits = (_line(at.top, *options, at.commit, "--", name) or "").split()
        for earlier in (Snapshot(at.top, commit) for commit in commits[1:]):
            if found := earlier.locate(at.top / name):
                yield found[0], found[0]._content(found[1], "--filters")
        if len(commits) in (0, _MOST_VERSIONS) or _line(at.top, "rev-parse", "--is-shallow-repository") == "true":
            raise at._unreadable(name, "it was not valid then, and no valid version is in reach. Fetch more history")

    def named(self, names: Collection[str]) -> list[Path]:
        """Return the files that have one of these names, in any folder."""
        if _ask(self.top, "ls-tree", "-rd", self.commit) is None:
            raise self._unreadable("The list of files", _FETCH)
        return [self.top / path for path in contents(self.top, self.commit) if path.rpartition("/")[2] in names]


def file_at(folder: Path, revision: str, path: Path) -> bytes | None:
    """Return a file as it was at a commit, or as staged if `revision` is empty. None if it was not there."""
    return _ask(folder, "show", f"{revision}:./{Path(os.path.relpath(path, folder)).as_posix()}")


def is_ignored(folder: Path, path: Path) -> bool:
    return _ask(folder, "check-ignore", "--quiet", "--", str(path)) is not None


def ignore(path: Path, project: Path) -> None:
    """Make sure that `git add -A` passes over a file that is about to be written. Raises InputError if it cannot.

    The rule goes in the clone's own `info/exclude`, which changes no file of the user's. It goes in a `.gitignore`
    beside the file only where that is overruled, or where the `project` folder is not a repository yet.
    """
    target = Path(os.path.realpath(path))
    top = top_level(next(folder for folder in target.parents if folder.is_dir()))
    if top is None and not target.is_relative_to(project.resolve()):
        return
    if top and tracked(top, f":(literal){target}"):
        advice = "Run `git rm --cached` on it, or choose another name."
        raise InputError(f"git tracks this file, and it would hold unreviewed text. {advice}", files.shown(path))
    if "\n" in str(target):
        raise InputError("git cannot ignore a name with a line break. Choose another.", files.shown(path))
    places = [(top / str(_line(top, "rev-parse", "--git-path", "info/exclude")), top)] if top else []
    for rules, folder in (*places, (target.with_name(".gitignore"), target.parent)):
        if top and is_ignored(top, target):
            return
        rule = os.fsencode("/" + re.sub(r"[\\*?[ ]", r"\\\g<0>", target.relative_to(folder).as_posix()))
        held = files.read_bytes(rules) if rules.exists() else b""
        if top or rule not in held.splitlines():
            files.write(rules, held + b"\n" * (held[-1:] not in b"\n") + rule + b"\n")


def _entries(top: Path, revision: str | None) -> Iterator[tuple[str, str, bool]]:
    """Yield each path of a commit, or else of the index, with its object's id and whether it is a submodule."""
    for line in _listed(top, *(("ls-tree", "-rz", revision) if revision else ("ls-files", "-sz"))):
        fields, _, name = line.partition("\t")
        yield name, fields.split()[2 if revision else 1], fields.startswith(_SUBMODULE)


def contents(top: Path, revision: str | None = None) -> dict[str, str]:
    """Return a digest of each file at a commit, or else of each file in the working tree that is not ignored.

    Nothing is written. A large file that is not committed goes by its size and time.
    """
    found: dict[str, str] = {}
    for name, digest, is_submodule in _entries(top, revision):
        if not is_submodule:
            found[name] = digest
        elif (top / name / ".git").exists():
            found |= {f"{name}/{path}": each for path, each in contents(top / name, revision and digest).items()}
    small = []
    for name in [] if revision else _listed(top, "ls-files", "-moz", "--exclude-standard"):
        found.pop(name, None)
        if (top / name).is_file():
            status = (top / name).stat()
            found[name] = f"{status.st_size}/{status.st_mtime_ns}"
            small += [name] if status.st_size <= _LARGEST_HASHED and name.isprintable() else []
    digests = _ask(top, "hash-object", "--stdin-paths", given=os.fsencode("\n".join(small))) if small else None
    return found | dict(zip(small, (digests or b"").decode().split(), strict=False))


@contextmanager
def copy_of(top: Path, revision: str, within: Path | None = None) -> Iterator[Path]:
    """Yield a temporary folder with a commit's files, and those of its submodules that are checked out.

    It uses an index of its own, so the repository is only read. `git archive` would leave out `export-ignore` files.
    """
    with tempfile.TemporaryDirectory(prefix="tracegold-", dir=within) as folder:
        scratch = Path(folder).resolve()
        _check_out(top, revision, scratch / "files" / top.name, scratch / "index")
        yield scratch / "files" / top.name


def _check_out(top: Path, revision: str, target: Path, index: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    options = [*(part for each in _PLAIN_INDEX for part in ("-c", each)), f"--work-tree={target}"]
    for step in (("read-tree", "--no-recurse-submodules", revision), ("checkout-index", "--all")):
        if _ask(top, *options, *step, env=os.environ | {"GIT_INDEX_FILE": str(index)}) is None:
            raise InputError(
                f"git could not copy the files of {revision[:8]} in {top.name}. Fetch it, and check for disk space."
            )
    index.unlink()
    for name, digest, is_submodule in _entries(top, revision):
        if is_submodule and (top / name / ".git").exists():
            _check_out(top / name, digest, target / name, index)
