"""The failures that tracegold expects, each with the exit code that the command line gives it."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


class TracegoldError(Exception):
    """An expected failure. Its message names the place and the remedy, and quotes no log text."""

    exit_code = 2


class InputError(TracegoldError):
    """Bad usage, config or input. Given a `file`, and a `line` counted from 1, the message starts with them."""

    def __init__(self, problem: str, file: str | None = None, line: int = 0) -> None:
        place = f"{file}:{line}" if line else file
        super().__init__(problem if file is None else f"{place}: {problem}")
        self.problem, self.file, self.line = problem, file, line


class ServiceError(TracegoldError):
    """A database, platform or download failed."""

    exit_code = 3


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Return the choice that `word` most likely misspells, or None."""
    found = difflib.get_close_matches(word, list(choices), n=1, cutoff=cutoff)
    return found[0] if found else None


def typo_of(word: str, choices: Iterable[str]) -> str | None:
    """Return the choice that differs from `word` only by case, one letter more or less, or two letters swapped.

    A changed letter is not taken for a typo: `set_alarm` and `get_alarm` are two words.
    """

    def shortened(text: str) -> set[str]:
        return {text[:at] + text[at + 1 :] for at in range(len(text)) if not text[at].isdigit()}

    word = word.casefold().replace("-", "_")
    swapped = {word[:at] + word[at + 1] + word[at] + word[at + 2 :] for at in range(len(word) - 1)}
    forms = {word, *swapped, *shortened(word)}
    plain = {choice: choice.casefold().replace("-", "_") for choice in sorted(choices) if len(choice) > 3}
    return next((choice for choice, text in plain.items() if text in forms or word in shortened(text)), None)


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the nearest choice, or else lists the choices."""
    known = list(choices)
    if match := nearest(word, known):
        return f"Did you mean `{match}`?"
    if not known:
        return "There are none."
    return f"Choose from: {', '.join(known[:20])}{', …' if len(known) > 20 else ''}."


def missing_extra(extra: str, purpose: str) -> InputError:
    """Return the error for a feature whose optional dependency is not installed."""
    return InputError(f"{purpose} needs tracegold's `{extra}` extra. Install tracegold again with [{extra}].")
