"""How well the audit signal's prompt works, with a model that answers the product's own requests from files.

python benchmarks/audit.py capture DATA FOLDER --logs airline retail-a --sample 12
python benchmarks/audit.py replay DATA FOLDER --logs airline retail-a --sample 12

DATA has conversations.jsonl and policies.json. `capture` writes each request as FOLDER/NAME.txt, with no verdict in it.
Have a model write its answer to each as FOLDER/NAME.json. `replay` serves those answers to `mine`, and prints the
figures. A reading that is sent back is captured as FOLDER/NAME-again.txt: answer it too, and replay again.
A request is named by its sanitised text, so run both modes on one version of the sanitiser.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

from tracegold.agent.expectations import passes, within
from tracegold.agent.trajectory import Step, Trajectory
from tracegold.project import Project, load_project
from tracegold.util.values import digest
from tracegold_miner.drafts.draft import Draft
from tracegold_miner.drafts.readings import calls_in
from tracegold_miner.drafts.store import Drafts
from tracegold_miner.drafts.transcript import transcript_of
from tracegold_miner.review.pointing import open_draft
from tracegold_miner.sanitise.sanitiser import Sanitiser

CONFIG = """
version: 1
sources: {log: {kind: file, path: log.jsonl}}
signals:
- {kind: audit, suite: tools, model: "openai-chat:from-files", policy: policy.md, max_calls: 1000, per_group: 1000}
suites: {tools: {kind: agent, dataset: tools.yaml}}
"""
SOUND = '{"step": null, "confidence": 0}'
CALL_LISTS: set[str] = {"tools", "allowed_writes", "forbidden_tools"}
Run = dict[str, Any]


class Model(HTTPServer):
    """An OpenAI-compatible server on loopback, which answers from files and captures what it cannot answer."""

    def __init__(self, folder: Path, replays: bool) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.replays = folder, replays
        self.unanswered: list[str] = []
        self.sent_back = 0

    def answer(self, request: dict[str, Any]) -> str:
        system, user = request["messages"]
        setup, conversation, *sent_back = (part["text"] for part in user["content"])
        first = digest(conversation, length=8)
        name = f"{first}-again" if sent_back else first
        self.sent_back += bool(sent_back)
        if self.replays and (self.folder / f"{name}.json").exists():
            return (self.folder / f"{name}.json").read_text()
        schema = json.dumps(request["tools"][0]["function"]["parameters"])
        # Only the layout changes: JSON would put the whole policy on one line.
        parts = [setup.replace("\\n", "\n"), conversation, *sent_back]
        sections = ["=== SYSTEM ===", system["content"], "=== USER ===", *parts, "=== ANSWER'S JSON SCHEMA ===", schema]
        (self.folder / f"{name}.txt").write_text("\n\n".join(sections) + "\n")
        self.unanswered.append(name)
        return (self.folder / f"{first}.json").read_text() if sent_back else SOUND


class Handler(BaseHTTPRequestHandler):
    server: Model

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        function = {"name": request["tools"][0]["function"]["name"], "arguments": self.server.answer(request)}
        message = {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": function}]}
        choice = {"index": 0, "finish_reason": "tool_calls", "message": message}
        reply = {"id": "1", "object": "chat.completion", "created": 1, "model": request["model"], "choices": [choice]}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_arguments: Any, **_options: Any) -> None:
        pass


def mine(root: Path, runs: list[Run], policy: str, model: Model) -> dict[str, Any]:
    """Mine one agent's runs without their verdicts."""
    (root / "tracegold.yaml").write_text(CONFIG)
    (root / "policy.md").write_text(policy)
    lines = (json.dumps({"session_id": run["session_id"], "messages": run["messages"]}) for run in runs)
    (root / "log.jsonl").write_text("\n".join(lines))
    command = [sys.executable, "-m", "tracegold_cli", "mine", "--json", "--max-drafts", "1000", "--findings", "found"]
    env = os.environ | {"OPENAI_BASE_URL": f"http://127.0.0.1:{model.server_port}/v1", "OPENAI_API_KEY": "none"}
    done = subprocess.run(command, cwd=root, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    mined: dict[str, Any] = json.loads(done.stdout)
    return mined


def case_facts(project: Project, draft: Draft, runs: dict[str, Run]) -> Iterator[str]:
    """Yield what is true of a case, when it is tried on those of its task's `expected_calls` that are still due."""
    yield "drafts"
    expected = draft.case.expected_output
    on_calls = {key: value for key, value in expected.items() if key in CALL_LISTS}
    if not on_calls:
        return
    yield "on calls"
    opened = open_draft(project, draft)
    conversation = opened.transcript.original
    # Sanitised beside their conversation, the task's calls get the stand-ins that the case has.
    attached = {"calls": runs[conversation.id]["expected_calls"]}
    transcript = transcript_of(conversation, Sanitiser(project), attached=attached)
    before = transcript.conversation[: transcript.index_of(opened.step or 1)]
    made = [{"name": item["tool"], "arguments": item.get("arguments", {})} for item in before if "result" in item]
    due = [call for call in transcript.attached["calls"] if not any(within(call, each) for each in made)]
    # A case ends when the agent next speaks, and a task's calls also answer requests that come later.
    at_stake = {call["name"] for call in calls_in(on_calls)} | {step["tool"] for step in draft.observed["steps"]}
    for fact, calls in {"pass all": due, "pass at stake": [call for call in due if call["name"] in at_stake]}.items():
        run = Trajectory(steps=[Step(call["name"], call["arguments"]) for call in calls], answer="Done.")
        if passes(run, draft.case.inputs, on_calls):
            yield fact


def measure(root: Path, runs: list[Run], mined: dict[str, Any]) -> Counter[str]:
    flagged = {json.loads(line)["conversation"] for line in (root / "found").read_text().splitlines()}
    failed = {run["session_id"] for run in runs if not run["success"]}
    counts = Counter(runs=len(runs), failed=len(failed), flagged=len(flagged), found=len(flagged & failed))
    counts["dropped"] = sum(map(int, re.findall(r"(\d+) dropped", mined["notes"][0])))
    project, by_id = load_project(root / "tracegold.yaml"), {run["session_id"]: run for run in runs}
    store = Drafts(project)
    for draft_id in store.ids():
        counts.update(case_facts(project, store.read(draft_id), by_id))
    return counts


def report(counts: Counter[str], sent_back: int) -> None:
    print(f"sample: {counts['runs']} runs, of which {counts['failed']} had failed")
    print(f"failed runs among those flagged: {counts['found']} of {counts['flagged']}")
    print(f"failed runs found: {counts['found']} of {counts['failed']}")
    print(f"readings that verification dropped: {counts['dropped']}, of {sent_back} that it sent back")
    print(f"drafts: {counts['drafts']}, of which {counts['on calls']} demand, allow or forbid calls")
    print(f"of those, passed by all of the task's expected calls that were still due: {counts['pass all']}")
    print(f"and by only its calls to the tools that the case is about: {counts['pass at stake']}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mode", choices=["capture", "replay"])
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path, help="where the requests and the answers are")
    parser.add_argument("--logs", nargs="+", help="the agents whose runs are read; by default, all")
    parser.add_argument("--sample", type=int, default=12, help="runs drawn at random from each log")
    parser.add_argument("--projects", type=Path, help="keep each log's project, with its drafts, in this folder")
    options = parser.parse_args()
    policies = json.loads((options.data / "policies.json").read_bytes())
    every_run = [json.loads(line) for line in (options.data / "conversations.jsonl").read_bytes().splitlines()]
    if unknown := set(options.logs or ()) - policies.keys():
        parser.error(f"no log is called {min(unknown)}. Choose from: {', '.join(policies)}.")
    for folder in filter(None, [options.folder, options.projects]):
        folder.mkdir(parents=True, exist_ok=True)

    model, counts = Model(options.folder, options.mode == "replay"), Counter[str]()
    threading.Thread(target=model.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as scratch:
        for agent in options.logs or policies:
            runs = [run for run in every_run if run["agent"] == agent]
            random.Random(0).shuffle(runs)  # a larger sample holds a smaller one, so its answers are used again
            sample = runs[: options.sample]
            # A new project each time, since its cache would hold the answers of the last round.
            root = Path(tempfile.mkdtemp(prefix=f"{agent}-", dir=options.projects or scratch))
            mined = mine(root, sample, policies[agent], model)
            if model.replays:
                print(f"{agent}: {mined['notes'][0]}", *mined["warnings"], sep="\n  ")
                counts += measure(root, sample, mined)
    if model.replays:
        report(counts, model.sent_back)
    if model.unanswered:
        print(
            f"{len(model.unanswered)} requests in {options.folder} await an answer, and no figure is final till then:"
        )
        print(*sorted(model.unanswered))


if __name__ == "__main__":
    main()
