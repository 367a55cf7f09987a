"""The files that `init` writes: the config, the datasets and the GitHub workflows."""

from __future__ import annotations

import difflib
import json
import os
import re
import shlex
import sys
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import jinja2
from packaging.specifiers import SpecifierSet

from tracegold.errors import InputError
from tracegold.project import CONFIG_NAME
from tracegold.render.sections import Section
from tracegold.services import git
from tracegold.util import files, yaml_io
from tracegold.util.text import counted
from tracegold.util.validation import as_list
from tracegold.util.values import leaves, value_at
from tracegold_cli.init_guesses import AGENT_SUITE, CLASSIFICATION_SUITE, ROUTING_SUITE, Guesses

_NAMES = ("gates", "nightly", "weekly")
_SUITES = {"routing": ROUTING_SUITE, "agent": AGENT_SUITE, "classification": CLASSIFICATION_SUITE}
_PYTHONS = ("3.12", "3.13", "3.11", "3.14")
_ALWAYS_SET = re.compile(
    "(OPENAI|ANTHROPIC|GOOGLE)_API_KEY|LANGFUSE_(BASE_URL|PUBLIC_KEY|SECRET_KEY)|LOGFIRE_(BASE_URL|TOKEN)|"
    "TIER|JUDGE|TRACE|HOME|PATH|CI"
)
"""The variables that the weekly job's template or its runner sets."""
_EXTRAS = r"tracegold\[([\w,-]*?),?(?:openai,anthropic,google)?\]"
"""Those that a nightly job installs for its log."""
_BY_LOCK_FILE = {
    # Without --python, uv replaces the environment if `.python-version` pins another patch release.
    "uv.lock": ["pipx install uv", 'uv sync --frozen --active --inexact --python "$VIRTUAL_ENV"'],
    "poetry.lock": ["pipx install poetry", "poetry install --no-root --no-interaction"],
}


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


def as_pip_url(url: str) -> str:
    """Return a repository's address as pip wants it, also from the `git@host:path` form."""
    url = re.sub(r"^(?:git\+)?([\w.-]+@[\w.-]+):", r"ssh://\1/", url)
    if not re.fullmatch(r"(git\+)?(https|ssh|file)://[^\s${}\"']+", url):
        raise InputError("--install-from takes a URL, such as git+https://github.com/you/tracegold@COMMIT.")
    if re.match(r"(git\+)?https://[^/]*@", url):
        raise InputError(
            "--install-from would be committed. Leave the password out, and set the secret TRACEGOLD_TOKEN."
        )
    return url if url.startswith(("git+", "file:")) or url.endswith((".whl", ".zip", ".tar.gz")) else f"git+{url}"


def installed_from() -> str | None:
    """Where this copy came from, if another machine could get it there too. tracegold is on no package index."""
    origin = json.loads(metadata.distribution("tracegold").read_text("direct_url.json") or "{}")
    url, commit = origin.get("url", ""), origin.get("vcs_info", {}).get("commit_id")
    if url.startswith("file://"):  # a local clone may have a remote
        folder = Path(unquote(urlsplit(url).path))
        url, commit = (git.remote(folder) or "", commit or git.commit(folder)) if folder.is_dir() else ("", None)
    with suppress(InputError):
        if not url.startswith("file:"):
            return as_pip_url(re.sub(r"^(https?://)[^/]*@", r"\1", url)) + (f"@{commit}" if commit else "")
    return None


def _text(path: Path) -> str:
    return files.read_text(path) if path.is_file() else ""


def _nearest(name: str, root: Path, top: Path) -> Path | None:
    folders = (each for each in (root, *root.parents) if each.is_relative_to(top))
    return next((each / name for each in folders if (each / name).is_file()), None)


def _install_lines(root: Path, top: Path) -> list[str]:
    if lines := next((lines for name, lines in _BY_LOCK_FILE.items() if _nearest(name, root, top)), None):
        return lines
    pinned = " -c constraints.txt" * (root / "constraints.txt").exists()
    if listed := next((name for name in ("requirements.lock", "requirements.txt") if (root / name).exists()), None):
        return [f"python -m pip install{pinned} -r {listed}"]
    settings = _text(root / "pyproject.toml")
    if "[tool.poetry]" in settings:
        return _BY_LOCK_FILE["poetry.lock"]
    return [f"python -m pip install{pinned} ."] if "[project]" in settings or (root / "setup.py").exists() else []


