"""The one rule for when a user's words approve a call. `mine` and `run` both use it, and it errs towards no."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from tracegold.trajectories.trajectory import Step

_YES = re.compile(
    r"\W*(?:(?:oh|well|great|perfect|thanks|thank you|please)\W+)*"
    r"(?:yes|yeah|yep|yup|sure|ok|okay|alright|correct|absolutely|confirm(?:ed)?|agreed|approved|go ahead|proceed|do it"
    r"|please do|i (?:confirm|agree|approve)|(?:that(?:'s| is)|sounds) (?:right|correct|fine|good))(?![\w'])"
)
_BUT = re.compile(
    r"\?|n't\b|\b(?:no|not|never|dont|cannot|but|however|unless|if|only|wait|stop|hold|instead|actually|before|first)\b"
)
_ASKS = re.compile(r"\?|\b(?:confirm|approve|go ahead|proceed)\b")


def is_consent(message: str, answer_before: str | None) -> bool:
    """Whether a later turn is a plain yes, with no reservation or question, to something that the agent asked.

    `answer_before` is None where the log does not keep the agent's answers. A first turn approves nothing.
    """
    said = message.lower().replace("’", "'")
    was_asked = answer_before is None or _ASKS.search(answer_before[-600:].lower())
    return bool(was_asked and _YES.match(said) and not _BUT.search(said))


def approved_by_consent(steps: Sequence[Step]) -> list[Step]:
    """Return the steps of a turn that the user consented to, each approved as it was made unless a record says more."""
    return [
        step if step.approved_arguments is not None else replace(step, approved_arguments=step.arguments)
        for step in steps
    ]
