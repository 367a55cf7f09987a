"""A person points at a step of a conversation, and gets a draft that resumes there."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from tracegold.agent.expectations import VacuousCase
from tracegold.agent.phrases import calls
from tracegold.agent.writes import is_write
from tracegold.errors import InputError
from tracegold.project import Project
from tracegold.util.text import one_line
from tracegold.util.values import digest
from tracegold_miner.drafts.agent_cases import draft_of
from tracegold_miner.drafts.draft import Draft
from tracegold_miner.drafts.readings import Reading, verify
from tracegold_miner.drafts.row_names import row_name
from tracegold_miner.drafts.store import Drafts, decisions_of
from tracegold_miner.drafts.transcript import Transcript, transcript_of
from tracegold_miner.review.edits import read_expected
from tracegold_miner.review.forbidding import pattern_of
from tracegold_miner.review.originals import conversation_of
from tracegold_miner.rows import Finding, FlaggedRow
from tracegold_miner.sanitise.sanitiser import Sanitiser
from tracegold_miner.signals.audit import policy_of
from tracegold_miner.sources.lookup import find_by_id
from tracegold_miner.sources.open_log import find_log

_SHORTEST_DRAFT_ID = 6
"""A shorter start of a draft's id could well be a row's number."""


@dataclass(frozen=True)
class Opened:
    """A conversation that someone asked for."""

    transcript: Transcript
    source: str
    step: int | None = None
    """If it was asked for by a draft, that draft's step."""


def open_conversation(project: Project, name: str, source: str | None) -> Opened:
    """Open a conversation by its id, or by a row's, a trace's or a draft's. With no `source`, each is searched."""
    store = Drafts(project)
    drafts = [each for each in store.ids() if len(name) >= _SHORTEST_DRAFT_ID and each.startswith(name)]
    if len(drafts) == 1:
        return open_draft(project, store.read(drafts[0]))
    if not name.strip():
        raise InputError("Give the id of a conversation, a row, a trace or a draft.")
    sources = list(project.config.sources) if source is None and project.config.sources else [source]
    for each in sources:
        log = find_log(project, each)
        if conversation := find_by_id(project, log, name):
            return Opened(transcript_of(conversation, Sanitiser(project), policy=policy_of(project)), log.name)
    raise InputError(
        f"No conversation, row or trace in {' or '.join(map(str, sources))} has that id, and no pending draft does. "
        "`tracegold peek` shows what the log's ids look like."
    )


def open_draft(project: Project, draft: Draft) -> Opened:
    log, conversation = conversation_of(project, draft)
    transcript = transcript_of(conversation, Sanitiser(project), policy=policy_of(project))
    turn = [digest(row.id) for row in conversation.turns].index(draft.reference.row if draft.reference else "")
    # A draft shows its turn's calls from where its case resumes.
    resumes_at = max(len(conversation.turns[turn].tools) - len(draft.observed.get("steps") or ()), 0)
    return Opened(transcript, log.name, transcript.step_at(turn, resumes_at + (draft.faulty_step or 0)))


def example_reading(project: Project, opened: Opened) -> Reading:
    """Return a reading to adapt: at the draft's step, or else at the last write, call or answer."""
    suite = project.config.agent_suite
    write_tools = project.suite(suite).write_tools if suite else ()
    steps = [item for item in opened.transcript.conversation if "step" in item]
    called = [item for item in steps if "tool" in item]
    writes = [item for item in called if is_write(item["tool"], write_tools)]
    item = steps[opened.step - 1] if opened.step else (writes or called or steps)[-1]
    expected = {"forbidden_tools": [pattern_of(item)]} if "tool" in item else {"rubric": "What it should have done."}
    return Reading(step=item["step"], expected_output=expected)


def add_draft(project: Project, opened: Opened, reading: Reading, suite: str) -> tuple[Draft, bool]:
    """Verify a person's reading, and store its draft. Also returns whether that is new."""
    write_tools = project.suite(suite).write_tools
    if problem := verify(opened.transcript, reading, write_tools):
        raise InputError(f"No draft was made: {_explained(problem, opened.transcript, reading.step)}")
    draft = draft_of(opened.transcript, reading, suite, opened.source, write_tools)
    draft = draft.model_copy(update={"row_name": _row_name(opened.transcript, reading.step, draft)})
    store = Drafts(project)
    with store.locked():
        for decision in decisions_of(project).all():
            if decision.draft == draft.id:
                raise InputError(f"The same draft, {draft.id}, was already {decision.verdict} by {decision.reviewer}.")
        if store.path(draft.id).exists():  # it may have been edited since
            return store.read(draft.id), False
        store.write(draft)
    return draft, True


def _explained(problem: str, transcript: Transcript, step: int) -> str:
    if problem == VacuousCase.IDLE_AGENT_PASSES.value:
        return (
            "an agent that does nothing would pass this expectation. "
            "Demand a call with `tools`, or forbid one with `forbidden_tools` or `allowed_writes`."
        )
    if problem != VacuousCase.LOGGED_RUN_PASSES.value:
        return f"{problem.rstrip('.')}." if problem[-1] != "?" else problem
    made = [pattern_of(item) for item in transcript.turns_from(step)[0] if "tool" in item]
    did = f"called {one_line(calls(made), 300)}" if made else "made no call"
    return (
        "the logged agent already meets this expectation, so the case would not catch its mistake.\n"
        f"From step {step} until the user spoke again, it {did}. Choose another step, or rule out what it did."
    )


def _row_name(transcript: Transcript, step: int, draft: Draft) -> str:
    """Name the step as `mine` would, so that no sign drafts it a second time."""
    turn, index = transcript.positions[step]
    row, finding = transcript.original.turns[turn], Finding(draft.group.kind, draft.group.category, resume_at=index)
    entry = FlaggedRow(0, row.id, row.message, row, finding, None, 1, ())
    return row_name(draft.suite, entry, None, {"inputs": draft.case.inputs, "observed": draft.observed})


def moved_to(draft: Draft, opened: Opened, step: int, write_tools: Collection[str]) -> Draft:
    """Return the draft made anew at another step. It keeps its expectation only if that holds there."""
    reading = Reading(step=step, expected_output=draft.case.expected_output)
    if verify(opened.transcript, reading, write_tools):
        reading = Reading(step=step)
    # With its id and its row's name, the step that it has left is not drafted again.
    moved = draft_of(opened.transcript, reading, draft.suite, opened.source, write_tools, draft_id=draft.id)
    return moved.model_copy(update={"row_name": draft.row_name})


def agent_suite(project: Project, name: str | None) -> str:
    """Return the suite that a person's draft is for."""
    name = name or project.config.agent_suite
    if name is None:
        raise InputError("A draft from a conversation needs a suite of `kind: agent`. Add one under `suites:`.")
    if project.suite(name).kind != "agent":
        raise InputError(f"`{name}` is a {project.suite(name).kind} suite. Name one of `kind: agent`.")
    return name


def expectation_from(project: Project, suite: str, expected: str | None, rubric: str | None) -> dict[str, Any]:
    """Read `--expected` and `--rubric` as one expectation."""
    given = read_expected(project, suite, expected) if expected and expected.strip() else {}
    given |= {"rubric": rubric.strip()} if rubric and rubric.strip() else {}
    if not given:
        raise InputError("Say what the agent should have done, with --expected or --rubric.")
    return given