def _python(root: Path, top: Path) -> str:
    """The repository's pinned version; or else this one, which is the app's, if the project allows it."""
    pin = _nearest(".python-version", root, top)
    if pin and (found := re.search(r"^[^#\d]*(3\.(?:1[1-9]|[2-9]\d))", _text(pin), re.MULTILINE)):
        return found[1]
    choices = [f"{sys.version_info.major}.{sys.version_info.minor}", *_PYTHONS]
    with suppress(ValueError):
        settings = tomllib.loads(_text(root / "pyproject.toml"))
        allowed = SpecifierSet(value_at(settings, ("project", "requires-python"), ""))
        choices = [each for each in choices if f"{each}.99" in allowed] or choices
    return choices[0]


def _log_settings(root: Path, found: Guesses, nightly: str) -> dict[str, Any]:
    """Return what the workflows need to know of the log. An existing config and nightly job overrule the guesses."""
    source, extra, has_times = found.source, found.extra, found.stats.has_times or not found.stats.rows
    if (root / CONFIG_NAME).exists():
        sources = value_at(yaml_io.load(_text(root / CONFIG_NAME), CONFIG_NAME).data, ("sources",))
        if isinstance(sources, dict):
            source = next((each for each in sources.values() if isinstance(each, dict)), source)
        extra = extra if source.get("kind") == "sql" else None
    if nightly:
        extra, has_times = next(iter(re.findall(_EXTRAS, nightly)), None), "--since" in nightly
    return {
        "log": source.get("kind"),
        "variable": next(iter(re.findall(r"\$\{(\w+)", str(source.get("url")))), "DATABASE_URL"),
        "extra": extra,
        "window": " --since 14d --min-rows 2000" * has_times,
    }


def _required_variables(root: Path) -> list[str]:
    """Return the variables that the suites and their cases name, other than those that the weekly job always sets."""
    config = yaml_io.load(_text(root / CONFIG_NAME), CONFIG_NAME).data
    suites = value_at(config, ("suites",))
    datasets = [str(value) for path, value in leaves(suites) if path[1:] == ("dataset",)]
    names = ["MODEL_NAME", "MINI_MODEL_NAME"]
    names += re.findall(r"(?<!\$)\$\{(\w+)", str([suites, value_at(config, ("routing",))]))
    for data in (suites, *(yaml_io.load(_text(root / name), name).data for name in datasets)):
        names += [str(value) for path, value in leaves(data) if "requires" in path[-2:] and "inputs" not in path]
    valid = [name for name in dict.fromkeys(names) if name.isascii() and name.isidentifier()]
    return [name for name in valid if not _ALWAYS_SET.fullmatch(name)]


def workflow_files(root: Path, found: Guesses, source: str | None) -> dict[Path, str]:
    root = root.resolve()
    top = (git.top_level(root) or root).resolve()
    paths = {name: top / ".github" / "workflows" / f"tracegold-{name}.yml" for name in _NAMES}
    earlier = {name: _text(path) for name, path in paths.items()}
    written = re.findall(r"TRACEGOLD_SOURCE: \"?((?:git\+|https:|file:)[^\s\"]+)", earlier["gates"])
    values = {
        "source": source or next(iter(written), None),
        "install_app": _install_lines(root, top),
        "python": _python(root, top),
        "folder": root.relative_to(top).as_posix(),
        "own_logfire": bool(os.environ.get("LOGFIRE_BASE_URL")) or "LOGFIRE_BASE_URL:?" in earlier["weekly"],
        "required": _required_variables(root),
        **_log_settings(root, found, earlier["nightly"]),
    }
    return {path: render(f"{name}.yml.jinja", **values) for name, path in paths.items()}


def workflow_patch(texts: dict[Path, str]) -> str:
    """Return a patch that turns the workflows on disk into these."""
    lines: list[str] = []
    for path, text in texts.items():
        name, old = "/".join(path.parts[-3:]), _text(path).replace("\r\n", "\n")
        before = f"a/{name}" if path.exists() else "/dev/null"
        lines += difflib.unified_diff(old.splitlines(), text.splitlines(), before, f"b/{name}", lineterm="")
    return "".join(f"{line}\n" for line in lines)


def create(path: Path, text: str) -> str:
    """Write a file unless it exists, and return a line that says which."""
    is_new = files.create(path, text, 0o755 if path.name == "pre-commit" else None)
    return f"{'wrote' if is_new else 'kept '} {files.shown(path)}"


