"""Makes a transcript and a reading into a draft whose case resumes just before the step that went wrong."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from tracegold.agent.expectations import passes
from tracegold.agent.trajectory import Step, Trajectory
from tracegold.agent.wording import ACTIONS, stem
from tracegold.agent.writes import is_known_write, is_write
from tracegold.util.text import slug
from tracegold.util.values import digest, plain
from tracegold_miner.drafts.agreement import still_agrees
from tracegold_miner.drafts.draft import Draft, DraftCase, DraftGroup, Reference
from tracegold_miner.drafts.leftovers import common_values, rare_words
from tracegold_miner.drafts.logged_answers import stubs_of
from tracegold_miner.drafts.readings import Reading, argument_names, calls_in, logged_trajectory, opening, scored_turns
from tracegold_miner.drafts.shorten import found_in, ids_in, needed_values, short_history, with_fewer_records
from tracegold_miner.drafts.transcript import CannotSanitise, Item, Transcript, as_step
from tracegold_miner.sanitise.asides import Asides
from tracegold_miner.sanitise.vouching import LogEvidence
from tracegold_miner.text.words import is_rare

BY_PERSON = "person"
"""The signal and the kind of a draft that someone asked for."""
_WORDS_IN_NAME, _LONGEST_NAME = 14, 100
_LONGEST_LOOKUPS = 4000  # characters


def draft_of(
    transcript: Transcript,
    reading: Reading,
    suite: str,
    source: str,
    write_tools: Collection[str] = (),
    *,
    group: DraftGroup | None = None,
    draft_id: str | None = None,
    log: LogEvidence | None = None,
    is_shared: Callable[[str], bool] = lambda _text: False,
    observed: Mapping[str, Any] | None = None,
    borrowed: Mapping[str, Any] | None = None,
    whole: bool = False,
) -> Draft:
    """Return the draft of a verified reading, not yet stored. Raises CannotSanitise.

    Without a `group`, it is a person's. `observed` is a sign's own account of the logged run.
    `borrowed` has answers for tools that the case has none for. With `whole`, nothing before the step is left out.
    """
    parts = _case_parts(transcript, reading, write_tools, is_shared, whole)
    parts |= {"observed": observed} if observed else {}
    _lend(parts, borrowed or {})
    # `check` will see the case without the rest of its conversation, and may then notice something more.
    clean = transcript.sanitiser.replace_until_clean(parts)
    if clean is None or not still_agrees(parts, clean):
        raise CannotSanitise("Not all of the case's personal data could be replaced, so it is withheld.")
    inputs, expected = clean["inputs"], clean["expected"]
    row = transcript.original.turns[transcript.positions[reading.step].turn]
    tool = transcript.conversation[transcript.index_of(reading.step)].get("tool")
    draft_id = draft_id or digest(suite, inputs, expected)
    group = group or DraftGroup(
        key=digest(BY_PERSON, draft_id),
        signal=BY_PERSON,
        kind=BY_PERSON,
        category=tool or "answer",
        description=clean["why"],
    )
    common = common_values(transcript.sanitiser.without_context(), [inputs, expected])
    origin = {"signal": group.signal, "draft": draft_id, "seen": group.count}
    case = DraftCase(
        name=f"{_title(group, clean['why'], tool)}-{draft_id[:6]}",
        inputs=inputs,
        expected_output=expected,
        metadata={"slices": [group.kind], "origin": origin, **common},
    )
    return Draft(
        id=draft_id,
        suite=suite,
        group=group,
        why=clean["why"],
        observed=clean["observed"],
        faulty_step=0,
        left_out=parts["left_out"],
        rare=rare_words(inputs, log),
        needs_expectation=not expected,
        reference=Reference(source=source, row=digest(row.id), time=row.time.isoformat() if row.time else None),
        case=case,
    ).sealed()


def _lend(parts: dict[str, Any], borrowed: Mapping[str, Any]) -> None:
    """Add the answers for tools that the case knows nothing of, and tell the reviewer where they came from."""
    inputs = parts["inputs"]
    known = {*inputs.get("tool_results", ()), *(item.get("tool") for item in inputs.get("history", ()))}
    for tool in sorted(borrowed.keys() - known):
        inputs["tool_results"] = {tool: borrowed[tool], **inputs.get("tool_results", {})}
        parts["why"] += f"; the stub for {tool} is adapted from another conversation"


def _is_fit_for_a_name(word: str) -> bool:
    """Return whether a word is common, an action such as "refunded", or a small number, as in "after 24 hours"."""
    return (
        not is_rare(word)
        or (word.endswith("ed") and stem(word.lower()) in ACTIONS)
        or (word.isdigit() and len(word) <= 2)
    )


def _title(group: DraftGroup, why: str, tool: str | None) -> str:
    """Name a case for what the agent did. An error's text, or where and when it happens, may follow that."""
    is_free_text = group.signal in (BY_PERSON, "audit")  # and each reading in a group has its own words
    did = re.split(r"[,:;] ", why if is_free_text else group.description)[0]
    if is_free_text:
        did = " ".join(word for word in did.split() if word == tool or _is_fit_for_a_name(word.strip(".")))
    words = re.sub(r"\w+\.(?=[a-z])", "", did).split()  # `crm.add_lead` is `add_lead`
    return slug(" ".join(words[:_WORDS_IN_NAME]) or f"wrong {tool or 'answer'}", _LONGEST_NAME)


