"""The files that `init` writes."""

from __future__ import annotations

import json
import re
import shlex
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

import jinja2

from tracegold.errors import InputError
from tracegold.project import CONFIG_NAME
from tracegold.services import git
from tracegold.util import files, yaml_io
from tracegold.util.sections import Section
from tracegold.util.validation import as_list
from tracegold_cli.survey import AGENT_SUITE, CLASSIFICATION_SUITE, ROUTING_SUITE, Survey

WORKFLOWS = ("gates", "nightly", "weekly")


def installed_from() -> str | None:
    """Where this copy came from, if another machine could get it there too. tracegold is on no package index."""
    origin = json.loads(metadata.distribution("tracegold").read_text("direct_url.json") or "{}")
    url, commit = origin.get("url", ""), origin.get("vcs_info", {}).get("commit_id")
    if url.startswith("file://"):  # a local clone may have a remote
        folder = Path(unquote(urlsplit(url).path))
        url, commit = (git.remote(folder) or "", commit or git.commit(folder)) if folder.is_dir() else ("", None)
    url = re.sub(r"^([\w.-]+@[\w.-]+):", r"ssh://\1/", re.sub(r"^(https?://)[^/]*@", r"\1", url))
    if not url.startswith(("https://", "ssh://")):
        return None
    return f"git+{url}@{commit}" if commit else url


def render(name: str, **values: object) -> str:
    """Templates use << >> and <% %>, since workflows have their own use for braces."""
    environment = jinja2.Environment(
        "<%", "%>", "<<", ">>", "<#", "#>",
        loader=jinja2.PackageLoader("tracegold_cli"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )  # fmt: skip
    environment.filters["yaml"] = lambda value: yaml_io.dump([value], flow=True).strip()[1:-1]
    return environment.get_template(name).render(values)


def _install_command(root: Path) -> str | None:
    if (root / "requirements.txt").exists():
        return "python -m pip install -r requirements.txt"
    settings = files.read_text(root / "pyproject.toml") if (root / "pyproject.toml").exists() else ""
    is_package = "[project]" in settings or "[tool.poetry]" in settings
    return "python -m pip install ." if is_package or (root / "setup.py").exists() else None


def set_up(root: Path, found: Survey, source: str | None, hook: bool) -> list[Section]:
    if source and not re.fullmatch(r"(git\+)?(https|ssh|file)://[^\s${}\"']+", source):
        raise InputError("--install-from takes a URL, such as git+https://github.com/you/tracegold@COMMIT.")
    if source and not source.startswith(("git+", "file:")) and not source.endswith((".whl", ".zip", ".tar.gz")):
        source = f"git+{source}"
    top = git.top_level(root) or root
    folder = root.resolve().relative_to(top.resolve()).as_posix()
    values = {"source": source, "extra": found.extra, "install_app": _install_command(root), "folder": folder}
    values |= {"window": " --since 14d" if found.census.has_times or not found.census.rows else ""}
    in_files = found.source["kind"] == "file"
    names = {"routing": ROUTING_SUITE, "agent": AGENT_SUITE, "classification": CLASSIFICATION_SUITE}
    datasets = {} if (root / CONFIG_NAME).exists() else found.suites
    wanted = {
        root / CONFIG_NAME: render("tracegold.yaml.jinja", project=root.name, found=found, **names),
        root / "drafts" / ".gitignore": "*\n!.gitignore\n",
        root / "datasets" / ".gitattributes": "decisions.jsonl merge=union\n",
        **{root / path: f"name: {Path(path).stem}\ncases: []\n" for path in datasets.values()},
        **{
            top / ".github" / "workflows" / f"tracegold-{name}.yml": render(
                f"{name}.yml.jinja", in_files=in_files, **values
            )
            for name in WORKFLOWS
        },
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
        lines.append(f"{'kept ' if path.exists() else 'wrote'} {files.shown(path)}")
        if not path.exists():
            files.write(path, text)
            path.chmod(0o755) if path.name == "pre-commit" else None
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
    if not source:
        steps.append(
            "The workflows need to know where to get tracegold: set the repository variable "
            "TRACEGOLD_SOURCE to git+https://…."
        )
    return Section("Next", [f"{number}. {step}" for number, step in enumerate(steps, 1)])
