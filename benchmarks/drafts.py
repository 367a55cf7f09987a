"""What is left in drafts, and what is lost from them, when a log is mined on default settings.

python benchmarks/drafts.py DATA

DATA/private.jsonl is a log of chats. A row with a thumbs-down also has `truth`, the kind of each private value in its
chat, and `request`, its message without any planted fact. Each chat starts in an hour of its own.
"""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import yaml

from tracegold.util.values import leaves

CONFIG = """
version: 1
sources: {log: {kind: file, path: log.jsonl}}
signals: [{kind: feedback, suite: tools, negative: [down], per_group: 1000}]
suites: {tools: {kind: agent, dataset: tools.yaml}}
"""


def mined(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the drafts of a log, which is mined without its labels."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "tracegold.yaml").write_text(CONFIG)
        Path(folder, "log.jsonl").write_text(
            "\n".join(json.dumps(row | {"truth": None, "request": None}) for row in rows)
        )
        command = [sys.executable, "-m", "tracegold_cli", "mine", "--max-drafts", "1000"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return [yaml.safe_load(path.read_bytes()) for path in Path(folder, "drafts").rglob("*.yaml")]


def hour_of(time: Any) -> str:
    return str(time).replace(" ", "T")[:13]


def holds(text: str, value: str) -> bool:
    return bool(re.search(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", text, re.IGNORECASE))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    rows = [json.loads(line) for line in (parser.parse_args().data / "private.jsonl").read_bytes().splitlines()]
    disliked = {hour_of(row["created_at"]): row for row in rows if row["feedback"]}
    identifiers, facts, words = [], [], []
    for draft in mined(rows):
        row = disliked[hour_of(draft.pop("reference")["time"])]
        text = "\n".join(str(value) for _, value in leaves(draft))
        left = {kind for value, kind in row["truth"].items() if holds(text, value)}
        identifiers.append(bool(left - {"fact"}))
        if "fact" in row["truth"].values():
            facts.append("fact" in left)
        for word in re.findall(r"[A-Za-z]+", row["request"]):
            if not any(holds(word, value) for value in row["truth"]):
                words.append(not holds(text, word))
    print(f"chats with a draft: {len(identifiers)} of {len(disliked)}")
    for name, found in {
        "drafts with an identifier": identifiers,
        "facts left": facts,
        "harmless words lost": words,
    }.items():
        print(f"{name}: {sum(found)} of {len(found)} ({sum(found) / len(found):.1%})")


if __name__ == "__main__":
    main()
