"""How well the conversation signal ranks failed runs, beside reading the longest.

python benchmarks/conversations.py DATA
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

CONFIG = """
version: 1
sources: {log: {kind: file, path: log.jsonl}}
signals: [{kind: conversation, suite: tools}]
sanitise: {names: list}
suites: {tools: {kind: agent, dataset: tools.yaml}}
"""


def failures_found(runs: list[dict[str, Any]]) -> tuple[int, int]:
    """Return the failed runs in the surest quarter and in the longest quarter of one agent's runs."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "tracegold.yaml").write_text(CONFIG)
        lines = (json.dumps({"session_id": n, "messages": run["messages"]}) for n, run in enumerate(runs))
        Path(folder, "log.jsonl").write_text("\n".join(lines))
        command = [sys.executable, "-m", "tracegold_cli", "mine", "--max-drafts", "0", "--findings", "found.jsonl"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        found = [json.loads(line) for line in Path(folder, "found.jsonl").read_text().splitlines()]
    surest = dict.fromkeys(int(each["conversation"]) for each in sorted(found, key=lambda each: -each["score"]))
    longest, quarter = sorted(runs, key=lambda run: -len(run["messages"])), len(runs) // 4
    return sum(not runs[n]["success"] for n in list(surest)[:quarter]), sum(not r["success"] for r in longest[:quarter])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    for name in ("conversations.jsonl", "runs.jsonl"):
        runs = [json.loads(line) for line in (data / name).read_bytes().splitlines()]
        by_agent = defaultdict(list)
        for run in runs:
            by_agent[run.get("agent")].append(run)
        surest, longest = map(sum, zip(*map(failures_found, by_agent.values()), strict=True))
        failed = sum(not run["success"] for run in runs)
        print(f"{name}: {len(runs)} runs, {failed} failed; {surest} in the surest quarter, {longest} in the longest")


if __name__ == "__main__":
    main()
