"""The demo: the example project, and the real commands run in it one after another."""

from __future__ import annotations

import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from tracegold.datasets.cases import main_text
from tracegold.errors import InputError, ServiceError, TracegoldError
from tracegold.trajectories.trajectory import describe_call
from tracegold.util import files
from tracegold.util.sections import Section
from tracegold_cli import output
from tracegold_miner.language.embedding import SENTENCE_MODEL
from tracegold_miner.review.wording import expectation
from tracegold_miner.sanitise.detectors import name_model

_FAULT = "return keyword in text"
_FIX = 'return re.search(rf"\\b{keyword}(s|ed|ing)?\\b", text) is not None'
_AGENT_FAULT, _AGENT_FIX = "pass  # carries on as if the call had worked", "raise"
_SUITE, _AGENT_SUITE, _CONVERSATION_SUITE = "routing-mined", "tools-mined", "conversations"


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


def _slips(drafts: list[dict[str, Any]]) -> Section:
    """Return a table of the agent's drafts, from what `drafts --json` printed."""
    rows = [
        [
            str(each["group"]["count"]),
            main_text(each["case"]["inputs"]),
            ", ".join(step["tool"] for step in each["observed"]["steps"]) or "no tool",
            each["why"],
        ]
        for each in drafts
        if each["suite"] == _AGENT_SUITE
    ]
    return Section(f"Drafts for {_AGENT_SUITE}", columns=["Seen", "Input", "Got", "Why it is a slip"], rows=rows)


def _false_success(draft: dict[str, Any]) -> Section:
    """Return what the logged agent did in one draft, and what the case expects instead."""
    step = draft["observed"]["steps"][draft["faulty_step"]]
    lines = [
        f"user      {main_text(draft['case']['inputs'])}",
        f"call      {describe_call(step['tool'], step['arguments'])} → {step['result']}",
        f"agent     {draft['observed']['answer']}",
        f"expected  {expectation(draft['case']['expected_output'])}",
    ]
    return Section(f"Draft {draft['id']}, seen {draft['group']['count']} times", lines)


def walk(folder: Path | None) -> None:
    folder = _write_project(folder)
    environment = {
        name: value
        for name, value in os.environ.items()
        if name != "ASSISTANT_DATABASE_URL" and not name.startswith("GITHUB_")
    }

    def python(*arguments: str, expect: int = 0, capture: bool = False) -> str:
        done = subprocess.run(
            [sys.executable, *arguments],
            cwd=folder,
            env=environment,
            stdout=subprocess.PIPE if capture else None,
            check=False,
        )
        if done.returncode != expect:
            raise TracegoldError(f"The demo stopped: a step exited {done.returncode}, and should have exited {expect}.")
        return (done.stdout or b"").decode()

    def tracegold(*arguments: str, expect: int = 0) -> None:
        output.say(f"$ tracegold {' '.join(arguments)}\n")
        python("-m", "tracegold_cli", *arguments, expect=expect)

    output.heading("1. An assistant has a keyword router, and a log of what its users asked. Mine it.")
    python("-m", "example.seed")
    tracegold("mine", "--max-drafts", "24")
    output.heading(
        "2. Each cause has a sanitised draft; a router's is checked to fail still. A person promotes the good ones."
    )
    tracegold("drafts")
    drafts = json.loads(python("-m", "tracegold_cli", "drafts", "--json", capture=True))
    chosen = [
        each["id"] for each in drafts if each["reproduces"] and "substring" in each["case"]["metadata"]["slices"]
    ][:3]
    output.say("")
    tracegold("promote", *chosen, "--reviewer", "demo")
    output.heading("3. Fix the router, so that it matches whole words, and lock the cases that now pass.")
    router = folder / "example" / "router.py"
    faulty = files.read_text(router)
    output.say(f"example/router.py\n-    {_FAULT}\n+    {_FIX}\n")
    files.write(router, faulty.replace(_FAULT, _FIX))
    tracegold("lock", _SUITE)
    output.say("")
    tracegold("run", _SUITE)
    output.heading("4. Months later, someone undoes the fix. The gate catches it, and exits 1.")
    files.write(router, faulty)
    tracegold("run", _SUITE, expect=1)
    files.write(router, faulty.replace(_FAULT, _FIX))
    output.heading("5. The agent slips too. Step 1 found these by what like requests got, which needs no router.")
    output.show([_slips(drafts)])
    output.heading("6. It also claimed a success after an error. That case resumes the conversation, and fails today.")
    lie = next(each for each in drafts if each["group"]["kind"] == "false_success")
    output.show([_false_success(lie)])
    tracegold("promote", lie["id"], "--reviewer", "demo")
    output.say(f"example/rule_model.py\n-        {_AGENT_FAULT}\n+        {_AGENT_FIX}\n")
    agent = folder / "example" / "rule_model.py"
    files.write(agent, files.read_text(agent).replace(_AGENT_FAULT, _AGENT_FIX))
    tracegold("lock", _CONVERSATION_SUITE)
    output.heading(
        f"That is the loop. The fixes are in, and drafts are waiting: cd {folder}, and run `tracegold review`."
    )
