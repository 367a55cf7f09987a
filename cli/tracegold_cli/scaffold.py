"""The files that `init` writes."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from tracegold.project import CONFIG_NAME
from tracegold.services import git
from tracegold.util import files
from tracegold.util.sections import Section
from tracegold.util.validation import as_list
from tracegold_cli import workflows
from tracegold_cli.survey import AGENT_SUITE, CLASSIFICATION_SUITE, ROUTING_SUITE, Survey


def set_up(root: Path, found: Survey, source: str | None, hook: bool) -> list[Section]:
    folder = root.resolve().relative_to((git.top_level(root) or root).resolve()).as_posix()
    jobs = workflows.wanted(root, found, source)
    names = {"routing": ROUTING_SUITE, "agent": AGENT_SUITE, "classification": CLASSIFICATION_SUITE}
    datasets = {} if files.has_content(root / CONFIG_NAME) else found.suites
    wanted = {
        root / "drafts" / ".gitignore": "*\n!.gitignore\n",
        root / "datasets" / ".gitattributes": "decisions.jsonl merge=union\n",
        **{root / path: f"name: {Path(path).stem}\ncases: []\n" for path in datasets.values()},
        **jobs,
        # Last, since an `init` that was cut short makes the datasets again only while there is no config.
        root / CONFIG_NAME: workflows.render("tracegold.yaml.jinja", project=root.name, found=found, **names),
    }
    if hook:
        # By this interpreter's path, since a commit may be made from outside the environment.
        command = [
            sys.executable,
            "-m",
            "tracegold_cli",
            "check",
            "--staged",
            *(["--config", folder] * (folder != ".")),
        ]
        wanted[git.hooks_folder(root) / "pre-commit"] = f"#!/bin/sh\nexec {shlex.join(command)}\n"
    lines = []
    for path, text in wanted.items():
        is_new = files.create(path, text, 0o755 if path.name == "pre-commit" else None)
        lines.append(f"{'wrote' if is_new else 'kept '} {files.shown(path)}")
    if workflows.differences(jobs):
        lines.append("The workflows differ from those that would be written today. `tracegold init --diff` shows how.")
    # What was found describes the config that would have been written, and not one that was kept.
    advice = [*_findings(found), _next_steps(found, source)] if datasets else _findings(found)[:2]
    return [section for section in (Section("Files", lines), *advice) if section.lines or section.rows]


def _findings(found: Survey) -> list[Section]:
    fields = [[name, ", ".join(as_list(columns))] for name, columns in found.source.get("fields", {}).items()]
    tools = [[name, f"{n:,}"] for name, n in found.census.tools.most_common()]
    signals = [[each["kind"], each["suite"]] for each in found.signals]
    return [
        Section(f"Fields of {found.source.get('table') or 'the log'}", columns=["Field", "Column"], rows=fields),
        Section("Tools seen", columns=["Tool", "Calls"], rows=tools).shortened(40 if found.router else 10),
        Section("Signals", columns=["Signal", "Drafts for"], rows=signals),
    ]


def _config_steps(found: Survey) -> Iterator[str]:
    census, kinds = found.census, {each["kind"] for each in found.signals}
    if found.router:
        yield f"Check that {found.router} is your router. If you have none, remove `routing` and its signal and suite."
    elif found.doubtful_router:
        yield f"{found.doubtful_router} was not taken for a router. If it is one, see `routing` in {CONFIG_NAME}."
    if "routing" in kinds:
        yield "Check `routing.categories`: each must be named as your router names it."
    elif found.router:
        yield "Fill in `routing.categories`, and uncomment the `routing` signal."
    if not census.rows and found.source["kind"] == "sql":
        yield "No log was read, so check `sources.production`. `init --log FILE` or `--database URL` fills it in."
    if not (found.may_have_tools or census.dimensions):
        yield "No tools or labels were seen, so `mine` can judge nothing. Name their column: `fields: {tools: NAME}`."
    if census.dimensions:
        yield f"Check the labels of `{CLASSIFICATION_SUITE}`: a rare one may be missing."
    elif census.has_labels or census.has_predictions:
        yield "The log's labels or predictions do not look like a few classes, so no classification suite was written."
    if census.has_feedback and "feedback" not in kinds:
        yield "The log's feedback is not used. Add a `feedback` signal, and say which values are bad."
    elif "feedback" in kinds:
        yield "Check that the `feedback` signal says which feedback is bad."
    if census.carried_columns:
        yield "The columns in `fields.extra` are copied into cases. Remove any that must not be committed."


def _next_steps(found: Survey, source: str | None) -> Section:
    steps = list(_config_steps(found))
    if found.source.get("url") == "${DATABASE_URL}":
        steps.append("Set DATABASE_URL, to a read-only account.")
    steps.append("Run `tracegold peek`, `tracegold mine` and `tracegold review`.")
    lacking = {
        ROUTING_SUITE: None if found.router else "`routing.router`",
        AGENT_SUITE: "`agent` or `task`",
        CLASSIFICATION_SUITE: "`task` or `model`",
    }
    needs = "; ".join(f"`{name}` needs {lacking[name]}" for name in found.suites if lacking[name])
    steps.append(
        f"Before `tracegold run` can score a suite's cases, name the code to test in {CONFIG_NAME}: {needs}. "
        "The gate, and so the pull-request job, fails until it has scored a case."
    )
    if found.source["kind"] == "file":
        steps.append("The nightly job must be able to reach the log: add a step that fetches it.")
    if source and source.startswith("git+ssh"):
        steps.append("The workflows get tracegold by SSH: put a read-only deploy key in the secret TRACEGOLD_SSH_KEY.")
    if not source:
        steps.append(
            "The workflows need to know where to get tracegold: set the repository variable "
            "TRACEGOLD_SOURCE to git+https://…."
        )
    return Section("Next", [f"{number}. {step}" for number, step in enumerate(steps, 1)])
