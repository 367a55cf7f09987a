"""Changes that a reviewer makes to a draft's case."""

from __future__ import annotations

import ast
import os
import re
import shlex
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from pydantic import ValidationError

from tracegold.agent.expectations import VacuousCase, logged_run, why_vacuous
from tracegold.cases import InvalidCase, labels_in, main_text, parse_case, with_text
from tracegold.errors import InputError
from tracegold.project import Project
from tracegold.router import Router
from tracegold.util import files, yaml_io
from tracegold.util.text import slug, word_pattern
from tracegold.util.values import digest, leaves, plain
from tracegold_miner.drafts.draft import NO_TOOL, Draft, DraftCase, Evidence
from tracegold_miner.sanitise import stand_ins, walk
from tracegold_miner.sanitise.sanitiser import Sanitiser
from tracegold_miner.text.words import folded, is_ordinary


def rare_words(draft: Draft) -> list[str]:
    """Return the draft's rare words that its case still has."""
    return _still_in_case(draft, draft.rare)


def common_values(draft: Draft) -> list[str]:
    """Return the values that the case still has, and that stayed only because many users have them."""
    listed = draft.case.metadata.get("common")
    return _still_in_case(draft, map(str, listed)) if isinstance(listed, list) else []


def _still_in_case(draft: Draft, words: Iterable[str]) -> list[str]:
    parts = leaves([draft.case.inputs, draft.case.expected_output])
    text = "\n".join(str(each) for path, value in parts for each in (*path, value))
    return [word for word in words if word and word_pattern([word]).search(text)]


def with_lists_updated(draft: Draft, common: list[Any]) -> Draft:
    """Return the draft without the rare words that it has lost, and with those of `common` that are no stand-ins."""
    kept = [value for value in common if (0, len(str(value))) not in stand_ins.places(str(value))]
    metadata = {key: value for key, value in draft.case.metadata.items() if key != "common"}
    case = draft.case.model_copy(update={"metadata": metadata | ({"common": kept} if kept else {})})
    return draft.model_copy(update={"case": case, "rare": rare_words(draft)})


_QUOTED_OR_KEY = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|([\w.$@-]+)\s*=""")


def why_draft_is_vacuous(project: Project, draft: Draft) -> VacuousCase | None:
    """Return why an agent draft can never fail. Return None if it can, or if it is not valid."""
    suite = project.config.suites.get(draft.suite)
    if suite is None or suite.kind != "agent":
        return None
    logged = logged_run(draft.observed) if draft.group.weight else None
    try:
        return why_vacuous(draft.case.inputs, draft.case.expected_output, logged, suite.write_tools)
    except ValidationError:
        return None


def reassessed(project: Project, draft: Draft) -> Draft:
    """Return the draft with `needs_expectation` worked out again, since it may be old or edited."""
    return draft.model_copy(update={"needs_expectation": why_draft_is_vacuous(project, draft) is not None})


def name_of(call: Any) -> str:
    return str(call.get("name") if isinstance(call, dict) else call)


def with_old_arguments(calls: Sequence[Any], old: Sequence[Any]) -> list[Any]:
    """Return `calls`, with each bare name replaced by the next old call of that tool, if there is one."""
    left, kept = [call for call in old if not (isinstance(call, dict) and call in calls)], []
    for call in calls:
        index = next((n for n, each in enumerate(left) if name_of(each) == call), None)
        kept.append(call if index is None else left.pop(index))
    return kept


def read_calls(text: str) -> list[Any]:
    """Parse `a, b` or `a(key='value'), b in turn 1` into expected calls."""
    calls: list[Any] = []
    parts = text.split(",")
    while parts:
        written = parts.pop(0)
        while (call := _read_call(written)) is None:  # that comma was inside the call
            if not parts:
                raise InputError("Write a call as tool, or as tool(name='text', count=2).")
            written += f",{parts.pop(0)}"
        if call["name"]:
            calls.append(call if len(call) > 1 else call["name"])
    return calls


def _read_call(text: str) -> dict[str, Any] | None:
    """Return None for a call whose arguments are not whole."""
    turn = re.search(r" in turn (\d+)\s*$", text)
    name, opens, arguments = text[: turn.start() if turn else None].partition("(")
    call: dict[str, Any] = {"name": name.strip()}
    if opens:
        call["arguments"] = _read_arguments(arguments)
    if turn:
        call["turn"] = int(turn[1])
    return None if None in call.values() else call


def _read_arguments(text: str) -> dict[str, Any] | None:
    """Read what follows a call's bracket as a mapping, since a key such as `from` could not be in a Python call."""
    inside, closes, after = text.rpartition(")")
    mapping = _QUOTED_OR_KEY.sub(lambda found: f"{found[1]!r}:" if found[1] else found[0], inside)
    try:
        given = ast.literal_eval(f"{{{mapping}}}")
    except (SyntaxError, ValueError, TypeError):
        return None
    return dict(plain(given)) if closes and not after.strip() and isinstance(given, dict) else None


