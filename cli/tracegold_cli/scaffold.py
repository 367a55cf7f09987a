"""The files that `init` writes."""

from __future__ import annotations

import json
import re
import shlex
import sys
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

import jinja2

from tracegold.errors import InputError
from tracegold.project import CONFIG_NAME
from tracegold.services import git
from tracegold.util import files, yaml_io
from tracegold.util.sections import Section
from tracegold_cli.survey import Survey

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
    values |= {"window": " --since 14d" if found.has_times else ""}
    wanted = {
        root / CONFIG_NAME: render("tracegold.yaml.jinja", project=root.name, found=found),
        root / "drafts" / ".gitignore": "*\n!.gitignore\n",
        root / "datasets" / ".gitattributes": "decisions.jsonl merge=union\n",
        **(
            {}
            if (root / CONFIG_NAME).exists()
            else {root / "datasets" / "routing_real.yaml": "name: routing_real\ncases: []\n"}
        ),
        **{
            top / ".github" / "workflows" / f"tracegold-{name}.yml": render(f"{name}.yml.jinja", **values)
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
    return [
        section
        for section in (Section("Files", lines), *_findings(found), _next_steps(found, source))
        if section.lines or section.rows
    ]


def _findings(found: Survey) -> list[Section]:
    fields = found.source.get("fields", {})
    return [
        Section(
            f"Fields of {found.source.get('table')}",
            columns=["Field", "Column"],
            rows=[list(pair) for pair in fields.items()],
        ),
        Section(
            "Tools seen", columns=["Tool", "Calls"], rows=[[name, f"{n:,}"] for name, n in found.tools.most_common()]
        ).shortened(40),
    ]


def _next_steps(found: Survey, source: str | None) -> Section:
    steps = [
        f"Check that {found.router} is your router."
        if found.router
        else "No router was found. Set `routing.router` to yours.",
        "Check `routing.categories`: each must be named as your router names it."
        if found.tools
        else "Fill in `routing.categories`.",
        "Set DATABASE_URL, to a read-only account." if found.source.get("url") == "${DATABASE_URL}" else None,
        "Run `tracegold peek`, `tracegold mine` and `tracegold review`. The gate fails until it has a case.",
        "The nightly job must be able to reach the log: add a step that fetches it."
        if found.source["kind"] == "file"
        else None,
        None
        if source
        else "The workflows need to know where to get tracegold: set the repository variable "
        "TRACEGOLD_SOURCE to git+https://….",
    ]
    return Section("Next", [f"{number}. {step}" for number, step in enumerate(filter(None, steps), 1)])
