"""For each sign of the conversation signal, how many of the runs that it flags had failed.

python benchmarks/conversations.py DATA
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

CONFIG = """
version: 1
sources: {log: {kind: file, path: log.jsonl}}
signals: [{kind: conversation, suite: tools}]
sanitise: {names: list}
suites: {tools: {kind: agent, dataset: tools.yaml}}
"""


def flagged_runs(runs: list[dict[str, Any]]) -> set[tuple[str, int]]:
    """Mine one agent's runs without their verdicts. Return each sign with the index of each run that it flags."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "tracegold.yaml").write_text(CONFIG)
        lines = (json.dumps({"session_id": n, "messages": run["messages"]}) for n, run in enumerate(runs))
        Path(folder, "log.jsonl").write_text("\n".join(lines))
        command = [sys.executable, "-m", "tracegold_cli", "mine", "--json", "--max-drafts", "0", "--findings", "found"]
        mined = json.loads(subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout)
        found = [json.loads(line) for line in Path(folder, "found").read_text().splitlines()]
    kinds = {group["key"]: group["kind"] for group in mined["groups"]}
    flagged = {(kinds[each["group"]], int(each["conversation"])) for each in found}
    flagged |= {("any sign", number) for _, number in flagged}
    return flagged | {("(worth reading)", int(each["conversation"])) for each in mined["worth_reading"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    for name in ("conversations.jsonl", "runs.jsonl", "errands.jsonl"):
        runs = [json.loads(line) for line in (data / name).read_bytes().splitlines()]
        by_agent = defaultdict(list)
        for run in runs:
            by_agent[run.get("agent")].append(run)
        flagged, failed = Counter[str](), Counter[str]()
        for own in by_agent.values():
            for sign, number in flagged_runs(own):
                flagged[sign] += 1
                failed[sign] += not own[number]["success"]
        print(f"{name}: {sum(not run['success'] for run in runs)} of {len(runs)} runs failed")
        for sign in sorted(flagged):
            print(f"  {sign}: {failed[sign]} / {flagged[sign]}")


if __name__ == "__main__":
    main()
