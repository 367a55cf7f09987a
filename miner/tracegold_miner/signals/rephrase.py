"""The `rephrase` signal: the user asks again or corrects the agent, and other tools then run."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tracegold.routing.routes import Categories, Route
from tracegold.util.validation import Seconds
from tracegold_miner.language.vocabulary import content_words, similarity
from tracegold_miner.model.finding import Finding
from tracegold_miner.model.interaction import Interaction
from tracegold_miner.signals.base import SignalSettings, Verdict
from tracegold_miner.signals.routing import RouteSignal, listed

_CORRECTION = re.compile(
    r"\W*(?:(?:no+|nope|sorry|wait)\W+(?:i (?:meant|mean|said|asked|want)|not )|i (?:meant|said|asked)\b"
    r"|that'?s (?:wrong|not what)|not what i|wrong\b)",
    re.IGNORECASE,
)
_MOVES_ON = re.compile(
    r"\W*(?:(?:ok|okay|great|good|perfect|and)\W+)?(?:now|also|then|next,|thanks|thank you)(?!\w)", re.IGNORECASE
)


class RephraseSignal(RouteSignal):
    """Flags the second try, and drafts the first, since that is the one which went wrong."""

    class Settings(SignalSettings):
        within: Seconds = 300

    settings: Settings
    names_come_from_config = True
    descriptions = {"rephrased": "the user had to ask again"}

    def judge_batch(self, rows: Sequence[Interaction]) -> list[Verdict]:
        routes = self.context.routes
        verdicts: list[Verdict] = [
            () if row.previous and implied else None for row, implied in zip(rows, routes.implied, strict=True)
        ]
        firsts = {n: first for n, row in enumerate(rows) if (first := self._first_try(row, routes.implied[n]))}
        for (index, first), answer in zip(firsts.items(), routes.route(list(firsts.values())), strict=True):
            wanted = routes.implied[index]
            routed = answer.categories if isinstance(answer, Route) else routes.implied_by(first)
            if isinstance(answer, BaseException):
                verdicts[index] = answer
            elif routed != wanted:
                why = f"the user tried again, and then the tools of {listed(wanted)} ran"
                expected, observed = {"categories": sorted(wanted)}, {"categories": sorted(routed)}
                inputs = {"message": first.message}
                verdicts[index] = [Finding("rephrased", listed(wanted), expected, observed, why, inputs)]
        return verdicts

    def _first_try(self, row: Interaction, implied: Categories) -> Interaction | None:
        """Return the turn before, if this row repeats or corrects it."""
        first = row.previous
        if first is None or not implied or self.context.routes.implied_by(first) == implied:
            return None
        if row.time and first.time and (row.time - first.time).total_seconds() > self.settings.within:
            return None
        repeats = similarity(content_words(row.message[:500]), content_words(first.message[:500])) >= 0.5
        repeats = repeats and not (first.tools and _MOVES_ON.match(row.message))  # the next step in the same matter
        was_asked = (first.response or "").rstrip().endswith("?")
        is_retry = repeats or (_CORRECTION.match(row.message) and not was_asked)
        return first if is_retry and not self.context.is_fragment(first) else None
