"""How well fragments are told from messages that stand alone.

    python benchmarks/fragments.py DATA

DATA holds fragments.jsonl, lines of {text, fragment}; log.jsonl, single requests with their tools; and optionally
dialogues.jsonl, a log with sessions.
"""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterable
from pathlib import Path

from tracegold.project import Project
from tracegold_miner.rows import Interaction, Window
from tracegold_miner.signals.fragments import is_fragment, reads_as_follow_up
from tracegold_miner.sources.open_log import Rows, file_log


def share(flags: Iterable[bool]) -> str:
    flags = list(flags)
    return f"{sum(flags) / len(flags):.3f} of {len(flags):,}"


def read(path: Path) -> list[Interaction]:
    return list(Rows(Project.bare(), file_log(str(path)), Window()))


def compare(title: str, rows: list[Interaction]) -> None:
    text, conversation = share(reads_as_follow_up(row.message) for row in rows), share(map(is_fragment, rows))
    print(f"{title}, left out: by text {text}; with the conversation {conversation}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    with (data / "fragments.jsonl").open(encoding="utf-8") as file:
        rows = [json.loads(line) for line in file]
    left_out = share(reads_as_follow_up(row["text"]) for row in rows if row["fragment"])
    kept = share(not reads_as_follow_up(row["text"]) for row in rows if not row["fragment"])
    print(f"Fragments left out {left_out}; self-contained kept {kept}")
    requests = [row for row in read(data / "log.jsonl") if row.tools]
    compare("Single requests", requests)
    if (data / "dialogues.jsonl").exists():
        turns = read(data / "dialogues.jsonl")
        compare("Opening turns", [turn for turn in turns if turn.opens_conversation])
        compare("Later turns with a call", [turn for turn in turns if turn.previous and turn.tools])


if __name__ == "__main__":
    main()
