"""Makes a draft of a row, so that its personal data goes and its fault stays. Nothing else makes drafts."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError

from tracegold.agent.expectations import logged_run, why_vacuous
from tracegold.cases import InvalidCase, parse_case
from tracegold.config import Kind
from tracegold.project import Project
from tracegold.util.text import slug
from tracegold.util.values import digest, plain
from tracegold_miner.causes import Cause, GroupedBy
from tracegold_miner.drafts.agent_cases import draft_of, within_reach
from tracegold_miner.drafts.agreement import still_agrees
from tracegold_miner.drafts.borrowing import adapted
from tracegold_miner.drafts.draft import GUARD, Draft, DraftCase, DraftGroup, Evidence, Reference
from tracegold_miner.drafts.leftovers import common_values, rare_words
from tracegold_miner.drafts.needs import Needs
from tracegold_miner.drafts.readings import Reading, verify
from tracegold_miner.drafts.row_names import label_of, row_name
from tracegold_miner.drafts.scoring import score
from tracegold_miner.drafts.transcript import CannotSanitise, Item, Transcript, transcript_of
from tracegold_miner.routing.drafting import RouterFacts
from tracegold_miner.routing.routes import BatchRoutes
from tracegold_miner.rows import Conversation, FlaggedRow
from tracegold_miner.sanitise.asides import Asides, example_of, without_asides
from tracegold_miner.sanitise.languages import is_unreadable
from tracegold_miner.sanitise.sanitiser import Marked, Sanitiser
from tracegold_miner.scan.summary import Summary
from tracegold_miner.signals.base import BaseSignal
from tracegold_miner.text.words import is_rare


def case_inputs(kind: Kind, entry: FlaggedRow) -> dict[str, Any]:
    """Return the raw inputs of an entry's case: those that its finding gives, or else the row's."""
    if entry.finding.inputs is not None:
        return dict(entry.finding.inputs)
    if kind == "routing":
        return {"message": entry.message, **({"context": sorted(entry.context)} if entry.context else {})}
    return {"text": entry.message, **({"extra": entry.row.extra} if entry.row.extra else {})}


_TRIES = 6
_EARLIER_CHARACTERS = 300
_NAMED_IN_SLICES = (GroupedBy.SUBSTRING, GroupedBy.AMBIGUOUS, GroupedBy.CONTEXT)


@dataclass
class Candidate:
    """A row whose personal data has been found, and so whose draft's id is known."""

    id: str
    entry: FlaggedRow
    sanitiser: Sanitiser
    """It knows the row's whole conversation, and the log."""
    marked: Marked


