"""What the reviewer shows of a draft. Everything is built as Text, so nothing in a draft is read as markup."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from rich.table import Table
from rich.text import Text

from tracegold.agent.expectations import VacuousCase
from tracegold.agent.trajectory import describe_call
from tracegold.cases import main_text
from tracegold.util.text import one_line, printable, word_pattern
from tracegold.util.values import as_text
from tracegold_miner.drafts.draft import GUARD, NO_TOOL, Draft
from tracegold_miner.drafts.scoring import Score
from tracegold_miner.drafts.transcript import Transcript
from tracegold_miner.report.wording import expectation, fix_action, fix_rows
from tracegold_miner.review import edits
from tracegold_miner.review.edits import history_of
from tracegold_miner.sanitise import stand_ins

Line = tuple[str, Text]
STAND_IN, TRIGGER, FAULT = "underline cyan", "bold black on yellow", "bold white on red"
RARE = "bold reverse magenta"


class Fold(NamedTuple):
    """How long results are cut."""

    keeps: int
    unfold: str
    """What to press or type to see the rest."""


ON_CARD, IN_TRANSCRIPT, PRINTED = Fold(40, "f"), Fold(120, "f"), Fold(240, "--full")


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def marked(text: str, trigger: str | None = None) -> Text:
    """Return a text with its stand-ins and its trigger highlighted."""
    shown = plain(text)
    for start, end in stand_ins.places(shown.plain):
        shown.stylize(STAND_IN, start, end)
    for found in re.finditer(re.escape(trigger), shown.plain, re.IGNORECASE) if trigger else ():
        shown.stylize(TRIGGER, *found.span())
    return shown


def _data(value: Any, fold: Fold | None, style: str = "") -> Text:
    """Return a result. With a `fold`, a long one is cut, and says how much more there is."""
    shown = marked(" ".join(as_text(value).split()) if fold else as_text(value))
    shown.stylize_before(style)
    if fold is None or len(shown) <= 2 * fold.keeps:
        return shown
    return shown[: fold.keeps] + plain(f"… {len(shown) - fold.keeps:,} more ({fold.unfold})", "yellow")


def _call(step: Mapping[str, Any], fold: Fold | None) -> Text:
    """Return a call and its outcome. In a history, `error` is the error; in a logged step, it is a flag."""
    shown = marked(describe_call(str(step.get("tool")), step.get("arguments") or {}))
    error = step.get("error")
    result = error if isinstance(error, str) else step.get("result")
    if step.get("executed") is False:
        return shown + plain(" → not run", "dim")
    if error:
        return shown + plain(" ✗ ", "red") + _data("failed" if result is None else result, fold, "red")
    return shown if result is None else shown + plain(" → ", "dim") + _data(result, fold, "dim")


def input_lines(inputs: Mapping[str, Any], trigger: str | None = None, fold: Fold | None = None) -> Iterator[Line]:
    """Yield what the system is given, with what was said last at the end. A history is shown as a conversation."""
    history = history_of(inputs)
    for item in history:
        speaker = next((key for key in ("user", "agent") if item.get(key) is not None), None)
        if speaker:
            yield speaker.capitalize(), marked(str(item[speaker]), trigger)
        else:
            yield "Call", _call(item, fold)
    turns = inputs.get("turns") or ([] if history and inputs.get("message") is None else [main_text(inputs)])
    for number, turn in enumerate(turns, 1):
        yield "User" if history else "Input" if number == len(turns) else f"Turn {number}", marked(str(turn), trigger)


def transcript_line(item: Mapping[str, Any], at_fault: int | None, fold: Fold | None) -> Line:
    if "tool" in item:
        speaker, text = "Call", _call(item, fold)
    else:
        speaker = "User" if "user" in item else "Agent"
        text = marked(item[speaker.lower()]) or plain("(no answer)", "dim")
    if "step" not in item:
        text.stylize_before("bold")
        return speaker, text
    return f"{'▶ ' * (item['step'] == at_fault)}{item['step']} {speaker:>5}", text


def transcript(shown: Transcript, at_fault: int | None, full: bool) -> Table:
    """Draw a whole conversation for printing."""
    fold = None if full else PRINTED
    lines = [("Instructions", _data(shown.instructions, fold, "dim"))] if shown.instructions else []
    if shown.tools:
        lines.append(("Tools", plain(", ".join(str(tool["name"]) for tool in shown.tools), "dim")))
    for item in shown.conversation:
        if "user" in item and lines:
            lines.append(("", Text()))
        lines.append(transcript_line(item, at_fault, fold))
    return grid(lines)


def setting_lines(inputs: Mapping[str, Any], fold: Fold | None = None) -> Iterator[Line]:
    """Yield the inputs that nobody said: the context, the carried columns and the stubs."""
    if inputs.get("context"):
        yield "Context", marked(as_text(inputs["context"]))
    for name, value in inputs["extra"].items() if isinstance(inputs.get("extra"), dict) else ():
        yield one_line(name, 28), marked(as_text(value))
    for name, value in inputs["tool_results"].items() if isinstance(inputs.get("tool_results"), dict) else ():
        yield "Stub", plain(f"{name} → ") + _data(value, fold, "dim")


def _answered(draft: Draft) -> Iterator[Line]:
    answer = expectation(draft.observed) if draft.observed else "not recorded"
    yield "Unedited" if draft.is_edited else "Answered", plain(answer, "red" if draft.group.weight else "")


def _logged_run(draft: Draft, fold: Fold | None) -> Iterator[Line]:
    steps = [step for step in draft.observed.get("steps") or () if isinstance(step, dict)]
    if draft.observed.get("steps") == []:
        yield "Called", plain(NO_TOOL, "red" if draft.group.weight else "")
    lines = [(f"Step {number}", _call(step, fold)) for number, step in enumerate(steps, 1)]
    if answer := draft.observed.get("answer"):
        # After a faulty call, a long answer would push that call off the screen.
        follows_fault = draft.faulty_step is not None and draft.faulty_step < len(steps)
        lines.append(("Answer", _data(answer, fold if follows_fault else None)))
    for index, (name, text) in enumerate(lines):
        is_faulty = draft.group.weight and index == draft.faulty_step
        yield (f"▶ {name}", Text.assemble(text, " ", ("at fault", FAULT))) if is_faulty else (name, text)


def _proposal(draft: Draft, vacuous: VacuousCase | None) -> Iterator[Line]:
    if draft.case.expected_output or not vacuous:
        proposed = marked(expectation(draft.case.expected_output))
        proposed.style = "dim" if vacuous else "bold green"
        yield "Proposed", proposed
    if vacuous:
        so_far = f" As it is, {vacuous.value}." if draft.case.expected_output else ""
        advice = f"The right behaviour is not known.{so_far} Say what it is, with a key below."
        yield "Needs", plain(advice, "bold yellow")


def _fix(draft: Draft) -> Iterator[Line]:
    if fix := draft.group.fix:
        effect = f"fixes {fix_rows(fix, fix.fixes)}, breaks {fix_rows(fix, fix.breaks)}"
        yield "Tested fix", plain(f"{fix_action(fix, draft.group.place)}: {effect}")


def _evidence(draft: Draft) -> Iterator[Line]:
    for number, each in enumerate(draft.evidence):
        got = plain(f"  ⇒ {each.got or NO_TOOL}", "dim")
        yield "" if number else "Similar", marked(each.message) + got


def with_rare_marked(draft: Draft, lines: Iterable[Line]) -> Iterator[Line]:
    """Yield the lines with the draft's rare words highlighted."""
    pattern = word_pattern(draft.rare)
    for name, text in lines:
        text.highlight_regex(pattern, RARE)
        yield name, text


