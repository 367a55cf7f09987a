"""Load the detectors that `sanitise.detectors` names: the optional ones, and the user's own."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from tracegold.errors import suggest
from tracegold.project import Project
from tracegold_miner.sanitise.detectors.registry import OPTIONAL, Find
from tracegold_miner.sanitise.spans import Span


@dataclass(frozen=True)
class Configured:
    find: Find
    languages: frozenset[str]
    """ISO 639 codes of the languages in which it finds names."""
    scripts: frozenset[str]
    """The scripts in which it does, such as `Cyrillic`."""
    prose_only: bool = False
    """It is given only what the name model is given, since it would take a key or an identifier for a name."""


def load_detectors(project: Project) -> list[Configured]:
    """Return the project's detectors, in order. One that is not installed raises, and is never left out."""
    return [_load(project, name, index) for index, name in enumerate(project.config.sanitise.detectors)]


def _load(project: Project, name: str, index: int) -> Configured:
    if name in OPTIONAL:
        detector = OPTIONAL[name]()
        return Configured(detector.find, detector.languages, detector.scripts, detector.prose_only)
    place = ("sanitise", "detectors", index)
    if ":" not in name:
        raise project.error(
            place, f"`{name}` is no detector. {suggest(name, sorted(OPTIONAL))} Write your own as module:name."
        )
    find = project.plugin(name, "find", {}, *place)

    def guarded(text: str) -> list[Span]:
        try:
            spans = [Span(int(start), int(end), str(kind)) for start, end, kind in find(text) or ()]
        except Exception as error:  # going on would leave unsanitised what it was meant to find
            raise project.error(place, f"`{name}` raised {type(error).__name__}, so the text was not used.") from None
        if not all(0 <= span.start < span.end <= len(text) for span in spans):
            raise project.error(place, f"`{name}` gave a span outside the text. Give (start, end, kind).")
        return spans

    def declared(attribute: str) -> Iterable[str]:
        given = getattr(getattr(find, "__self__", find), attribute, ())
        if not isinstance(given, list | tuple | set | frozenset) or not all(isinstance(each, str) for each in given):
            raise project.error(place, f"`{attribute}` of `{name}` must be a list of strings.")
        return given

    return Configured(
        guarded, frozenset(map(str.lower, declared("languages"))), frozenset(map(str.title, declared("scripts")))
    )