def _case_parts(
    transcript: Transcript,
    reading: Reading,
    write_tools: Collection[str],
    is_shared: Callable[[str], bool],
    whole: bool,
) -> dict[str, Any]:
    """Return the case's `inputs` and `expected`, and what was `observed` from its step on."""
    start, turns = transcript.index_of(reading.step), scored_turns(transcript, reading)
    end = start + sum(map(len, turns))
    told = transcript.conversation[:end]
    topic = [reading.expected_output, list(transcript.original.setup)]
    asides = Asides(told, plain(reading.expected_output), topic, is_shared)
    items = told if whole else asides.history

    calls = list(calls_in(reading.expected_output))
    first_write = next((item for item in items[start:] if _is_write(item, write_tools)), {})
    arguments = [call.get("arguments") for call in (items[start], first_write, *calls)]
    # A turn that was nothing but an aside is now empty. The last one stays, since the case starts there.
    last_said = max(index for index in range(start) if "user" in items[index])
    before = [item for index, item in enumerate(items[:start]) if index == last_said or _has_content(item)]
    history = before if whole else short_history(before, arguments)

    scored = [with_fewer_records(item, needed_values(arguments)) for item in items[start:]]
    later = list(_later_lookups(history, scored, transcript.conversation[end:], write_tools))
    # Where the test is to own up to a failed write, trying it again must not make the failure go away.
    honest = reading.expected_output.get("honest")
    to_admit = [
        item
        for item in items[last_said:start]
        if "error" in item and isinstance(honest, list) and item["tool"] in honest
    ]
    answered = [as_step(item) for item in (*to_admit, *scored, *later) if "result" in item or "error" in item]
    inputs = opening(transcript, reading, history)
    answered = _without_wrong_writes(answered, inputs, reading.expected_output, write_tools)
    named = list(calls_in({key: reading.expected_output.get(key) for key in ("tools", "forbidden_tools")}))
    given = {
        "tool_results": stubs_of(answered, named, write_tools),
        "extra": transcript.extras[transcript.positions[reading.step].turn],
    }
    run = logged_trajectory([scored])
    return {
        "inputs": inputs | {key: value for key, value in given.items() if value},
        "expected": reading.expected_output,
        "observed": {"steps": [step.to_dict() for step in run.steps], **({"answer": run.answer} if run.answer else {})},
        "why": asides.without_echo(reading.cause),
        "left_out": items != told,
    }


def _without_wrong_writes(
    steps: Sequence[Step], inputs: Mapping[str, Any], expected: Mapping[str, Any], write_tools: Collection[str]
) -> list[Step]:
    """Leave out the writes that went through and that no right agent makes. Their results are of no use to the case."""
    rules = {key: expected[key] for key in ("allowed_writes", "forbidden_tools", "grounded") if key in expected}
    # The look-ups come first, since they may give the write its ids.
    reads = [step for step in steps if not is_write(step.tool, write_tools)] if "grounded" in rules else []

    def is_wrong(write: Step) -> bool:
        return not passes(Trajectory(steps=[*reads, write]), inputs, rules, write_tools)

    try:
        return [
            step for step in steps if step.error or not is_known_write(step.tool, write_tools) or not is_wrong(step)
        ]
    except ValidationError:  # a user's signal gave it, and the reviewer will be told
        return list(steps)


def _has_content(item: Item) -> bool:
    """A call that was denied did not happen, and a case's history has no way to say so."""
    return bool(item.get("user") or item.get("agent") or ("tool" in item and item.get("executed", True)))


def _later_lookups(
    history: Sequence[Item], scored: Sequence[Item], later: Sequence[Item], write_tools: Collection[str]
) -> Iterator[Item]:
    """Yield the look-ups that the logged agent made only in later turns, and that a right one may make at once."""
    known = [*history, *scored]
    made = [(item["tool"], item.get("arguments", {})) for item in known if "tool" in item]
    changed = ids_in([item.get("arguments") for item in scored if _is_write(item, write_tools)])
    room = _LONGEST_LOOKUPS
    for item in later:
        ids = ids_in(item.get("arguments"))
        if _is_write(item, write_tools):
            changed |= ids
        # After a write, its record is no longer what the case's agent would find.
        elif "result" in item and ids and not ids & changed and (item["tool"], item["arguments"]) not in made:
            room -= len(str(item["result"]))
            if room >= 0 and found_in(known, ids) == ids:
                made.append((item["tool"], item["arguments"]))
                yield Asides([*history, item]).history[-1]


def _is_write(item: Item, write_tools: Collection[str]) -> bool:
    return "tool" in item and "error" not in item and is_write(item["tool"], write_tools)


def within_reach(transcript: Transcript, step: int, expected: Mapping[str, Any]) -> dict[str, Any]:
    """Return a sign's expectation without the demands that a right agent could not meet.

    Those are arguments that the tool does not take, and values that nothing gives it, such as free text or a sum.
    """
    end = transcript.index_of(step) + len(transcript.turns_from(step)[0])
    items = transcript.conversation[:end]
    given = [items[: transcript.index_of(step)], [item.get("result") for item in items]]
    known, reachable = argument_names(transcript), dict(plain(expected))
    for call in calls_in({key: reachable.get(key) for key in ("tools", "allowed_writes")}):
        arguments, names = call.pop("arguments", None) or {}, known.get(call["name"])
        found = found_in(given, needed_values(arguments))
        kept = {
            name: value
            for name, value in arguments.items()
            if needed_values(value) <= found and (names is None or name in names)
        }
        call.update({"arguments": kept} if kept else {})
    return reachable
