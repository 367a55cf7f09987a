"""`drafts` and its commands."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from tracegold_cli import arguments as a

drafts_app = typer.Typer(rich_markup_mode=None)
Identity = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Your private key. By default, ~/.config/tracegold/identity.txt.")
]


@drafts_app.callback(invoke_without_command=True)
def drafts(context: typer.Context, as_json: a.Json = False, config: a.Config = None) -> None:
    """List the pending drafts, prune them, or move them between machines, encrypted."""
    a.chosen.config = config or a.chosen.config
    if context.invoked_subcommand:
        return
    from tracegold_cli import output
    from tracegold_miner.curation.expectations import reassessed
    from tracegold_miner.report import overview
    from tracegold_miner.store.drafts import Drafts

    project = a.open_project(config)
    stored, damaged = Drafts(project).pending()
    pending = [reassessed(project, draft) for draft in stored]
    if as_json:
        output.json_line([draft.summary() for draft in pending])
    else:
        output.show([overview.waiting(pending)])
        output.say("Next: `tracegold review`, or `tracegold promote ID`." if pending else "Next: `tracegold mine`.")
    output.warn(damaged)


@drafts_app.command()
def prune(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list them.")] = False,
    as_json: a.Json = False,
    config: a.Config = None,
) -> None:
    """Remove the pending drafts whose fault is gone."""
    from dataclasses import replace

    from tracegold.util.text import counted
    from tracegold_cli import bridge, output
    from tracegold_miner.curation import pruning
    from tracegold_miner.report import overview

    project = a.open_project(config)
    gone, damaged = pruning.prune(project, bridge.scorer(project), dry_run)
    title = f"{counted(len(gone), 'draft')} passing today {'would be ' * dry_run}removed"
    if as_json:
        output.json_line({"pruned": [draft.id for draft in gone]})
    else:
        output.show([replace(overview.waiting(gone), title=title)], rows=40)
    output.warn(damaged)


@drafts_app.command()
def keygen(identity: Identity = None, as_json: a.Json = False) -> None:
    """Make your key for opening packs, and print its public half."""
    from tracegold_cli import output
    from tracegold_miner.store import packs

    path = identity or packs.default_identity()
    public, is_new = packs.keygen(path)
    output.note(
        f"{'Wrote your private key to' if is_new else 'You already have a key, in'} {path}. "
        "Add this to `drafts.recipients`:"
    )
    output.json_line({"recipient": public, "identity": str(path)}) if as_json else output.say(public)


@drafts_app.command()
def pack(
    file: Annotated[Path, typer.Argument(metavar="FILE")], as_json: a.Json = False, config: a.Config = None
) -> None:
    """Encrypt the pending drafts to the config's recipients."""
    from tracegold.util.text import counted
    from tracegold_cli import output, output_files
    from tracegold_miner.store import packs

    project = a.open_project(config)
    output_files.prepare(project, file)
    count, damaged = packs.pack(project, file)
    output.json_line({"packed": count}) if as_json else output.say(f"Packed {counted(count, 'draft')} into {file}.")
    output.warn(damaged)


@drafts_app.command()
def unpack(
    packed: Annotated[list[Path], typer.Argument(metavar="FILE...")],
    identity: Identity = None,
    as_json: a.Json = False,
    config: a.Config = None,
) -> None:
    """Merge packs into drafts/. Decided drafts are skipped, and local ones are kept."""
    from tracegold_cli import output
    from tracegold_miner.store import packs

    counts = packs.unpack(a.open_project(config), packed, identity or packs.default_identity())
    if as_json:
        output.json_line({key: counts[key] for key in ("added", "decided", "kept")})
    else:
        output.say(
            f"{counts['added']} added, {counts['decided']} already decided, {counts['kept']} "
            "already here. Next: `tracegold review`."
        )
