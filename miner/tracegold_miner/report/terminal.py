"""The terminal output of `mine`, `drafts`, `review`, `promote` and `reject`."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tracegold.cases import main_text
from tracegold.render.html import Line
from tracegold.render.sections import Section
from tracegold.util import files
from tracegold.util.text import counted, one_line
from tracegold_miner.causes import NO_RULE, RULE_PREFIX, SEVERAL, Cause, Doubt, Fix, FixStatus, State
from tracegold_miner.drafts.draft import NO_TOOL, Draft
from tracegold_miner.report.excerpts import Excerpt, excerpt_of
from tracegold_miner.report.wording import expectation, fix_action, fix_rows, how_often, variants
from tracegold_miner.review.second_opinions import SecondReview, agreement, opinions_of

if TYPE_CHECKING:
    from tracegold_miner.grouping.trust import Trust
    from tracegold_miner.mine import Mined
    from tracegold_miner.review.session import ReviewSession

_STATES = {State.STOPPED: "stopped", State.FEWER: "fewer", State.CONTINUES: "GOES ON", State.UNKNOWN: "cannot tell"}
_DOUBTS = {
    Doubt.TOO_FEW_ROWS: "that is too few to tell",
    Doubt.ROWS_LOST: "rows that errored or were not judged may hide it",
    Doubt.NO_BASELINE: "its earlier rate is not on record",
}


def evidence(each: FixStatus) -> str:
    """Describe the counts behind a fix's status."""
    if each.doubt is Doubt.NO_TIMES:
        return "the rows have no times, so none is known to come after the fix"
    rows = f"{'~' if each.estimated else ''}{each.rows:,}" if each.rows else "none"
    when = f"after {each.after}" if each.after else "with today's router"
    usual = f", where its earlier rate would give {each.expected:,}" if each.expected is not None else ""
    return f"{rows} in {counted(each.judged, 'row')} {when}{usual}" + (f"; {_DOUBTS[each.doubt]}" if each.doubt else "")


def fault_name(each: FixStatus) -> str:
    """Name a locked cause. A rule's digest would tell nobody anything, but its case is named for the mistake."""
    kind = each.kind or ""
    if kind.startswith((NO_RULE, RULE_PREFIX)):
        return each.cases[0]
    return f'{kind} "{each.word}"' if each.word else kind


def fix_status_section(found: Sequence[FixStatus]) -> Section:
    rows = [
        [_STATES[each.state], each.category, fault_name(each), evidence(each)]
        for each in found
        if each.kind and each.category
    ]
    return Section(
        "Did the fixes hold?",
        columns=["Fault", "Category", "Cause", "Rows"],
        rows=rows,
        tone="bad" if any(each.state is State.CONTINUES for each in found) else "plain",
    )


def _change(fix: Fix, cause: Cause) -> str:
    examples = (("fixes", fix.fixed_example), ("breaks", fix.broken_example))
    quoted = [f'{verb} "{one_line(text, 90)}"' for verb, text in examples if text]
    return "; ".join([fix_action(fix, cause.place), *quoted])


def tested(causes: Sequence[Cause]) -> Section:
    rows = [
        [fix_rows(fix, fix.fixes), fix_rows(fix, fix.breaks), cause.category, _change(fix, cause)]
        for cause in causes
        if (fix := cause.fix)
    ]
    return Section("Fixes, each tested alone", columns=["Fixes", "Breaks", "Category", "Change"], rows=rows)


def examples(causes: Sequence[Cause]) -> Section:
    rows = [
        [" ".join(each.message.split()), ", ".join(each.categories)] for cause in causes for each in cause.fix_examples
    ]
    advice = [
        "If the router is learned or prompted, add these to its training data or prompt. Their effect is not tested.",
        "Read each first. Do not also promote it: a message that the router was given makes a poor test.",
    ]
    return Section("Examples for the router", advice if rows else [], columns=["Message", "Right route"], rows=rows)


_MOST_TOLD = _LINES_TOLD = 5
_UNKNOWN = "needs an expectation"
_BLIND_SPOTS = {
    "unclaimed_tools": "Tools that no category claims",
    "untested_categories": "Busy categories with no case",
    "untested_tools": "Busy tools with no case",
}


