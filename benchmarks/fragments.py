"""How well fragments are told from messages that stand alone.

    python benchmarks/fragments.py DATA

DATA holds fragments.jsonl, lines of {text, fragment}; log.jsonl, single requests with their tools; and optionally
dialogues.jsonl, a log with sessions.
"""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from tracegold.project import Project
from tracegold_miner.rows import Interaction, Window
from tracegold_miner.signals.fragments import is_fragment, reads_as_follow_up
from tracegold_miner.sources.open_log import Rows, file_log
from tracegold_miner.text.tool_predictor import Example, ToolPredictor


def share(flags: Iterable[bool]) -> str:
    flags = list(flags)
    return f"{sum(flags) / len(flags):.3f} of {len(flags):,}"


def read(path: Path) -> list[Interaction]:
    return list(Rows(Project.bare(), file_log(str(path)), Window()))


def categories(row: Interaction) -> tuple[str, ...]:
    return tuple(sorted({step.tool.split("_")[0] for step in row.tools}))


def learn(rows: Iterable[Interaction]) -> ToolPredictor | None:
    """Learn as the routing signal does with `meaning: words`."""
    return ToolPredictor.learn(
        (Example(r.message, categories(r)) for r in rows if r.tools and not is_fragment(r)), None
    )


def compare(title: str, rows: list[Interaction], predictor: ToolPredictor | None) -> None:
    text, conversation = share(reads_as_follow_up(row.message) for row in rows), share(map(is_fragment, rows))
    predicted = share(is_fragment(row, predictor, categories(row)) for row in rows)
    print(f"{title}, left out: by text {text}; with the conversation {conversation}; and the predictor {predicted}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    with (data / "fragments.jsonl").open(encoding="utf-8") as file:
        rows = [json.loads(line) for line in file]
    for name, part in (("All rows", rows), ("Every fourth row", rows[3::4])):
        left_out = share(reads_as_follow_up(row["text"]) for row in part if row["fragment"])
        kept = share(not reads_as_follow_up(row["text"]) for row in part if not row["fragment"])
        print(f"{name}: fragments left out {left_out}; self-contained kept {kept}")
    requests = [row for row in read(data / "log.jsonl") if row.tools]
    predictor = learn(requests)
    compare("Single requests", requests, predictor)
    compare("The same as later turns", [replace(row, previous=Interaction("Hello")) for row in requests], predictor)
    if (data / "dialogues.jsonl").exists():
        turns = read(data / "dialogues.jsonl")
        predictor = learn(turns)
        compare("Opening turns", [turn for turn in turns if turn.opens_conversation], predictor)
        compare("Later turns with a call", [turn for turn in turns if turn.previous and turn.tools], predictor)


if __name__ == "__main__":
    main()