def set_up(root: Path, found: Guesses, source: str | None, hook: bool) -> list[Section]:
    folder = root.resolve().relative_to((git.top_level(root) or root).resolve()).as_posix()
    jobs = workflow_files(root, found, source)
    datasets = {} if files.has_content(root / CONFIG_NAME) else found.suites
    wanted = {
        root / "drafts" / ".gitignore": "*\n!.gitignore\n",
        root / "datasets" / ".gitattributes": "decisions.jsonl merge=union\n",
        **{root / path: f"name: {Path(path).stem}\ncases: []\n" for path in datasets.values()},
        **jobs,
        # Last, since an `init` that was cut short makes the datasets again only while there is no config.
        root / CONFIG_NAME: render("tracegold.yaml.jinja", project=root.name, found=found, **_SUITES),
    }
    if hook:
        # By this interpreter's path, since a commit may be made from outside the environment.
        command = [sys.executable, "-m", "tracegold_cli", "check", "--staged"]
        if folder != ".":
            command += ["--config", folder]
        wanted[git.hooks_folder(root) / "pre-commit"] = f"#!/bin/sh\nexec {shlex.join(command)}\n"
    lines = [create(path, text) for path, text in wanted.items()]
    if workflow_patch(jobs):
        lines.append("The workflows differ from those that would be written today. `tracegold init --diff` shows how.")
    # The steps are about the config that would have been written, and not one that was kept.
    advice = [*_findings(found), *([_next_steps(found, source)] if datasets else [])]
    return [section for section in (Section("Files", lines), *advice) if section.lines or section.rows]


def _findings(found: Guesses) -> list[Section]:
    fields = [[name, ", ".join(as_list(columns))] for name, columns in found.source.get("fields", {}).items()]
    tools = [[name, f"{n:,}"] for name, n in found.stats.tools.most_common()]
    return [
        Section(f"Fields of {found.source.get('table') or 'the log'}", columns=["Field", "Column"], rows=fields),
        Section("Tools seen", columns=["Tool", "Calls"], rows=tools).shortened(10),
    ]


def _config_steps(found: Guesses) -> Iterator[str]:
    stats, kinds = found.stats, {each["kind"] for each in found.signals}
    if found.router:
        yield f"Check that {found.router} is your router. If you have none, remove `routing` and its signal and suite."
    elif found.doubtful_router:
        yield f"{found.doubtful_router} was not taken for a router. If it is one, see `routing` in {CONFIG_NAME}."
    if found.router_problem:
        yield f"The router could not be asked for its categories: {found.router_problem}"
    if "routing" in kinds:
        left = len(found.unmapped_tools)
        advice = f" Below it are {counted(left, 'tool')} to give a category, or to make neutral." if left else ""
        yield f"Check `routing.categories`, where each tool is under the route that its messages get.{advice}"
    elif found.router:
        yield "Fill in `routing.categories`, and uncomment the `routing` signal."
    for suite in found.corpora.values():
        yield f"{suite['dataset']} is scored where it is. Check its suite and its gate."
    if not stats.rows and found.source["kind"] == "sql":
        yield "No log was read, so check `sources.production`. `init --log FILE` or `--database URL` fills it in."
    if not (found.may_have_tools or stats.dimensions):
        yield "No tools or labels were seen, so `mine` can judge nothing. Name their column: `fields: {tools: NAME}`."
    if stats.dimensions:
        yield f"Check the labels of `{CLASSIFICATION_SUITE}`: a rare one may be missing."
    elif stats.has_labels or stats.has_predictions:
        yield "The log's labels or predictions do not look like a few classes, so no classification suite was written."
    if stats.has_feedback and "feedback" not in kinds:
        yield "The log's feedback is not used. Add a `feedback` signal, and say which values are bad."
    elif "feedback" in kinds:
        yield "Check that the `feedback` signal says which feedback is bad."
    if stats.carried_columns:
        yield "The columns in `fields.extra` are copied into cases. Remove any that must not be committed."


def _next_steps(found: Guesses, source: str | None) -> Section:
    steps = list(_config_steps(found))
    if found.source.get("url") == "${DATABASE_URL}":
        steps.append("Set DATABASE_URL, to a read-only account.")
    steps.append("Run `tracegold peek`, `tracegold mine` and `tracegold review`. For a coding agent, `init --skill`.")
    lacking = {"agent": "`agent` or `task`", "classification": "`task` or `model`"}
    lacking |= {} if found.router else {"routing": "`routing.router`"}
    kinds = {name: kind for kind, name in _SUITES.items() if name in found.suites}
    kinds |= {name: suite["kind"] for name, suite in found.corpora.items()}
    needs = "; ".join(f"`{name}` needs {lacking[kind]}" for name, kind in kinds.items() if kind in lacking)
    steps.append(
        f"Before `tracegold run` can score a suite's cases, name the code to test in {CONFIG_NAME}: {needs}. "
        "The gate, and so the pull-request job, fails until it has scored a case."
    )
    steps.append("For the nightly job, run `tracegold drafts keygen`, and add the key to `drafts.recipients`.")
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