def numbered_words(draft: Draft) -> dict[str, str]:
    """Return the word that each digit key replaces: the rare words first, and then the common values."""
    words = dict.fromkeys([*edits.rare_words(draft), *edits.common_values(draft)])
    return dict(zip("123456789", words, strict=False))


def _left_in(draft: Draft) -> Iterator[Line]:
    keys = {word: f"{key} " for key, word in numbered_words(draft).items()}
    for name, words in (("Rare in log", edits.rare_words(draft)), ("Common in log", edits.common_values(draft))):
        shown = (Text.assemble((keys.get(word, ""), "bold yellow"), plain(word)) for word in words)
        if words:
            yield name, Text("  ").join(shown)
    if keys:
        yield "", plain("If one is personal, its digit or x replaces it everywhere.", "dim")
    if draft.left_out:
        yield "Left out", plain("Asides or prose that the case does not seem to need. o shows the original.", "dim")


def card(
    draft: Draft,
    kind: str,
    nearest: Mapping[str, Any] | None,
    results: list[Line],
    vacuous: VacuousCase | None = None,
    fold: Fold | None = ON_CARD,
) -> Table:
    """Draw a draft. `results` are what scoring and the search for personal data have found so far."""
    reproduces = {
        True: plain("yes", "green"),
        False: plain("no: the fault went with the personal data, or is fixed", "yellow"),
        None: plain("not known", "dim"),
    }
    inputs, resumes = draft.case.inputs, bool(history_of(draft.case.inputs))
    said, setting = input_lines(inputs, draft.group.trigger, fold), setting_lines(inputs, fold)
    lines: list[Line] = [
        *([("Earlier turn", marked(draft.earlier_turn))] if draft.earlier_turn else []),
        *([*setting, *said] if resumes else [*said, *setting]),
        ("", plain("── the case resumes here; the log went on ──" if resumes else "", "dim")),
        *(_logged_run(draft, fold) if kind == "agent" else _answered(draft)),
        *([("", Text())] if resumes else []),
        *_proposal(draft, vacuous),
        *([("Why", marked(draft.why))] if draft.why else []),
        *([("Broke rule", marked(draft.group.rule))] if draft.group.rule else []),
        *_fix(draft),
        *_left_in(draft),
        *([] if draft.is_edited or vacuous or draft.group.fault else [("Reproduces", reproduces[draft.reproduces])]),
        *results,
        *([("", Text()), *_evidence(draft)] if draft.evidence else []),
    ]
    if nearest:
        expected = nearest.get("expected_output")
        summary = one_line(expectation(expected), 60) if isinstance(expected, dict) else ""
        lines += [
            ("", Text()),
            ("Nearest case", plain(f"{one_line(main_text(nearest['inputs']), 120)}  ⇒ {summary}", "dim")),
        ]
    return grid(list(with_rare_marked(draft, lines)))


def today(draft: Draft, score: Score | None) -> Line:
    """Say how the case does against today's code, and so which status it will get."""
    if score is None:
        said = "not judged here" if draft.case.expected_output.get("rubric") else "not run here"
    elif score.passed:
        said = "passes"
    else:  # the card already shows how an unedited draft fails
        said = "fails" if draft.reproduces and not draft.is_edited else one_line(score.why, 150)
    is_locked = draft.group.kind == GUARD or (score and score.passed)
    return "Today", plain(f"{said}; it will be {'locked' if is_locked else 'open'}")


def grid(lines: list[Line]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", justify="right", no_wrap=True, min_width=12)
    table.add_column(overflow="fold")
    for heading, text in lines:
        table.add_row(plain(heading), text)
    return table


def heading(draft: Draft) -> Text:
    group = draft.group
    if group.fault:
        return Text.assemble(plain("Guard ", "bold magenta"), plain(group.description))
    return Text.assemble(
        plain(f"{group.count:,}× ", "bold"), plain(f"{group.category}  ", "bold magenta"), plain(group.description)
    )