class Drafter:
    def __init__(
        self,
        project: Project,
        source: str,
        summary: Summary,
        sanitiser: Sanitiser,
        routes: BatchRoutes,
        signals: Sequence[BaseSignal] = (),
    ) -> None:
        self.sanitiser = sanitiser
        self._project, self._source, self._signals = project, source, signals
        self._traffic, self._timeline = summary.traffic, summary.timeline
        self._router = RouterFacts(routes, summary)
        self._needs = Needs(self._traffic.profiles.items())
        self._log = self._traffic.evidence

    def resumes(self, cause: Cause, entry: FlaggedRow) -> bool:
        """Whether the row's case resumes a conversation at its faulty step."""
        return self._project.suite(cause.signal.suite).kind == "agent" and entry.finding.inputs is None

    def inputs(self, cause: Cause, entry: FlaggedRow) -> dict[str, Any] | None:
        """Return the raw inputs of the row's case, or None if it resumes a conversation."""
        kind = self._project.suite(cause.signal.suite).kind
        return None if self.resumes(cause, entry) else case_inputs(kind, entry)

    def raw(self, cause: Cause, entry: FlaggedRow) -> dict[str, Any]:
        """Return what the row's draft is made of, unsanitised. Of a conversation, that is only what tells it apart."""
        if self.resumes(cause, entry):
            return {"inputs": _outline(entry)}
        entry, left_out = self._needs.trimmed(cause, entry)
        return self._parts(cause, entry) | {"left_out": left_out}

    def _parts(self, cause: Cause, entry: FlaggedRow) -> dict[str, Any]:
        row, finding, kind = entry.row, entry.finding, self._project.suite(cause.signal.suite).kind
        parts = {"inputs": self.inputs(cause, entry), "expected": finding.expected_output, "observed": finding.observed}
        earlier = row.previous.message if row.previous and kind == "routing" and finding.inputs is None else None
        is_short = earlier and len(earlier) <= _EARLIER_CHARACTERS
        raw: dict[str, Any] = plain({**parts, "why": finding.why, "earlier": earlier if is_short else None})
        return raw

    def draft_ids(self, cause: Cause, entries: Collection[FlaggedRow]) -> set[str]:
        """Return the ids that these rows' drafts would have today."""
        if entries:
            self.sanitiser.warm(self.raw(cause, entry) for entry in entries)
        return {self._draft_id(cause, entry) for entry in entries}

    def _draft_id(self, cause: Cause, entry: FlaggedRow) -> str:
        """The id is made without the log's evidence, which changes from night to night."""
        raw = self.raw(cause, entry) if self.resumes(cause, entry) else self._parts(cause, without_asides(entry)[0])
        blanked = self.sanitiser.for_conversation([*entry.earlier, entry.row]).mark(raw).blanked(raw["inputs"])
        return digest(cause.signal.suite, blanked, *label_of(entry))

    def candidate(self, cause: Cause, entry: FlaggedRow) -> Candidate:
        sanitiser = self.sanitiser.for_conversation([*entry.earlier, entry.row], self._log)
        return Candidate(self._draft_id(cause, entry), entry, sanitiser, sanitiser.mark(self.raw(cause, entry)))

    def warm(self, rows: Sequence[tuple[Cause, FlaggedRow]]) -> None:
        """Have the name model read the rows, and then their first versions, in batches. One by one is far slower."""
        self.sanitiser.warm(self.raw(cause, entry) for cause, entry in rows)
        single = [(cause, entry) for cause, entry in rows if not self.resumes(cause, entry)]
        self.sanitiser.warm([next(self._versions(cause, self.candidate(cause, entry))) for cause, entry in single])

    def _versions(self, cause: Cause, candidate: Candidate) -> Iterator[dict[str, Any]]:
        """Yield the row with one set of stand-ins after another. Some hold the trigger, where the originals did.

        Asides come back last, for a fault that depends on them.
        """
        for marked in self._forms(cause, candidate):
            for attempt in range(_TRIES if marked.originals() else 1):
                yield marked.with_stand_ins(attempt, cause.trigger if attempt % 3 < 2 else None)

    def _forms(self, cause: Cause, candidate: Candidate) -> Iterator[Marked]:
        yield candidate.marked
        if candidate.marked.value["left_out"]:
            yield candidate.sanitiser.mark(self._parts(cause, candidate.entry) | {"left_out": False})

    def draft(self, cause: Cause, candidate: Candidate, round_number: int) -> Draft | None:
        """Draft the first version that keeps the fault, or else the first of all. None if it cannot be made safe."""
        if self._is_unreadable(candidate):
            return None
        if self.resumes(cause, candidate.entry):
            try:
                return self._resumed_draft(cause, candidate, round_number)
            except CannotSanitise:
                return None
        fallback = None
        for version in self._versions(cause, candidate):
            if fallback is not None and self._reproduces(cause, version) is False:
                continue
            clean = candidate.sanitiser.replace_until_clean(version)
            if clean is not None and still_agrees(candidate.marked.value, clean):
                reproduces = self._reproduces(cause, clean)
                # Only a replay shows that a router's wrong answer does not come from an aside.
                is_route = cause.is_fault and "categories" in clean["observed"]
                if reproduces is None and is_route and clean["left_out"]:
                    continue
                if reproduces is not False:
                    return self._build(cause, candidate, clean, reproduces, round_number)
                fallback = fallback or clean
        return self._build(cause, candidate, fallback, False, round_number) if fallback else None

    def _reading(self, cause: Cause, entry: FlaggedRow) -> tuple[Transcript, Reading] | None:
        """Make a finding into a reading of its conversation's transcript. None if sanitising would garble it."""
        finding, conversation = entry.finding, entry.conversation or Conversation(entry.id, [entry.row])
        if finding.transcript:
            sanitiser = self.sanitiser.for_conversation(conversation.turns, self._log)
            step = finding.transcript.step_at(entry.turn, finding.resume_at)
            reading = Reading(step=step, cause=finding.why, expected_output=dict(finding.expected_output))
            return replace(finding.transcript, sanitiser=sanitiser), reading
        raw = plain({"expected": finding.expected_output, "observed": finding.observed, "why": finding.why})
        transcript = transcript_of(conversation, self.sanitiser, log=self._log, attached=raw, is_shown=False)
        said = transcript.attached
        if not still_agrees(raw | {"inputs": {}}, said | {"inputs": {}}):
            return None
        step = transcript.step_at(entry.turn, finding.resume_at)
        expected = within_reach(transcript, step, said["expected"])
        return transcript, Reading(step=step, cause=said["why"], expected_output=expected)

    def _resumed_draft(self, cause: Cause, candidate: Candidate, round_number: int) -> Draft | None:
        entry, finding, suite = candidate.entry, candidate.entry.finding, cause.signal.suite
        if (found := self._reading(cause, entry)) is None:
            return None
        transcript, reading = found
        is_unverified = cause.is_fault and not finding.transcript
        write_tools = self._project.suite(suite).write_tools
        borrowed = self._borrowed(cause, entry, transcript.conversation[: transcript.index_of(reading.step)])
        does_not_hold = is_unverified and verify(transcript, reading, write_tools) is not None

        def version(whole: bool) -> Draft:
            draft = draft_of(
                transcript,
                reading,
                suite,
                self._source,
                write_tools,
                group=self._draft_group(cause, round_number),
                draft_id=candidate.id,
                log=self._log,
                is_shared=self._needs.is_shared,
                observed=transcript.attached.get("observed"),
                borrowed=borrowed,
                whole=whole,
            )
            parts = {"inputs": draft.case.inputs, "expected": draft.case.expected_output, "observed": draft.observed}
            facts = {
                "reproduces": self._reproduces(cause, parts),
                "needs_expectation": does_not_hold or self._is_vacuous(cause, parts),
                "faulty_step": None if finding.step is None else finding.step - finding.resume_at,
                "evidence": self._evidence(cause, entry),
                "row_name": row_name(suite, entry, None, parts),
            }
            return draft.model_copy(update=facts)

        short = version(whole=False)
        if short.reproduces is not False:
            return short
        # Shortening may have taken the fault away.
        longer = version(whole=True)
        return longer if longer.case != short.case and longer.reproduces else short

    def _borrowed(self, cause: Cause, entry: FlaggedRow, history: Sequence[Item]) -> dict[str, Any]:
        """Return a sanitised answer, by its tool, for the look-up that the row's agent skipped, if one is known."""
        for turn in self._signals[cause.signal_index].skipped_lookups(entry)[:_TRIES]:
            with suppress(CannotSanitise):
                example = transcript_of(Conversation(turn.id, [turn]), self.sanitiser, log=self._log, is_shown=False)
                if answer := adapted(Asides(example.conversation).history, history):
                    return answer
        return {}

    def draft_where(self, cause: Cause, entry: FlaggedRow, holds: Callable[[Mapping[str, Any]], bool]) -> Draft | None:
        """Draft the first safe version whose inputs satisfy `holds`. None if there is none."""
        candidate = self.candidate(cause, entry)
        if self._is_unreadable(candidate):
            return None
        for version in (each for each in self._versions(cause, candidate) if holds(each["inputs"])):
            clean = candidate.sanitiser.replace_until_clean(version)
            if clean is not None and (clean["inputs"] == version["inputs"] or holds(clean["inputs"])):
                return self._build(cause, candidate, clean, None, 1)
        return None

    def _is_unreadable(self, candidate: Candidate) -> bool:
        """Whether the request would lose most of its words, so that its case would test nothing."""
        return is_unreadable(candidate.entry.row.message, self.sanitiser.detection.covered)

    def _reproduces(self, cause: Cause, parts: Mapping[str, Any]) -> bool | None:
        """Whether the sanitised input gets the same wrong answer."""
        suite, inputs, observed = self._project.suite(cause.signal.suite), parts["inputs"], parts["observed"]
        if not cause.is_fault:
            return None
        if self._router.can_replay(suite.kind, inputs, observed):
            return self._router.reproduces(inputs, observed)
        routing = self._project.config.routing
        if (routing.live or routing.max_calls is not None) and routing.is_scored_by(suite):
            return None  # scoring would call a paid router, and those calls would not be counted
        try:
            case = parse_case({"name": "draft", "inputs": inputs, "expected_output": parts["expected"]}, suite)
        except InvalidCase:
            return None
        if not case.expected_output or self._is_vacuous(cause, parts):
            return None
        (result,) = score(self._project, cause.signal.suite, [case], confirm=False)
        if result is None:
            return None
        if result.passed or result.errored:
            return False
        return suite.kind != "classification" or all(
            result.output.get(name) == label for name, label in observed.items()
        )

    def _is_vacuous(self, cause: Cause, parts: Mapping[str, Any]) -> bool:
        """Whether an agent case is no test yet: the logged run passes it, or an idle agent does."""
        suite = self._project.suite(cause.signal.suite)
        if suite.kind != "agent":
            return False
        try:
            logged = logged_run(parts["observed"]) if cause.is_fault else None
            return bool(why_vacuous(parts["inputs"], parts["expected"], logged, suite.write_tools))
        except ValidationError:  # a user's signal gave something that is no case, which the reviewer will be told
            return True

    def _evidence(self, cause: Cause, entry: FlaggedRow) -> list[Evidence]:
        similar = [] if cause.kind == GUARD else self._signals[cause.signal_index].evidence(entry)
        shown = [{"message": example_of(row.message, got), "got": got} for row, got in similar]
        self.sanitiser.warm(shown)
        sanitisers = (self.sanitiser.for_conversation([row], self._log) for row, _ in similar)
        clean = (own.replace_until_clean(own.clean(each)) for own, each in zip(sanitisers, shown, strict=True))
        return [Evidence(**each) for each in clean if each]

    def _draft_group(self, cause: Cause, round_number: int) -> DraftGroup:
        newest = self._traffic.newest
        return DraftGroup(
            key=cause.key,
            signal=cause.signal.kind,
            kind=cause.kind,
            category=cause.category,
            trigger=cause.trigger,
            description="; ".join([cause.description, *cause.where_and_when()]),
            rule=cause.rule and cause.rule.sentence,
            count=cause.count,
            weight=cause.weight if cause.is_fault else 0,
            round=round_number,
            last_seen=newest.isoformat() if newest else None,
            baseline=cause.baseline(self._timeline.judged_by(cause.signal_index).total()),
            fix=cause.fix and cause.fix.without_examples(),
            place=cause.place and str(cause.place),
        )

    def _build(
        self, cause: Cause, candidate: Candidate, parts: Mapping[str, Any], reproduces: bool | None, round_number: int
    ) -> Draft:
        expected, row, finding = dict(parts["expected"]), candidate.entry.row, candidate.entry.finding
        agent = self._router.agent_for(expected)
        if agent and not any(self.sanitiser.find_unreplaced(agent)):
            expected["agent"] = agent
        tools = self._router.tools_of(parts["observed"])
        common = common_values(self.sanitiser, [parts["inputs"], expected])
        origin = {"signal": cause.signal.kind, "draft": candidate.id, "seen": cause.count}
        label = cause.grouped_by.value if cause.grouped_by in _NAMED_IN_SLICES else cause.kind
        case = DraftCase(
            name=f"{_title(cause, parts['inputs'])}-{candidate.id[:6]}",
            inputs=parts["inputs"],
            expected_output=expected,
            metadata={"slices": [label], "origin": origin, **common},
        )
        return Draft(
            id=candidate.id,
            suite=cause.signal.suite,
            group=self._draft_group(cause, round_number),
            why=parts["why"],
            earlier_turn=parts["earlier"],
            observed=parts["observed"],
            evidence=self._evidence(cause, candidate.entry),
            tools_of_route=[name for name in tools if not any(self.sanitiser.find_unreplaced(name, names=False))],
            faulty_step=None if finding.step is None else finding.step - finding.resume_at,
            left_out=parts["left_out"],
            rare=rare_words(parts["inputs"], self._log),
            needs_expectation=self._is_vacuous(cause, parts),
            reproduces=reproduces,
            reference=Reference(
                source=self._source, row=digest(row.id), time=row.time.isoformat() if row.time else None
            ),
            row_name=row_name(cause.signal.suite, candidate.entry, self.inputs(cause, candidate.entry), parts),
            case=case,
        ).sealed()


def _outline(entry: FlaggedRow) -> dict[str, Any]:
    """Return the first and the last request before a resumed case's step, and the calls of its turn."""
    said = [turn.message for turn in (*entry.earlier[:1], *entry.earlier[1:][-1:], entry.row)]
    calls = [{"tool": step.tool, "arguments": plain(step.arguments)} for step in entry.row.tools]
    steps = [*calls, {"agent": ""}] if calls else []  # a case at the answer differs from one at the last call
    return {"history": [*({"user": text} for text in said), *steps[: entry.finding.resume_at + 1]]}


def _title(cause: Cause, inputs: Mapping[str, Any]) -> str:
    said = re.findall(r"\w+", str(inputs.get("message", "")).lower())
    host = next((word for word, _ in cause.inside if word in said and not is_rare(word)), None)
    if host:
        return slug(f"{cause.trigger} in {host}")
    trigger = None if any(map(is_rare, (cause.trigger or "").split())) else cause.trigger
    return slug(" ".join(filter(None, [cause.kind, cause.category.replace(", taken for", " as"), trigger])))