class EditableMessage(NamedTuple):
    speaker: str
    text: str
    place: int | None
    """Its index in the history, or None for the case's own message."""


def with_labels(project: Project, draft: Draft, labels: dict[str, Any]) -> Draft:
    return edited(draft, expected=relabelled(project, draft.suite, draft.case.expected_output, labels))


def relabelled(project: Project, suite: str, old: Mapping[str, Any], labels: dict[str, Any]) -> dict[str, Any]:
    """Return an expectation with new labels. New categories also get the agent that `select` gives them, or none.

    A tool that was expected already, and is given by its name alone, keeps its arguments.
    """
    if isinstance(labels.get("categories"), list) and "agent" not in labels:
        if sorted(labels["categories"]) == sorted(old.get("categories", ())):
            return {**old, **labels}
        router = Router.of(project) if project.config.routing.select else None
        agent = router.agent_for(frozenset(labels["categories"])) if router else None
        return {**labels, **({"agent": agent} if agent else {})}
    if project.suite(suite).kind != "agent":
        return labels
    if isinstance(labels.get("tools"), list):
        labels = {**labels, "tools": with_old_arguments(labels["tools"], old.get("tools") or ())}
    return {**old, **labels}


def with_rubric(project: Project, draft: Draft, rubric: str) -> Draft:
    """Return an agent draft with this rubric beside its other checks. A blank one removes the rubric."""
    if project.suite(draft.suite).kind != "agent":
        raise InputError(f"Draft {draft.id} is not for an agent suite, so it takes no rubric.")
    others = {key: value for key, value in draft.case.expected_output.items() if key != "rubric"}
    return edited(draft, expected={**others, "rubric": rubric.strip()} if rubric.strip() else others)


def with_semantic_toggled(project: Project, draft: Draft) -> Draft:
    """Mark a routing draft as the job of the app's fallback and not of its router, or take the mark off."""
    if project.suite(draft.suite).kind != "routing":
        raise InputError(f"Draft {draft.id} is not for a routing suite, so it cannot be marked semantic.")
    metadata = dict(draft.case.metadata)
    if not metadata.pop("semantic", False):
        metadata["semantic"] = True
    return draft.model_copy(update={"case": draft.case.model_copy(update={"metadata": metadata})})


def with_calls(project: Project, draft: Draft, text: str) -> Draft:
    """Return an agent draft that expects just these calls, as they are typed. With none typed, it expects no call."""
    calls = [call if isinstance(call, dict) else {"name": call} for call in read_calls(text)]
    return with_labels(project, draft, {"tools": calls})


