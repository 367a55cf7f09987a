"""The demo: the example project, and the real commands run in it one after another."""

from __future__ import annotations

import difflib
import itertools
import json
import os
import shutil
import subprocess
import sys
from functools import reduce
from pathlib import Path
from typing import Any

from tracegold.errors import InputError, ServiceError, TracegoldError
from tracegold.util import files
from tracegold_cli import output
from tracegold_miner.routing import fixes
from tracegold_miner.sanitise import name_model
from tracegold_miner.text.embeddings import SENTENCE_MODEL

_AS_PATTERN = {"word_start": 'r"\\b{}"', "whole_word": 'r"\\b{}\\b"'}
_ROUTER, _SUITE = "example/router.py", "routing-mined"


def _bundled() -> Path:
    """The wheel carries the example. In a checkout it is at the top."""
    inside = Path(__file__).parent / "bundled"
    return inside if (inside / "example").is_dir() else Path(__file__).parents[2]


def _write_project(folder: Path | None) -> Path:
    names = (Path("tracegold-demo" if n == 1 else f"tracegold-demo-{n}") for n in itertools.count(1))
    folder = folder or next(name for name in names if not name.exists())
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder. Name a new one.")
    try:
        for name in ("example", "datasets"):
            shutil.copytree(_bundled() / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", "*.db"))
    except OSError as error:
        raise InputError(f"{folder}: cannot write there ({error.strerror}).") from None
    config = files.read_text(_bundled() / "tracegold.yaml")
    try:
        name_model.fetch()
    except ServiceError:
        output.warn(
            ["The name model could not be downloaded, so this demo uses `names: list`, which misses more names."]
        )
        config = config.replace("names: model", "names: list")
    else:
        try:
            SENTENCE_MODEL.fetch()
        except ServiceError:
            output.warn(["The sentence model could not be downloaded, so this demo uses `meaning: words`."])
            config = config.replace("\nsources:", "\nmeaning: words\n\nsources:", 1)
    files.write(folder / "tracegold.yaml", config)
    return folder


def _with_fix(source: str, group: dict[str, Any]) -> str:
    """Return the router's source with a group's proposed fix carried out."""
    word = group["fix"]["word"]
    return source.replace(f'"{word}"', _AS_PATTERN[group["fix"]["action"]].format(word))


def _is_fixed(draft: dict[str, Any]) -> bool:
    """Whether the proposed fix stops this draft's trigger. A word's start still matches "rain" in "Rainer"."""
    fix = draft["group"]["fix"]
    is_narrowed = bool(fix) and fix["action"] in _AS_PATTERN
    return is_narrowed and not fixes.matches(draft["case"]["inputs"]["message"], fix["action"], fix["word"])


class _Example:
    """Runs commands in the example project, and shows the ones that a user would type."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._environment = {
            name: value
            for name, value in os.environ.items()
            if name != "ASSISTANT_DATABASE_URL" and not name.startswith(("GITHUB_", "GIT_"))
        }

    def run(self, *command: str, expect: int = 0, capture: bool = False) -> str:
        stdout = subprocess.PIPE if capture else None
        done = subprocess.run(command, cwd=self.folder, env=self._environment, stdout=stdout, check=False)
        if done.returncode != expect:
            raise TracegoldError(f"The demo stopped: a step exited {done.returncode}, and should have exited {expect}.")
        return (done.stdout or b"").decode()

    def tracegold(self, *arguments: str, expect: int = 0) -> None:
        output.say(f"$ tracegold {' '.join(arguments)}\n")
        self.run(sys.executable, "-m", "tracegold_cli", *arguments, expect=expect)

    def drafts(self) -> list[dict[str, Any]]:
        return list(json.loads(self.run(sys.executable, "-m", "tracegold_cli", "drafts", "--json", capture=True)))

    def commit(self) -> None:
        """Make the folder a repository with one commit, whatever the user's own git settings are."""
        files.write(self.folder / ".gitignore", "__pycache__/\n*.db\n")
        settings = ("user.name=demo", "user.email=demo@example.com", "commit.gpgsign=false", "core.hooksPath=none")
        options = [part for each in settings for part in ("-c", each)]
        for step in (("init", "-q", "-b", "main"), ("add", "."), ("commit", "-qm", "Add the first mined cases")):
            self.run("git", *options, *step)

    def edit(self, name: str, text: str) -> None:
        """Replace a file, and show the lines that changed."""
        before = files.read_text(self.folder / name).splitlines()
        changed = list(difflib.unified_diff(before, text.splitlines(), n=0))[2:]
        output.say("\n".join([name, *(line for line in changed if not line.startswith("@@"))]) + "\n")
        files.write(self.folder / name, text)

    def replace(self, name: str, old: str, new: str) -> None:
        self.edit(name, files.read_text(self.folder / name).replace(old, new))


def _fix_the_router(example: _Example) -> None:
    chosen = [each for each in example.drafts() if each["reproduces"] and _is_fixed(each)][:3]
    example.tracegold("promote", *(each["id"] for each in chosen), "--guards", "--reviewer", "demo")
    example.commit()
    groups = list({each["group"]["key"]: each["group"] for each in chosen}.values())
    faulty = files.read_text(example.folder / _ROUTER)
    output.heading("3. A careless fix deletes the keywords. A replay of the log shows what that breaks.")
    example.edit(_ROUTER, reduce(lambda text, group: text.replace(f'"{group["trigger"]}", ', ""), groups, faulty))
    example.tracegold("impact", "--base", "HEAD", "--max-broken", "0", expect=1)
    output.heading("4. A pull request has no log, but it has the guards. The gate fails, and exits 1.")
    example.tracegold("run", _SUITE, expect=1)
    output.heading("5. The fix that step 1 proposed breaks nothing. Lock the cases that now pass.")
    example.edit(_ROUTER, reduce(_with_fix, groups, faulty))
    example.tracegold("impact", "--base", "HEAD", "--max-broken", "0")
    output.say("")
    example.tracegold("lock", _SUITE)
    output.say("")
    example.tracegold("run", _SUITE)


def _fix_the_agent(example: _Example) -> None:
    output.heading(
        "6. A broken policy shows no error. `audit` has a model read the newest conversations against the prompt. "
        "Here the reader is scripted, so no model is asked."
    )
    example.replace("tracegold.yaml", "# - {kind: audit", "- {kind: audit")
    example.tracegold("mine", "--limit", "8")
    output.heading("7. Its draft needs no judge, and fails today. Promote it, fix the agent, and lock the case.")
    draft = next(each["id"] for each in example.drafts() if each["group"]["signal"] == "audit")
    example.tracegold("run", "--draft", draft, expect=1)
    output.say("")
    example.tracegold("promote", draft, "--reviewer", "demo")
    output.say("\nWith a real model, the fix goes in that sentence of the prompt. This one is made of rules.")
    example.replace("example/rule_model.py", "int(degrees) > 52", "int(degrees) > 25")
    example.tracegold("lock", "conversations")


def walk(folder: Path | None) -> None:
    if not shutil.which("git"):
        raise InputError("The demo needs git, to compare two versions of a router. Install it first.")
    example = _Example(_write_project(folder))
    output.heading("1. An assistant has a keyword router, and a log of what its users asked. Mine it.")
    example.run(sys.executable, "-m", "example.seed")
    example.tracegold("mine", "--max-drafts", "24")
    output.heading(
        "2. Each cause has a sanitised draft; a router's is checked to fail still. A person promotes the good ones."
    )
    example.tracegold("drafts")
    output.say("")
    _fix_the_router(example)
    _fix_the_agent(example)
    output.heading(
        f"That is the loop. The fixes are in, and drafts are waiting: cd {example.folder}, and run `tracegold review`."
    )
