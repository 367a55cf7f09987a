"""The mining page: what is going wrong, how much, since when, and what to do."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tracegold.cases import main_text
from tracegold.render import html
from tracegold.render.charts import Bar, Bars, Chart, HeatMap, Plot, Point, Tile, band
from tracegold.render.sections import Section, Tone
from tracegold.util.text import counted, one_line
from tracegold_miner.causes import Cause, FixStatus, Movement, Period, State, Trend
from tracegold_miner.drafts.draft import Draft
from tracegold_miner.grouping.trust import Rate
from tracegold_miner.mine import Mined
from tracegold_miner.report import terminal
from tracegold_miner.report.excerpts import Excerpt, excerpt_of
from tracegold_miner.report.findings import MOST_CAUSES, Illustrations
from tracegold_miner.report.wording import expectation, fix_action, fix_rows, how_often, variants

_TONES: dict[str, Tone] = {"new": "bad", "back": "bad", "growing": "bad", "falling": "good", "stopped": "good"}
_CONFUSED = {
    "routes": "Down: the category of the tools that ran. Across: the wrong one that the router chose.",
    "tools": "Down: the tool that was called for. Across: the one that the agent called.",
    "labels": "Down: the label that was called for. Across: the one that was given.",
}


class ExampleView(NamedTuple):
    pieces: list[str]
    """The message, cut so that every second piece is the trigger."""
    note: str = ""


@dataclass
class CauseView:
    name: str
    rows: str
    share: float
    """Of the largest cause's rows."""
    rate: str
    state: str
    when: str
    periods: Sequence[Period]
    since: str = ""
    description: str = ""
    facts: list[str] = field(default_factory=list)
    examples: list[ExampleView] = field(default_factory=list)
    excerpts: list[Excerpt] = field(default_factory=list)
    details: Cause | None = None
    """None where no text may be shown."""

    @property
    def tone(self) -> str:
        return _TONES.get(self.state, "quiet")

    @property
    def plot(self) -> Plot:
        points = [
            Point(index, each.rate, f"{each.start}: {each.count:,} of {each.judged:,}", band(each.rate, each.judged))
            for index, each in enumerate(self.periods)
        ]
        highest = max(each.y for each in points)
        digits = 0 if highest > 0.05 else 1 if highest > 0.005 else 2
        labels = [each.start[5:] for each in self.periods]  # the month and the day
        caption = f"{self.when} Bands are 95% intervals."
        top = min(1, 1.3 * highest)
        return Plot("Share of the rows judged", caption, {"rate": points}, f"{{:.{digits}%}}", top, x_labels=labels)


def _percent(rate: float | None) -> str:
    return "<0.1%" if rate and rate < 0.0005 else f"{rate or 0:.1%}"


def _when(trend: Trend) -> str:
    before, after = _percent(trend.before), _percent(trend.after)
    return {
        Movement.NEW: f"New since {trend.since}, at {after} of rows.",
        Movement.GROWING: f"Up from {before} to {after} of rows since {trend.since}.",
        Movement.FALLING: f"Down from {before} to {after} of rows since {trend.since}.",
        Movement.STOPPED: f"Not seen since {trend.since}. Before that, it was {before} of rows.",
        Movement.BACK: f"It had stopped, and is back since {trend.since}, at {after} of rows.",
        Movement.STEADY: "Its rate moves by no more than chance would explain.",
        Movement.UNKNOWN: "There are too few rows or days to tell how it moves.",
    }[trend.state]


def _cut(text: str, word: str | None) -> list[str]:
    text = one_line(text, 400)
    return re.split(f"({re.escape(word)})", text, flags=re.IGNORECASE) if word else [text]


def _example(draft: Draft, word: str | None) -> ExampleView:
    got = f"Got: {expectation(draft.observed)}. " if draft.observed else ""
    expected = "" if draft.needs_expectation else f"Should be: {expectation(draft.case.expected_output)}."
    return ExampleView(_cut(main_text(draft.case.inputs), word), got + expected)


def _cause(cause: Cause, mined: Mined, largest: int, name: str | None) -> CauseView:
    """Return what the page shows of a cause. With a `name` in place of its own, that is only figures."""
    trend = cause.trend or Trend(Movement.UNKNOWN, [])
    state, when = "" if trend.state is Movement.UNKNOWN else str(trend.state), _when(trend)
    if any(each.key == cause.key and each.state is State.CONTINUES for each in mined.locked):
        state, when = "back", f"Its cases are locked, and it still happens. {when}"
    judged = max(sum(each.judged for each in trend.periods), cause.count) if trend.periods else mined.read
    rows, rate = f"{'~' * cause.estimated}{cause.count:,}", _percent(cause.count / (cause.read or judged))
    rate += f" of {cause.read:,} read" if cause.read else ""  # the column's other shares are of rows judged
    title = name or cause.category.replace("≠", " in place of ")
    view = CauseView(title, rows, cause.count / largest, rate, state, when, trend.periods, trend.since or "")
    if name is None:
        word, shown = cause.trigger or cause.topic, mined.illustrations
        view.description, view.details = cause.description, cause
        if terminal.is_of_an_agent(cause):
            view.name, view.description = terminal.heading(cause)
        view.facts = [*([counted(cause.users, "user")] if cause.users else []), *cause.where_and_when()]
        drafts = shown.drafts.get(cause.key, [])
        view.excerpts = list(filter(None, map(excerpt_of, drafts)))
        view.examples = [
            *(_example(each, word) for each in drafts if not view.excerpts),
            *(ExampleView(_cut(text, word)) for text in shown.messages.get(cause.key, ())),
        ]
    return view


