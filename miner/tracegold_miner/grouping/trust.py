"""What a model's readings say of the whole window, and how far they can be trusted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tracegold.util.stats import wilson
from tracegold_miner.drafts.store import Decision
from tracegold_miner.signals.base import BaseSignal
from tracegold_miner.signals.labels import FeedbackValues, known_outcomes

Rate = dict[str, Any]


def rate_of(hits: int, total: int) -> Rate:
    """Return a share with its counts and its 95% interval. `total` must be positive."""
    interval = [round(end, 4) for end in wilson(hits / total, total)]
    return {"count": hits, "of": total, "rate": round(hits / total, 4), "interval": interval}


def _share(answers: Sequence[bool]) -> Rate | None:
    return rate_of(sum(answers), len(answers)) if answers else None


def acceptance_rates(decisions: Sequence[Decision]) -> dict[str, Rate]:
    latest = {decision.draft: decision for decision in decisions}.values()
    decided = Counter(decision.signal for decision in latest if decision.signal)
    accepted = Counter(decision.signal for decision in latest if decision.verdict == "accepted")
    return {signal: rate_of(accepted[signal], total) for signal, total in sorted(decided.items())}


@dataclass(frozen=True)
class Trust:
    """The figures of one `audit` or `question`. A rate is None where there is nothing to count."""

    signal: str
    suite: str
    question: str | None
    """The name of a `question`."""
    read: int
    faulty: Rate | None
    """In the random share alone. The others were read because they were suspect, and would inflate it."""
    accepted: Rate | None
    """Of its drafts that reviewers have decided on."""
    flagged_when_bad: Rate | None
    """Of the conversations read that have a bad outcome or bad feedback in the log."""
    flagged_when_good: Rate | None


def trust_in(signal: BaseSignal, decisions: Sequence[Decision]) -> Trust:
    settings = signal.settings
    question = str(settings.scope()) if settings.kind == "question" else None
    own = [each for each in decisions if each.suite == settings.suite and question in (None, each.kind)]
    # A log's ids may repeat, so conversations are told apart by identity.
    flagged = {id(each.conversation) for each in signal.read if each.findings}
    outcomes = known_outcomes([each.conversation for each in signal.read], feedback_values(signal))
    return Trust(
        signal=settings.kind,
        suite=settings.suite,
        question=question,
        read=len(signal.read),
        faulty=_share([bool(each.findings) for each in signal.read if each.in_random_share]),
        accepted=acceptance_rates(own).get(settings.kind),
        flagged_when_bad=_share([id(each) in flagged for each, failed in outcomes if failed]),
        flagged_when_good=_share([id(each) in flagged for each, failed in outcomes if not failed]),
    )


def feedback_values(signal: BaseSignal) -> FeedbackValues:
    """Return which values mean a bad outcome, as the first signal of the config that says so has them."""
    entries = (each for each in signal.context.project.config.signals if each.kind in ("conversation", "feedback"))
    given = (each.model_dump(include=set(FeedbackValues.model_fields), exclude_unset=True) for each in entries)
    values = map(FeedbackValues.model_validate, given)
    return next((each for each in values if each.says_what_is_bad), FeedbackValues(kind="", suite=""))
