"""Says how rows were lost, and stops a result that would mislead."""

from __future__ import annotations

from tracegold.errors import InputError
from tracegold.util.text import counted
from tracegold_miner.sanitise.safe_to_show import SafeToShow
from tracegold_miner.scan.summary import Outcome, Summary
from tracegold_miner.sources.base import NO_TIME, Log

_ROUTER_LIMIT = (
    "`routing.max_calls` was reached, and the groups leave them out. "
    "Raise it, or mine again: with a `routing.version`, each run goes on from the last."
)


def lost_rows(log: Log, summary: Summary, safe: SafeToShow, judged: int, if_none_judged: str) -> list[str]:
    """Return a line for each way in which rows were lost. Raises where so many were that a result would mislead."""
    ordered = sorted(summary.problems.items(), key=lambda pair: (-pair[1][0], pair[0]))
    lines = [
        f"{counted(count, 'row')} {outcome.label}: {why}. First at {safe.place(place)}."
        for (outcome, why), (count, place) in ordered
    ]
    outcomes = summary.outcomes
    lost = outcomes[Outcome.UNREADABLE] + outcomes[Outcome.ERRORED]
    # Rows with no time come with every window, however short, so they must not outvote its own rows.
    timeless = sum(count for (_, why), (count, _) in ordered if why == NO_TIME)
    timed = summary.read - timeless
    if (lost - timeless) * 2 > timed or (timeless and not timed) or (outcomes[Outcome.ERRORED] and not judged):
        problem = f"most of its {counted(summary.read, 'row')} could not be used, so there is no result."
        raise InputError(f"{log.where}: {problem}\n{lines[0]}")
    if not summary.read:
        lines.append("No row was read. Check the window and the source.")
    elif unasked := outcomes[Outcome.UNASKED]:
        limits = " ".join(limit or _ROUTER_LIMIT for limit in sorted(summary.limits_reached))
        lines.append(f"{counted(unasked, 'row')} unasked: {limits}")
    elif not judged:
        lines.append(if_none_judged)
    lines += [
        each._replace(path=safe.place(each.path)).warning(safe.place(each.place)) for each in summary.unused.values()
    ]
    if summary.ungrouped:
        lines.append(
            f"There were too many different groups to keep, so {counted(summary.ungrouped, 'finding')} in the smallest "
            "ones were left out, and some counts may be low."
        )
    return lines