def _rate(rate: Mapping[str, Any]) -> list[str]:
    interval = "{:.1%}–{:.1%}".format(*rate["interval"]) if rate["of"] > 1 else ""
    return [f"{rate['rate']:.1%}", f"{rate['count']:,} of {rate['of']:,}", interval]


def counts(mined: Mined) -> Section:
    """Numbers alone: safe for the log of a job that anyone can read."""
    outcomes = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in mined.outcomes.items() if count)
    withheld = f", {mined.withheld:,} withheld" if mined.withheld else ""
    drafts = (
        f"{counted(len(mined.causes), 'cause')}: {mined.drafted:,} drafted{withheld}, {mined.pending:,} pending in all"
    )
    lines = [outcomes or "nothing", drafts, *mined.notes]
    if mined.disagreement:
        lines.append(f"Of the rows that have a category's tool, the route disagrees in {_in_words(mined.disagreement)}")
    return Section(f"Read {counted(mined.read, 'row')}", lines)


def _in_words(rate: Mapping[str, Any]) -> str:
    interval = "; 95% interval {:.0%}–{:.0%}".format(*rate["interval"]) if rate["of"] > 1 else ""
    return f"{rate['rate']:.0%} ({rate['count']:,} of {rate['of']:,}{interval})"


def trust(reader: Trust) -> Section:
    """Say what a model's readings mean for the whole window, and how well they agree with people. Numbers alone."""
    figures = [
        ("Faulty conversations, estimated from the random share alone", reader.faulty),
        ("Its drafts that reviewers accepted", reader.accepted),
        ("Flagged, of those with a bad outcome or bad feedback", reader.flagged_when_bad),
        ("Flagged, of those with a good one", reader.flagged_when_good),
    ]
    lines = [f"{name}: {_in_words(rate)}" for name, rate in figures if rate]
    if not reader.faulty:
        lines.insert(0, "None was drawn at random, so the rate of faults is not known. Raise `max_calls`.")
    if not reader.accepted:
        lines.append("No draft of it has been reviewed yet, so its findings are only the reader's opinion.")
    name = " ".join(filter(None, [reader.signal, reader.question]))
    return Section(f"How far to trust {name}, which read {counted(reader.read, 'conversation')}", lines)


def _as_read(cause: Cause) -> list[str]:
    """Say how often a model found a cause, and quote the rule that it breaks."""
    sentence = f'"{one_line(cause.rule.sentence, 400)}"' if cause.rule else ""
    return list(filter(None, [how_often(cause), sentence]))


def describe(cause: Cause) -> str:
    if cause.read is not None:
        return " ".join(["; ".join([cause.description.rstrip("."), *cause.where_and_when()]) + ".", *_as_read(cause)])
    words = [f"about {', '.join(cause.about)}"] if cause.about and not cause.topic else []
    example = [f'e.g. "{one_line(cause.example, 90)}"'] if cause.example else []
    place = [f"at {cause.place}"] if cause.place and not cause.fix else []
    return "; ".join([cause.description, *place, *words, *cause.where_and_when(), *example])


def causes(listed: Sequence[Cause], title: str = "Causes") -> Section:
    has_many_users = any((cause.users or 0) > 1 for cause in listed)
    rows = [
        [
            f"{'~' if cause.estimated else ''}{cause.count:,}",
            f"{cause.users:,}" if cause.users and has_many_users else "",
            cause.category,
            describe(cause),
            str(len(cause.drafts) or ""),
        ]
        for cause in listed
    ]
    return Section(title, columns=["Rows", "Users", "Category", "Cause", "Drafts"], rows=rows)


def _shares(spots: Sequence[Mapping[str, Any]]) -> str:
    return ", ".join(f"{each['name']} ({each['share']:.1%})" for each in spots[:8]) + (", …" if len(spots) > 8 else "")


def is_of_an_agent(cause: Cause) -> bool:
    """Whether it is a fault in an agent's run. A mix-up of tools is not: its description already names them."""
    return bool(cause.entries and cause.entries[0].conversation) and cause.signal.kind != "tool_choice"