def _estimate(faulty: Rate) -> Tile:
    method = "95% interval {interval[0]:.0%}–{interval[1]:.0%}, from {of:,} read at random".format_map(faulty)
    return Tile(f"{faulty['rate']:.0%}", "of conversations are faulty, says audit", method)


def _tiles(mined: Mined, causes: Sequence[CauseView], faults: int, fixed: Sequence[FixStatus]) -> list[Tile]:
    flagged, states = mined.outcomes["flagged"], Counter(each.state for each in causes)
    judged = flagged + mined.outcomes["agreed"]
    worse = {name: states[name] for name in ("new", "growing", "back") if states[name]}
    has_days = any(len(each.periods) > 1 for each in causes)
    said = ", ".join(f"{count} {name}" for name, count in worse.items())
    moving = Tile(str(sum(worse.values())), "getting worse", said, "bad" if worse else "plain")
    share = Tile(_percent(flagged / judged) if judged else "–", "flagged", f"of {counted(judged, 'row')} judged")
    # A model reads the suspects first, so the share that it flags is no estimate.
    estimates = [_estimate(each.faulty) for each in mined.readers if each.faulty and not each.question]
    return [
        *(estimates or [share]),
        Tile(f"{faults:,}", "cause" if faults == 1 else "causes", f"and {len(fixed)} fixed" if fixed else ""),
        *([moving] if has_days or worse else []),
        Tile(f"{mined.pending:,}", "to review", f"{mined.drafted:,} drafted just now"),
    ]


def _charts(shown: Illustrations) -> Iterator[Chart]:
    for what, cells in shown.confusions.items():
        yield HeatMap(f"Which {what} are confused", _CONFUSED[what], cells)
    if gaps := shown.gaps[:6]:
        bars = [
            Bar(", ".join(it.about), it.share / gaps[0].share, _percent(it.share), note=one_line(it.example or "", 90))
            for it in gaps
        ]
        yield Bars(
            "Traffic that no case covers", "Kinds of request that resemble no case, as shares of a sample.", bars
        )


def _title(mined: Mined) -> str:
    flagged, read = mined.outcomes["flagged"], counted(mined.read, "row")
    if len(mined.readers) == 1 and all(cause.read for cause in mined.causes):  # all that was found, a model found
        read = f"{counted(mined.readers[0].read, 'conversation')} read"
        return f"{counted(flagged, 'mistake')} in {read}"
    return f"{flagged:,} of {read} flagged" if flagged else f"Nothing flagged in {read}"


def mining_page(project: str, mined: Mined, counts_only: bool) -> str:
    faults = [cause for cause in mined.causes if cause.is_fault]
    ranked = sorted(faults[:MOST_CAUSES], key=lambda cause: -cause.count)
    causes = [
        _cause(cause, mined, ranked[0].count or 1, f"Cause {number}" if counts_only else None)
        for number, cause in enumerate(ranked, 1)
    ]
    fixed = [each for each in mined.locked if each.state is State.STOPPED]
    keys = {cause.key for cause in ranked}
    others = terminal.causes([cause for cause in mined.causes if cause.key not in keys], "Other causes")
    tables = [terminal.counts(mined), *([] if counts_only else [others, *terminal.details(mined)])]
    return html.render(
        "tracegold_miner.report",
        "mining.html",
        head=Section(_title(mined)),
        about=[project, *([" to ".join(dict.fromkeys(mined.days))] if mined.days else [])],
        tiles=_tiles(mined, causes, len(faults), fixed),
        warnings=Section("Warnings", [] if counts_only else mined.warnings, tone="warning"),
        pending=mined.pending,
        best_fix=None if counts_only else max((it for it in ranked if it.fix), key=_gain, default=None),
        causes=causes,
        more=len(faults) - len(causes),
        fixed=[] if counts_only else fixed,
        charts=[] if counts_only else list(_charts(mined.illustrations)),
        trust=[] if counts_only else list(map(terminal.trust, mined.readers)),
        worth_reading=[] if counts_only else mined.worth_reading,
        sections=[each for each in tables if each.rows or each.lines],
        fix_action=fix_action,
        fix_rows=fix_rows,
        fault_name=terminal.fault_name,
        how_often=how_often,
        variants=variants,
        evidence=terminal.evidence,
    )


def _gain(cause: Cause) -> int:
    return cause.fix.fixes - cause.fix.breaks if cause.fix else 0
