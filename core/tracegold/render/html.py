"""Fills a page's template. A page fetches nothing, and its content security policy holds it to that."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from tracegold.agent.trajectory import describe_call
from tracegold.render.sections import Section
from tracegold.util.text import counted, one_line, printable
from tracegold.util.values import as_text


@cache
def _environment(package: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(each) for each in (package, "tracegold.render")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"data": as_text, "line": one_line, "counted": counted, "grouped": "{:,}".format}
    return environment


def render(package: str, template: str, script: str = "", **values: Any) -> str:
    """`package` holds the template, in its `templates/`. `script` is the only one that the page may run."""
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return _environment(package).get_template(template).render(values, script=Markup(script), script_hash=digest)


def sections_page(sections: Sequence[Section]) -> str:
    """Render a page of sections alone, headed by the first."""
    return render("tracegold.render", "page.html", head=sections[0], sections=sections[1:])


class Line(NamedTuple):
    text: str
    speaker: str = ""
    """Empty for a call."""
    outcome: str = ""
    flag: str = ""
    """What is wrong with it, in a word or two."""
    folded: str = ""
    """A long result, which is shown on request."""


def line_of(item: Mapping[str, Any]) -> Line:
    """Return the line for an item of a case's history, or for a step that was taken."""
    if speaker := next((key for key in ("user", "agent") if item.get(key) is not None), None):
        return Line(one_line(str(item[speaker]), 600), speaker)
    error = item.get("error")
    result = error if isinstance(error, str) else item.get("result")
    outcome = "not run" if item.get("executed") is False else "" if result is None else one_line(as_text(result), 200)
    said = [*["failed"] * bool(error), outcome, *["approved"] * (item.get("approved_arguments") is not None)]
    return Line(
        one_line(describe_call(str(item.get("tool")), item.get("arguments") or {}), 400),
        "",
        ", ".join(filter(None, said)),
    )