def heading(cause: Cause) -> tuple[str, str]:
    """Return what the agent did, and the tool or the error if that does not say them."""
    unsaid = (part for part in cause.category.split(": ", 1) if part not in (NO_TOOL, SEVERAL, "any tool"))
    detail = ": ".join(part for part in unsaid if part not in cause.description)
    return cause.description[:1].upper() + cause.description[1:], detail


def _spoken(line: Line) -> str:
    said = f"{line.speaker}: {line.text}" if line.speaker else line.text
    outcome = f" → {one_line(line.outcome, 100)}" if line.outcome else ""
    return f"{'✗' if line.flag else ' '} {one_line(said, 200)}{outcome}"


def _told(cause: Cause, excerpt: Excerpt) -> Section:
    """Show a cause by one of its conversations."""
    what, tool = heading(cause)
    title = f"{'~' * cause.estimated}{cause.count:,} × {what}" + (f" ({tool})" if tool else "")
    before, lines = excerpt.lines[1:-_LINES_TOLD], excerpt.lines
    if before and not any(line.flag for line in before):  # only the request and the end
        lines = [lines[0], *lines[-_LINES_TOLD:]]
    advice = [one_line(excerpt.should, 240), f"The whole conversation: {excerpt.command}"]
    facts = [*_as_read(cause), *variants(cause), *cause.where_and_when()]
    return Section(title, [*facts, *map(_spoken, lines), *filter(None, advice)])


def worth_reading(mined: Mined) -> Section:
    rows = [[f"tracegold show {each['conversation']}", each["why"]] for each in mined.worth_reading]
    advice = "No fault is known in these. If you find one, `tracegold draft ID --step N` makes it a test."
    return Section("Worth reading", [advice] if rows else [], rows=rows[:_MOST_TOLD])


def mining(mined: Mined) -> list[Section]:
    """Show an agent's largest faults as conversations, and the other causes in a table."""
    told: dict[str, Section] = {}
    for cause in filter(is_of_an_agent, mined.causes):
        excerpts = filter(None, map(excerpt_of, mined.illustrations.drafts.get(cause.key, ())))
        if len(told) < _MOST_TOLD and (excerpt := next(excerpts, None)):
            told[cause.key] = _told(cause, excerpt)
    rest = [cause for cause in mined.causes if cause.key not in told]
    if rest[:1] == mined.causes[:1]:  # the largest cause comes first
        found = [causes(rest), *told.values()]
    else:
        found = [*told.values(), causes(rest, "Other causes")]
    sections = [counts(mined), *found, *map(trust, mined.readers), worth_reading(mined), *details(mined)]
    return [section for section in sections if section.rows or section.lines]


def details(mined: Mined) -> list[Section]:
    by_category = sorted((mined.disagreement or {}).get("categories", {}).items(), key=lambda pair: -pair[1]["rate"])
    # With no case yet, everything is untested.
    keys = [key for key in _BLIND_SPOTS if mined.blind_spots[key] and (mined.has_cases or key == "unclaimed_tools")]
    spots = [f"{_BLIND_SPOTS[key]}: {_shares(mined.blind_spots[key])}" for key in keys]
    headings = ["Rate", "Rows", "95% interval"]
    return [
        tested(mined.causes),
        examples(mined.causes),
        fix_status_section([each for each in mined.locked if each.doubt is not Doubt.TOO_FEW_ROWS]),
        Section(
            "Disagreement, as a share of the rows that have each category's tools",
            columns=["Category", *headings],
            rows=[[name, *_rate(rate)] for name, rate in by_category if rate["count"]],
        ),
        Section("Blind spots, with their share of all rows", spots),
        Section(
            "Drafts accepted, as a share of those reviewed",
            columns=["Signal", "Rate", "Drafts", headings[2]],
            rows=[[name, *_rate(rate)] for name, rate in mined.acceptance.items()],
        ),
    ]


