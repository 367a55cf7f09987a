"""What a job that mines unattended tells people: counts for its summary, and the whole report for its pack."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from datetime import date, timedelta

from tracegold.project import Project
from tracegold.render.sections import Section
from tracegold.util.text import counted
from tracegold_miner.causes import Cause, Movement, State
from tracegold_miner.drafts.packs import Report
from tracegold_miner.drafts.queue import quota_of
from tracegold_miner.drafts.store import decisions_of
from tracegold_miner.mine import Mined
from tracegold_miner.report import terminal
from tracegold_miner.report.findings import Illustrations
from tracegold_miner.report.page import mining_page


def report(project: Project, mined: Mined) -> Report:
    if not project.config.drafts.recipients:
        # The drafts are likely to be reviewed here, and a word that is hidden in one must not live on in a quotation.
        bare = [
            replace(it, example=None, fix_examples=(), fix=it.fix and it.fix.without_examples()) for it in mined.causes
        ]
        mined = replace(mined, causes=bare, illustrations=Illustrations())
    return Report(
        last_day=mined.days[1] if mined.days else "",
        sections=[section.shortened(15) for section in terminal.mining(mined)],
        page=mining_page(project.config.project, mined, counts_only=False),
        quotas={cause.key: quota_of(cause) for cause in mined.causes},
    )


def _began_since(cause: Cause, day: date) -> bool:
    return bool(cause.entries) and all(each.row.time and each.row.time.date() >= day for each in cause.entries)


def news(project: Project, mined: Mined) -> Section:
    """Say what needs a person's attention, in numbers alone."""
    faults = [cause for cause in mined.causes if cause.is_fault]
    reviewed = {decision.group for decision in decisions_of(project).all()}
    movements = Counter(cause.trend.state for cause in faults if cause.trend)
    counts = [
        (mined.drafted, "draft", "to review"),
        (sum(cause.key not in reviewed for cause in faults if cause.drafts), "cause", "that nobody has reviewed"),
        (movements[Movement.NEW] + movements[Movement.GROWING] + movements[Movement.BACK], "cause", "getting worse"),
        (sum(each.state is State.CONTINUES for each in mined.locked), "locked fault", "still happening"),
        (len(mined.blind_spots["unclaimed_tools"]), "tool", "that no category claims"),
    ]
    if mined.days:
        # A job that runs at night has seen only a few hours of its last day, so the day before counts too.
        first, recent = date.fromisoformat(mined.days[0]), date.fromisoformat(mined.days[1]) - timedelta(days=1)
        if first < recent:
            counts.insert(1, (sum(_began_since(cause, recent) for cause in faults), "cause", f"new since {recent}"))
    lines = [f"{counted(count, noun)} {state}" for count, noun, state in counts if count]
    return Section("What is new" if lines else "Nothing is new", lines)
