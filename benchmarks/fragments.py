"""How well fragments are told from messages that stand alone.

    python benchmarks/fragments.py DATA

DATA holds fragments.jsonl, lines of {text, fragment}, and optionally dialogues.jsonl, a log with sessions.
"""

from __future__ import annotations

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

from tracegold.project import Project
from tracegold_miner.model.interaction import Window
from tracegold_miner.signals.follow_ups import is_follow_up
from tracegold_miner.signals.fragments import is_fragment
from tracegold_miner.sources.opening import file_log
from tracegold_miner.sources.peeking import Rows


def share(flags: Sequence[bool]) -> str:
    return f"{sum(flags) / len(flags):.3f} of {len(flags):,}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    with (data / "fragments.jsonl").open(encoding="utf-8") as file:
        rows = [json.loads(line) for line in file]
    for name, part in (("All rows", rows), ("Every fourth row", rows[3::4])):
        left_out = [is_follow_up(row["text"]) for row in part if row["fragment"]]
        kept = [not is_follow_up(row["text"]) for row in part if not row["fragment"]]
        print(f"{name}: fragments left out {share(left_out)}; self-contained kept {share(kept)}")
    if (data / "dialogues.jsonl").exists():
        turns = list(Rows(Project.bare(), file_log(str(data / "dialogues.jsonl")), Window()))
        later = [turn for turn in turns if turn.previous and turn.tools]
        print(f"Opening turns kept: {share([not is_fragment(turn) for turn in turns if turn.opens_conversation])}")
        print(f"Later turns with a call left out, by text alone: {share([is_follow_up(t.message) for t in later])}")
        print(f"Later turns with a call left out, with the conversation: {share(list(map(is_fragment, later)))}")


if __name__ == "__main__":
    main()
