"""Says how rows were lost, and stops a result that would mislead."""

from __future__ import annotations

from tracegold.errors import InputError
from tracegold.project import Project
from tracegold.util.text import counted
from tracegold_miner.sanitise.safe_to_show import SafeToShow
from tracegold_miner.scan.summary import Outcome, Summary, Traffic
from tracegold_miner.sources.base import Log

_FEWEST_ANSWERS, _LEAST_SHARED = 20, 0.3
_ROUTER_LIMIT = (
    "`routing.max_calls` was reached, and the groups leave them out. "
    "Raise it, or mine again: with a `routing.version`, each run goes on from the last."
)


def lost_rows(log: Log, summary: Summary, disclosure: SafeToShow, lacks_router: bool) -> list[str]:
    """Return a line for each way in which rows were lost. Raises where so many were that a result would mislead."""
    ordered = sorted(summary.problems.items(), key=lambda pair: (-pair[1][0], pair[0]))
    lines = [
        f"{counted(count, 'row')} {outcome.label}: {why}. First at {disclosure.place(place)}."
        for (outcome, why), (count, place) in ordered
    ]
    outcomes = summary.outcomes
    lost = outcomes[Outcome.UNREADABLE] + outcomes[Outcome.ERRORED]
    judged = summary.read - outcomes[Outcome.NO_SIGNAL] - outcomes[Outcome.UNREADABLE] - outcomes[Outcome.UNASKED]
    if lost * 2 > summary.read or 0 < judged == outcomes[Outcome.ERRORED]:
        raise InputError(
            f"{log.where}: most of its {counted(summary.read, 'row')} could not be used, so "
            f"nothing was drafted.\n{lines[0]}"
        )
    if not summary.read:
        lines.append("No row was read. Check the window and the source.")
    elif unasked := outcomes[Outcome.UNASKED]:
        limits = " ".join(limit or _ROUTER_LIMIT for limit in sorted(summary.limits_reached))
        lines.append(f"{counted(unasked, 'row')} unasked: {limits}")
    elif not judged:
        lacks_route = lacks_router and summary.traffic.categories
        advice = (
            "Set `routing.router`, or map a `route` field."
            if lacks_route
            else "See what is read with `tracegold peek`, and check `fields` and `routing.categories`."
        )
        lines.append(f"No signal could judge any row. {advice}")
    lines += [
        each._replace(path=disclosure.place(each.path)).warning(disclosure.place(each.place))
        for each in summary.unused.values()
    ]
    if summary.ungrouped:
        lines.append(
            f"There were too many different groups to keep, so {counted(summary.ungrouped, 'finding')} in the smallest "
            "ones were left out, and some counts may be low."
        )
    return lines


def mismatched_categories(project: Project, traffic: Traffic, disclosure: SafeToShow) -> str | None:
    """Return a warning if the router seldom answers with a configured category. Its "faults" would then be nonsense."""
    known = project.config.routing.categories
    answered = {route: count for route, count in traffic.answered.items() if route}
    total = sum(answered.values())
    shared = sum(count for route, count in answered.items() if not route.isdisjoint(known))
    if total < _FEWEST_ANSWERS or shared >= _LEAST_SHARED * total:
        return None
    commonest = sorted(answered, key=lambda route: (-answered[route], sorted(route)))
    names = list(dict.fromkeys(name for route in commonest for name in sorted(route)))[:8]
    return (
        f"No cause of a misroute is given, since only {shared / total:.0%} of the router's answers are in "
        f"`routing.categories`. It answers {', '.join(map(disclosure.name, names))}; the config has "
        f"{', '.join(list(known)[:8])}. Name the categories as the router does."
    )