def waiting(drafts: Sequence[Draft]) -> Section:
    rows = [
        [
            draft.id,
            f"{draft.group.count:,}",
            one_line(main_text(draft.case.inputs), 80),
            _UNKNOWN if draft.needs_expectation else one_line(expectation(draft.case.expected_output), 50),
            {True: "yes", False: "NO", None: "–"}[draft.reproduces],
        ]
        for draft in drafts
    ]
    lacking = sum(draft.needs_expectation for draft in drafts)
    advice = f"The right behaviour is not known for {lacking:,}. `promote` takes it as --expected or --rubric."
    return Section(
        f"{counted(len(drafts), 'draft')} pending",
        [advice] if lacking else [],
        columns=["Id", "Seen", "Input", "Proposed", "Repro"],
        rows=rows,
    )


def next_step(mined: Mined) -> str:
    if not mined.pending:
        return "No draft is waiting."
    full = " The queue is full, so mine again afterwards." if mined.withheld else ""
    return f"Next: `tracegold review`, to decide on {counted(mined.pending, 'draft')}.{full}"


def _new_guards(session: ReviewSession) -> list[Draft]:
    """Return the guards of the drafts that this session accepted, if they still wait for a decision."""
    new = {guard.id for step in session.history for guard in step.guards}
    return [guard for guard in session.guards() if guard.id in new]


def _guards_section(guards: Sequence[Draft]) -> Section:
    ids = " ".join(guard.id for guard in guards)
    lines = [
        "These are routed rightly today, and a careless fix would break them.",
        f"To add them as locked cases, run `tracegold promote {ids}`. `promote --guards` adds a draft's at once.",
    ]
    rows = [
        [
            each.id,
            each.group.trigger or "",
            one_line(main_text(each.case.inputs), 300),
            expectation(each.case.expected_output),
        ]
        for each in guards
    ]
    return Section(
        f"{counted(len(guards), 'guard')} to decide on", lines, columns=["Id", "Word", "Input", "Expected"], rows=rows
    )


def decided(session: ReviewSession) -> dict[str, Any]:
    """What `promote --json` and `reject --json` print."""
    steps = session.history
    return {
        "accepted": [
            {"id": draft.id, "suite": draft.suite, "case": draft.case.name, "status": step.statuses[draft.id]}
            for step in steps
            for draft in step.drafts
            if step.action == "accepted"
        ],
        "rejected": [draft.id for step in steps for draft in step.drafts if step.action == "rejected"],
        "moved": [{"from": old, "id": new.id, "suite": new.suite} for step in steps for old, new in step.moved.items()],
        "guards": [guard.summary() for guard in _new_guards(session)],
        "files": [files.shown(path) for path in session.changed_files()],
    }


def to_commit(paths: Sequence[Path]) -> Section:
    return Section("To commit", [f"git add {shlex.join(map(files.shown, paths))}"])


def session(session: ReviewSession) -> list[Section]:
    done = decided(session)
    pending = session.store.ids()
    title = f"{len(done['accepted'])} accepted, {len(done['rejected'])} rejected, {len(pending):,} pending"
    rows = [[each["case"], each["suite"], each["status"]] for each in done["accepted"]]
    commit = [to_commit(session.changed_files())] if done["files"] else []
    guards = [_guards_section(_new_guards(session))] if done["guards"] else []
    moved = [
        f"{each['from']} is now the draft {each['id']} of {each['suite']}, to be accepted there."
        for each in done["moved"]
        if each["id"] in pending
    ]
    return [Section(title, moved, columns=["Case", "Suite", "Status"], rows=rows), *guards, *commit]


def second_opinions(review: SecondReview) -> list[Section]:
    found = agreement(review.project, review.suite)
    if found is None:
        return [Section(f"{review.suite} has no second opinions yet")]
    kappa = "undefined" if found.kappa is None else f"{found.kappa:.2f}"
    lines = [f"Raw agreement {found.agreement:.1%} on {counted(found.cases, 'case')}; Cohen's κ {kappa}"]
    rows = [[each.case, expectation(each.first), expectation(each.second)] for each in review.to_settle()]
    sections = [
        Section(f"Agreement on {review.suite}", lines),
        Section("Cases to settle", columns=["Case", "The dataset says", "The second opinion"], rows=rows),
        *([to_commit([opinions_of(review.project).path.parent])] if review.given else []),
    ]
    return [section for section in sections if section.rows or section.lines]
