"""The tutorial's commands are run, its edits are made, and the output that it quotes is looked for."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.workspace import REPOSITORY

SHELL_STATE = 'cd "$HERE"\ntrap \'pwd > "$STATE"\' EXIT\n'


def blocks(*steps):
    sections = re.split(r"^## ", (REPOSITORY / "docs/tutorial.md").read_text(), flags=re.MULTILINE)
    chosen = "".join(each for each in sections if each.startswith(tuple(f"{step}." for step in steps)))
    return re.findall(r"```(\w+)\n(.*?)```", chosen, re.DOTALL)


def squeezed(text):
    return " ".join(text.split())


def apply(diff, folder):
    header, *lines = diff.splitlines(keepends=True)
    path = folder / header.removeprefix("--- ").strip()
    text, removed = path.read_text(), [line[1:] for line in lines if line.startswith("-")]
    for line in removed:
        assert text.count(line) == 1, line
        text = text.replace(line, "".join(each[1:] for each in lines if each.startswith("+") and line == removed[0]))
    path.write_text(text)


def follow(steps, folder, state):
    """Return the folder in which the steps end."""
    person = {f"GIT_{role}_{key}": "a@example.com" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    output = ""
    for language, block in blocks(*steps):
        if language == "sh":
            environment = os.environ | person | {"PATH": path, "HERE": str(folder), "STATE": str(state)}
            done = subprocess.run(
                ["bash", "-ec", SHELL_STATE + block], env=environment, capture_output=True, text=True, check=False
            )
            assert done.returncode == ("# exits 1" in block), block + done.stdout + done.stderr
            output, folder = squeezed(done.stdout), Path(state.read_text().strip())
        elif language == "diff":
            apply(block, folder)
        elif language == "text":
            for line in block.splitlines():
                assert squeezed(line) in output
        elif language == "yaml":
            assert block in (folder / "datasets/tools_real.yaml").read_text()
    return folder


@pytest.mark.usefixtures("name_model", "sentence_model")
def test_each_part_of_the_tutorial_ends_in_a_locked_case(tmp_path):
    shutil.copytree(REPOSITORY / "example", tmp_path / "clone/example", ignore=shutil.ignore_patterns("*.db"))
    state = tmp_path / "state"
    mined = follow([1, 2], tmp_path / "clone", state)
    for step, dataset in ((3, "tools_real"), (4, "tools_real"), (5, "routing_real")):
        folder = follow([step], shutil.copytree(mined, tmp_path / f"step-{step}"), state)
        cases = (folder / f"datasets/{dataset}.yaml").read_text()
        assert "status: locked" in cases
        assert "status: open" not in cases
