"""`show` and `draft`: from a conversation that someone knows went wrong, to a draft."""

from __future__ import annotations

import shlex
from typing import Annotated

import typer

from tracegold_cli import arguments

Name = Annotated[
    str, typer.Argument(metavar="CONVERSATION", help="A conversation's id, or a row's, a trace's or a draft's.")
]
Source = Annotated[str | None, typer.Option(metavar="NAME", help="A source, or a file. By default, every source.")]


def show(
    conversation: Name,
    full: Annotated[bool, typer.Option("--full", help="Print long results and the instructions whole.")] = False,
    source: Source = None,
    as_json: arguments.Json = False,
    config: arguments.Config = None,
) -> None:
    """Print a conversation, sanitised, with a number on each of the agent's steps."""
    import json

    from tracegold_cli import output
    from tracegold_miner.review import cards, pointing

    project = arguments.open_project(config)
    opened = pointing.open_conversation(project, conversation, source)
    if as_json:
        output.json_line(opened.transcript.to_dict())
        return
    output.table(cards.transcript(opened.transcript, opened.step, full))

    example = pointing.example_reading(project, opened)
    command = ["tracegold", "draft", conversation, *(["--source", source] if source else [])]
    command += ["--config", str(given)] if (given := config or arguments.chosen.config) else []
    command += ["--step", str(example.step), "--expected", json.dumps(example.expected_output, ensure_ascii=False)]
    output.say(f"\n{_EXPECTATIONS}\n  {shlex.join(command)}")


_EXPECTATIONS = """\
To make a test, give the step that went wrong, and what should hold from there on:
  {forbidden_tools: [{name: TOOL, arguments: {…}}]}   it must not make this call
  {tools: [{name: TOOL, arguments: {…}}]}             it must make this call
  {allowed_writes: []}                                it must change nothing
Adapt this command. Its step is only an example:"""


def draft(
    conversation: Name,
    step: Annotated[int, typer.Option(metavar="N", help="The step that went wrong, as `show` numbers it.")],
    expected: Annotated[
        str | None,
        typer.Option(metavar="YAML", help="What should hold, in `show`'s stand-ins. Or the calls: tool(key='value')."),
    ] = None,
    rubric: Annotated[str | None, typer.Option(metavar="TEXT", help="What a judge should find that it did.")] = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="What went wrong. The case is named after it.")] = "",
    suite: Annotated[str | None, typer.Option(metavar="NAME", help="By default, the first agent suite.")] = None,
    source: Source = None,
    as_json: arguments.Json = False,
    config: arguments.Config = None,
) -> None:
    """Make a draft that resumes a conversation just before one of its steps."""
    from tracegold_cli import output
    from tracegold_miner.drafts.readings import Reading
    from tracegold_miner.report.wording import expectation
    from tracegold_miner.review import pointing

    project = arguments.open_project(config)
    suite = pointing.agent_suite(project, suite)
    wanted = pointing.expectation_from(project, suite, expected, rubric)
    opened = pointing.open_conversation(project, conversation, source)
    made, is_new = pointing.add_draft(project, opened, Reading(step=step, cause=reason, expected_output=wanted), suite)
    lines = [
        f"{'Drafted' if is_new else 'Already drafted:'} {made.id}, for {made.suite}.",
        f"From step {step} on: {expectation(made.case.expected_output)}.",
        f"Next: `tracegold review --group {made.group.key}` to read it, or `tracegold promote {made.id}`.",
    ]
    output.result(as_json, made.summary(), "\n".join(lines))
