"""What `impact` says, as sections that the terminal, Markdown and HTML all draw."""

from __future__ import annotations

from tracegold.render.sections import Section, Tone
from tracegold.util.text import counted, one_line
from tracegold_miner.causes import Cause
from tracegold_miner.routing.impact import Impact, Verdict
from tracegold_miner.routing.impact_signal import Effect

_VERDICTS: dict[Verdict, tuple[str, Tone]] = {
    Verdict.BETTER: ("Better: more rows are fixed than chance would explain", "good"),
    Verdict.WORSE: ("Worse: more rows are broken than chance would explain", "bad"),
    Verdict.UNCLEAR: ("Unclear: the difference could be chance", "plain"),
    Verdict.SAME: ("No row that can be judged went from wrong to right, or back", "plain"),
    Verdict.UNKNOWN: ("There is no verdict", "warning"),
}
_CASES_NAMED = 10
_TITLES = {Effect.BROKEN: "Broken", Effect.FIXED: "Fixed", Effect.CHANGED: "Changed, with nothing to judge by"}


def sections(impact: Impact, max_broken: int | None, with_warnings: bool = False) -> list[Section]:
    found = [_headline(impact, max_broken)]
    if with_warnings and impact.warnings:
        found.append(Section("Warnings", impact.warnings, tone="warning"))
    for effect, title in _TITLES.items():
        if rows := [_row(cause) for cause in impact.causes if cause.kind == effect]:
            found.append(
                Section(title, columns=["Rows", "Cause", "Example"], rows=rows, folded=effect is Effect.CHANGED)
            )
    return found


def _row(cause: Cause) -> list[str]:
    count = f"~{cause.count:,}" if cause.estimated else f"{cause.count:,}"
    return [count, cause.description, one_line(cause.example or "", 200)]


def _headline(impact: Impact, max_broken: int | None) -> Section:
    words, tone = _VERDICTS[impact.verdict]
    is_tested = impact.verdict not in (Verdict.SAME, Verdict.UNKNOWN)
    p_value = f"= {impact.p_value:.2g}" if impact.p_value >= 0.0001 else "< 0.0001"
    lines = [f"{words} (exact McNemar p {p_value})." if is_tested else f"{words}."]
    if cases := impact.broken_cases:
        more = f" and {len(cases) - _CASES_NAMED:,} more" if len(cases) > _CASES_NAMED else ""
        lines.insert(0, f"It breaks {counted(len(cases), 'committed case')}: {', '.join(cases[:_CASES_NAMED])}{more}.")
        tone = "bad"
    if impact.judged:
        before = impact.outcomes[Effect.STILL_RIGHT] + impact.broken
        now = impact.outcomes[Effect.STILL_RIGHT] + impact.fixed
        lines.append(
            f"Of {counted(impact.judged, 'row')} {impact.judged_rows}, {before:,} were right at {impact.commit[:8]} "
            f"({before / impact.judged:.1%}), and {now:,} are now ({now / impact.judged:.1%})."
        )
    fixed, broken = impact.blamed_on_agent[Effect.FIXED], impact.blamed_on_agent[Effect.BROKEN]
    if fixed or broken:
        lines.append(
            f"Blamed on the agent, whose tools are then no guide: {fixed:,} of the fixed, {broken:,} of the broken."
        )
    counts = ", ".join(f"{count:,} {effect.replace('_', ' ')}" for effect, count in impact.outcomes.items() if count)
    lines.append(f"Read {counted(impact.read, 'row')}{': ' if counts else ''}{counts}.")
    if impact.drafted is not None:
        next_step = " Next: `tracegold review`." if impact.drafted else ""
        lines.append(f"Drafted {counted(impact.drafted, 'guard')}.{next_step}")
    if impact.exceeds(max_broken):
        lines.append(f"FAILED: --max-broken allows {max_broken:,}.")
        tone = "bad"
    broken = impact.broken + len(impact.broken_cases)
    title = f"The {impact.subject} against {impact.base}: {impact.fixed:,} fixed, {broken:,} broken"
    return Section(title, lines, tone=tone)