def history_of(inputs: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return a case's history, which is empty if the file does not hold a list of mappings there."""
    history = inputs.get("history")
    return history if isinstance(history, list) and all(isinstance(item, dict) for item in history) else []


def messages_of(inputs: Mapping[str, Any]) -> list[EditableMessage]:
    """Return what a reviewer can reword in place: each message of the history, and then the case's own."""
    found = [
        EditableMessage(speaker, str(item[speaker]), index)
        for index, item in enumerate(history_of(inputs))
        for speaker in ("user", "agent")
        if item.get(speaker) is not None
    ]
    if inputs.get("turns"):
        return [*found, EditableMessage("user", str(inputs["turns"][-1]), None)]
    return found if found and "message" not in inputs else [*found, EditableMessage("user", main_text(inputs), None)]


def with_message(project: Project, draft: Draft, message: EditableMessage, text: str) -> Draft:
    """Return the draft with one message reworded. Blank text removes a message of the history, and keeps any other."""
    inputs, text = draft.case.inputs, text.strip()
    if message.place is None:
        return edited(draft, inputs=with_text(inputs, text)) if text else draft
    history = [*inputs["history"]]
    history[message.place : message.place + 1] = [{message.speaker: text}] if text else []
    try:
        return _with_case(project, draft, {"inputs": {**inputs, "history": history}})
    except InvalidCase as error:
        raise InputError(f"Nothing was changed: {error}") from None


def labels_on_card(draft: Draft) -> list[str]:
    """Return the categories and tools that a draft mentions, which a reviewer may want as its labels."""
    if "categories" in draft.case.expected_output or "categories" in draft.observed:
        return list(draft.observed.get("categories") or ())
    called = [str(step.get("tool")) for step in draft.observed.get("steps") or () if isinstance(step, dict)]
    got = [tool for each in draft.evidence if each.got != NO_TOOL for tool in each.got.split("+") if tool]
    return [*called, *got, *draft.tools_of_route]


def read_expected(project: Project, suite: str, text: str) -> dict[str, Any]:
    """Parse `--expected`: a YAML mapping, `dimension=label` pairs, or bare labels with commas between."""
    config = project.suite(suite)
    if re.match(r"\s*\{" + (r"|\s*\w+:\s" if config.kind == "agent" else ""), text):
        return dict(yaml_io.load(text, "--expected").data)
    if config.kind == "agent":
        return {"tools": read_calls(text.strip("[] "))}
    parts = [part.strip() for part in text.strip("[] ").split(",") if part.strip()]
    if config.kind == "routing":
        return {"categories": parts}
    pairs = (part.rpartition("=") for part in parts)
    return {name.strip() or next(iter(config.dimensions)): label.strip() for name, _, label in pairs}


def with_flags(
    project: Project,
    draft: Draft,
    message: str | None,
    expected: str | None,
    suite: str | None,
    rubric: str | None = None,
) -> Draft:
    """Return the draft as changed by `promote --message --expected --suite --rubric`."""
    before = project.config.suites.get(draft.suite)
    if suite and before and project.suite(suite).kind != before.kind:
        raise InputError(f"Draft {draft.id} is for a suite of kind {before.kind}, and `{suite}` is not one.")
    draft = edited(draft, suite=suite, inputs=with_text(draft.case.inputs, message) if message else None)
    draft = draft if rubric is None else with_rubric(project, draft, rubric)
    return draft if expected is None else with_labels(project, draft, read_expected(project, draft.suite, expected))


def hideable_words(draft: Draft) -> list[str]:
    """Return the words of a draft that are not stand-ins already: the marked ones, then the least ordinary."""
    found: dict[str, str] = {}
    inputs = [value for key, value in draft.case.inputs.items() if key not in ("context", "history")]
    steps = [step for step in draft.observed.get("steps") or () if isinstance(step, dict)]
    events = [
        value for each in (*history_of(draft.case.inputs), *steps) for key, value in each.items() if key != "tool"
    ]
    said = [draft.earlier_turn, draft.observed.get("answer"), *(each.message for each in draft.evidence)]
    for _, value in leaves([inputs, events, said]):
        if isinstance(value, str) or type(value) is int:
            covered = stand_ins.places(str(value))
            for word in re.finditer(r"[^\W_](?:[\w.@/-]*[^\W_])?", str(value)):
                if not any(start <= word.start() < end for start, end in covered):
                    found.setdefault(word.group().lower(), word.group())
    marked = {word.lower(): word for word in (*rare_words(draft), *common_values(draft))}
    others = (word for key, word in found.items() if key not in marked)
    return [*marked.values(), *sorted(others, key=lambda word: (is_ordinary(folded(word)), word.islower()))]


def with_word_hidden(sanitiser: Sanitiser, draft: Draft, word: str) -> Draft:
    """Replace a word that the detectors missed with a stand-in."""
    return _with_word_replaced(draft, word, lambda parts: sanitiser.hide(parts, word))


def with_word_restored(draft: Draft, stand_in: str, word: str) -> Draft:
    """Put a harmless word back wherever its stand-in is."""
    pattern = re.compile(rf"(?<![^\W_]){re.escape(stand_in)}(?![^\W_])", re.IGNORECASE)

    def restore(piece: walk.Piece) -> str:
        return pattern.sub(
            lambda found: word if found[0] == stand_in else stand_ins.match_case(found[0], word), piece[0]
        )

    return _with_word_replaced(draft, stand_in, lambda parts: walk.rewritten(parts, restore))


def _with_word_replaced(draft: Draft, word: str, replace: Callable[[Any], Any]) -> Draft:
    """Return the draft with its texts passed through `replace`, and the word gone from its name, group and lists."""
    group, case = draft.group, draft.case
    parts = [
        case.inputs,
        case.expected_output,
        draft.observed,
        draft.earlier_turn,
        draft.why,
        group.description,
        group.trigger,
        [each.model_dump() for each in draft.evidence],
        common_values(draft),
    ]
    inputs, expected, observed, earlier, why, description, trigger, evidence, common = replace(parts)
    is_in_name = word_pattern([re.sub(r"[\W_]+", "-", word)]).search(case.name)
    name = f"{group.kind}-{draft.id[:6]}" if is_in_name else case.name
    is_its_word = group.baseline and word_pattern([word]).search(group.baseline.word or "")
    baseline = None if is_its_word or trigger != group.trigger else group.baseline
    fix = None if group.fix and word_pattern([word]).search(group.fix.model_dump_json()) else group.fix
    about = {"description": description, "trigger": trigger, "baseline": baseline, "fix": fix}
    changes = {
        "case": case.model_copy(update={"name": name, "inputs": inputs, "expected_output": expected}),
        "group": group.model_copy(update=about),
        "evidence": [Evidence(**each) for each in evidence],
        "guards": [each for each in draft.guards if not word_pattern([word]).search(each.model_dump_json())],
    }
    hidden = draft.model_copy(update={**changes, "observed": observed, "earlier_turn": earlier, "why": why})
    return with_lists_updated(hidden, common)


def in_editor(project: Project, draft: Draft, unfinished: dict[str, str]) -> Draft:
    """Open the case in $VISUAL or $EDITOR. The file is in `drafts/`, which git ignores, and is removed after.

    An edit with a mistake in it is left in `unfinished`, and the next one starts from it.
    """
    path = project.drafts_folder / f".editing-{draft.id}.yaml"
    current = yaml_io.dump(draft.case.model_dump(include={"inputs", "expected_output", "metadata"}))
    files.write(path, unfinished.pop(draft.id, current))
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    try:
        if subprocess.run([*shlex.split(editor), str(path)], check=False).returncode:
            raise InputError("The editor ended with an error, so nothing was changed.")
        text = files.read_text(path)
    except (OSError, ValueError):
        raise InputError(f"`{editor}` could not be started. Set $EDITOR.") from None
    finally:
        path.unlink(missing_ok=True)
    try:
        return _with_case(project, draft, yaml_io.load(text, "your edit").data)
    except (InputError, InvalidCase) as error:
        unfinished[draft.id] = text
        raise InputError(f"{error} E goes back to your edit.") from None


def _with_case(project: Project, draft: Draft, data: Any) -> Draft:
    is_sound = isinstance(data, dict) and "inputs" in data and data.keys() <= {"inputs", "expected_output", "metadata"}
    if not is_sound or not all(isinstance(part, dict) for part in data.values()):
        raise InputError("Keep `inputs`, `expected_output` and `metadata`, each as a mapping.")
    name = fitting_name(draft, data.get("expected_output", draft.case.expected_output))
    case = draft.case.model_copy(update={**data, "name": name})
    parse_case({**case.model_dump(), "expected_output": case.expected_output or None}, project.suite(draft.suite))
    return draft.model_copy(update={"case": case})


ROUTER_WAS_RIGHT = "the router was right"
_KIND = "agent_slip"


def is_misroute(project: Project, draft: Draft) -> bool:
    """Return whether the draft says that the router's answer was wrong."""
    is_routing = project.suite(draft.suite).kind == "routing"
    return is_routing and draft.group.weight > 0 and isinstance(draft.observed.get("categories"), list)


def needs_tool(project: Project, draft: Draft) -> bool:
    """Return whether a person must say which tool the router's answer stands for."""
    is_moved = project.config.agent_suite is not None and is_misroute(project, draft)
    return is_moved and bool(draft.observed["categories"]) and len(draft.tools_of_route) != 1


def as_agent_draft(project: Project, draft: Draft, tool: str | None) -> Draft | None:
    """Return a new draft that expects the router's tool, or no tool if it chose nothing. None with no agent suite.

    It has an id of its own, so that the routing draft can be rejected for good whatever becomes of this one.
    """
    if not is_misroute(project, draft):
        raise InputError(f"Draft {draft.id} is not about a wrong route, so there is no router to side with.")
    suite = project.config.agent_suite
    if suite is None:
        return None
    if not tool and needs_tool(project, draft):
        choices = f": {', '.join(draft.tools_of_route)}" if draft.tools_of_route else ""
        raise InputError(f"Draft {draft.id}: say which tool the agent should have called, with --tool{choices}.")
    tools, new_id = [tool] if tool else draft.tools_of_route, digest(suite, draft.id)
    category = " and ".join(map(str, draft.observed["categories"])) or "nothing"
    group = {
        "key": digest(suite, _KIND, category),
        "kind": _KIND,
        "category": category,
        "trigger": None,
        "description": "a reviewer found that the router was right, and that the agent made a mistake",
        "count": 1,
        "round": 1,
    }
    origin = {"signal": draft.group.signal, "draft": new_id, "seen": 1}
    common = {"common": values} if (values := common_values(draft)) else {}
    moved = draft.model_copy(
        update={
            "id": new_id,
            "suite": suite,
            "group": draft.group.model_copy(update=group),
            "why": f"the router chose {category}, but {draft.why}",
            "observed": {},
            "reproduces": None,
            "settings": None,
            "guards": [],
            "case": DraftCase(
                name=f"agent-slip-{new_id[:6]}",
                inputs={"message": draft.case.inputs.get("message")},
                expected_output={"tools": tools},
                metadata={"slices": [_KIND], "origin": origin, **common},
            ),
        }
    )
    is_sanitised = not draft.is_edited and set(tools) <= set(draft.tools_of_route)
    return moved.sealed() if is_sanitised else moved


def edited(
    draft: Draft,
    *,
    inputs: dict[str, Any] | None = None,
    expected: dict[str, Any] | None = None,
    suite: str | None = None,
) -> Draft:
    """Return a changed copy of a draft. Its id stays, so that the row it came from is not drafted again."""
    expected = draft.case.expected_output if expected is None else expected
    changes = {
        "name": fitting_name(draft, expected),
        "inputs": inputs or draft.case.inputs,
        "expected_output": expected,
    }
    return draft.model_copy(update={"case": draft.case.model_copy(update=changes), "suite": suite or draft.suite})


def fitting_name(draft: Draft, expected: Mapping[str, Any]) -> str:
    """Return the name for a case that expects this. A mined name describes the fault, so new labels replace it."""
    old, new = labels_in(draft.case.expected_output), labels_in(expected)
    if old is None or old == new:
        return draft.case.name
    stem = slug(" ".join(new or ())) or "none"
    return f"{stem}-{draft.id[:6]}"
