"""Whole commands, timed in turn with the plain script that they would replace.

    python benchmarks/speed.py DATA [--rows N] [--postgres URL] [--only PART]

DATA holds log.jsonl: lines of {user_message, tools_used}, where a tool is named CATEGORY_anything. The router is
a substring router with one keyword list for each category. It also holds conversations.jsonl: lines of {messages}.
"""

from __future__ import annotations

import argparse
import asyncio
import gc
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

import sqlalchemy as sa

from tracegold.services import databases
from tracegold.util import yaml_io
from tracegold_miner.text.embeddings import SENTENCE_MODEL

TRACEGOLD = [sys.executable, "-m", "tracegold_cli"]
ROUTER = """
KEYWORDS = {keywords!r}
def route(message):
    text = message.lower()
    return sorted(name for name, words in KEYWORDS.items() if any(word in text for word in words))
"""
PLAIN_LOOP = """
import json, os, sqlalchemy
from router import KEYWORDS, route
wrong = 0
with sqlalchemy.create_engine(os.environ["LOG_URL"]).connect() as database:
    for row in database.execution_options(yield_per=1000).execute(sqlalchemy.text("select * from bench_log")):
        routed = set(route(row.user_message))
        implied = {tool.split("_")[0] for tool in json.loads(row.tools_used)} & KEYWORDS.keys()
        wrong += bool(implied) and implied != routed
"""
PLAIN_PARSE = """
import json
for line in open("conversations.jsonl", encoding="utf-8"):
    results = (message["content"] for message in json.loads(line)["messages"] if message["role"] == "tool")
    parsed = [json.loads(result) for result in results if result.startswith(("{", "["))]
"""
PLAIN_GATE = """
from pydantic_evals import Dataset
from pydantic_evals.evaluators import EqualsExpected
from router import route
dataset = Dataset[dict, dict, dict].from_file("datasets/gate.yaml")
dataset.add_evaluator(EqualsExpected())
dataset.evaluate_sync(lambda inputs: {"categories": route(inputs["message"])}, progress=False)
"""


class Bench:
    def __init__(self, data: Path, folder: Path, url: sa.URL) -> None:
        with (data / "log.jsonl").open(encoding="utf-8") as file:
            self.log = [json.loads(line) for line in file]
        self.folder, self.url = folder, url
        self.keywords = self._keywords()
        config = {
            "sources": {"log": {"kind": "sql", "url": "${LOG_URL}", "table": "bench_log"}},
            "routing": {"router": "router:route", "categories": {name: [f"{name}_*"] for name in self.keywords}},
            "signals": [{"kind": "routing", "suite": "mined"}],
            "suites": {name: {"kind": "routing", "dataset": f"datasets/{name}.yaml"} for name in ("mined", "gate")},
        }
        (folder / "datasets").mkdir()
        (folder / "tracegold.yaml").write_text(yaml_io.dump(config), encoding="utf-8")
        no_router = {
            "sources": config["sources"],
            "signals": [{"kind": "tool_choice", "suite": "tools"}],
            "suites": {"tools": {"kind": "agent", "dataset": "datasets/tools.yaml"}},
        }
        (folder / "no_router.yaml").write_text(yaml_io.dump(no_router), encoding="utf-8")
        (folder / "router.py").write_text(ROUTER.format(keywords=self.keywords), encoding="utf-8")

    def _keywords(self) -> dict[str, list[str]]:
        """For the twelve busiest categories, the five commonest words that are mostly theirs."""
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for row in self.log:
            for tool in row["tools_used"]:
                counts[tool.split("_")[0]].update(
                    dict.fromkeys(filter(str.isalpha, row["user_message"].lower().split()), 1)
                )
        overall = sum(counts.values(), Counter())
        busiest = sorted(counts, key=lambda name: -counts[name].total())[:12]
        return {
            name: [word for word, n in counts[name].most_common() if n > 0.6 * overall[word]][:5] for name in busiest
        }

    def traffic(self, size: int) -> Iterator[dict[str, Any]]:
        """The log's messages over and over, each made distinct so that no cache can help."""
        letters = str.maketrans("0123456789", "bfgjkqvwxz")
        for number, row in zip(range(size), itertools.cycle(self.log)):
            message = f"{row['user_message']} ref {str(number).translate(letters)}"
            yield {
                "id": number,
                "created_at": "2026-06-01T00:00:00",
                "user_message": message,
                "tools_used": json.dumps(row["tools_used"]),
            }

    def fill(self, size: int) -> None:
        texts = (sa.Column(name, sa.Text) for name in ("created_at", "user_message", "tools_used"))
        table = sa.Table(
            "bench_log", sa.MetaData(), sa.Column("id", sa.Integer, primary_key=True, autoincrement=False), *texts
        )
        rows = self.traffic(size)
        with databases.engine(self.url).begin() as connection:
            table.drop(connection, checkfirst=True)
            table.create(connection)
            while batch := list(itertools.islice(rows, 50_000)):
                connection.execute(table.insert(), batch)

    def measure(self, *command: str) -> tuple[float, float]:
        """Wall seconds, and the peak memory in MB of the largest process."""
        shutil.rmtree(self.folder / "drafts", ignore_errors=True)
        environment = os.environ | {"LOG_URL": self.url.render_as_string(hide_password=False)}
        began = time.perf_counter()
        with (self.folder / "output").open("wb") as output:
            child = subprocess.Popen(
                command, cwd=self.folder, env=environment, stdout=output, stderr=subprocess.DEVNULL
            )
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit(f"{command[-1][:40]} failed")
        return time.perf_counter() - began, usage.ru_maxrss / 1024

    def side_by_side(self, label: str, ours: list[str], script: str, runs: int) -> None:
        pairs = [(self.measure(*TRACEGOLD, *ours), self.measure(sys.executable, "-c", script)) for _ in range(runs)]
        mine, plain = median(a[0] for a, _ in pairs), median(b[0] for _, b in pairs)
        print(f"| {label} | {mine:.1f} s | {plain:.1f} s | {mine / plain:.2f} | {pairs[0][0][1]:.0f} MB |", flush=True)

    def mining(self, size: int) -> None:
        self.fill(size)
        self.side_by_side(f"mine, {size:,} rows", ["mine"], PLAIN_LOOP, runs=3 if size <= 1_000_000 else 1)
        if size == 1_000_000 and self.url.get_backend_name() == "sqlite":
            self.side_by_side("the same, --workers 1", ["mine", "--workers", "1"], PLAIN_LOOP, runs=3)

    def tool_choice(self, size: int) -> None:
        """Time it with the sentence model, and print what it says that it embedded. No plain script does its job."""
        SENTENCE_MODEL.fetch()
        self.fill(size)
        seconds, memory = self.measure(*TRACEGOLD, "mine", "--config", "no_router.yaml", "--json")
        mined = json.loads((self.folder / "output").read_bytes())
        print(f"| tool_choice, {mined['read']:,} rows | {seconds:.1f} s | | | {memory:.0f} MB |", flush=True)
        print(f"{mined['outcomes']['flagged']:,} flagged.", *mined["notes"], file=sys.stderr)

    def conversations(self, data: Path, size: int = 20_000) -> None:
        """The `conversation` signal, beside a loop that only parses the log and its tools' results."""
        runs = [json.loads(line) for line in (data / "conversations.jsonl").read_bytes().splitlines()]
        with (self.folder / "conversations.jsonl").open("w", encoding="utf-8") as file:
            for number, run in zip(range(size), itertools.cycle(runs)):
                print(json.dumps({"session_id": number, "messages": run["messages"]}), file=file)
        config = {
            "sources": {"log": {"kind": "file", "path": "conversations.jsonl"}},
            "signals": [{"kind": "conversation", "suite": "tools"}],
            "suites": {"tools": {"kind": "agent", "dataset": "datasets/tools.yaml"}},
        }
        (self.folder / "agent.yaml").write_text(yaml_io.dump(config), encoding="utf-8")
        mine = ["mine", "--config", "agent.yaml", "--max-drafts", "10"]
        self.side_by_side(f"mine, {size:,} conversations", mine, PLAIN_PARSE, runs=3)
        self.side_by_side("the same, --workers 1", [*mine, "--workers", "1"], PLAIN_PARSE, runs=1)

    def gate(self) -> None:
        def case(row: dict[str, Any]) -> dict[str, Any]:
            routed = sorted(
                name for name, words in self.keywords.items() if any(w in row["user_message"].lower() for w in words)
            )
            return {
                "name": f"c{row['id']}",
                "inputs": {"message": row["user_message"]},
                "expected_output": {"categories": routed},
            }

        dataset = {"name": "gate", "cases": list(map(case, self.traffic(10_000)))}
        (self.folder / "datasets/gate.yaml").write_text(yaml_io.dump(dataset), encoding="utf-8")
        self.side_by_side("run, 10,000 cases", ["run", "gate"], PLAIN_GATE, runs=3)
        self.side_by_side("--help", ["--help"], "import pydantic_evals", runs=5)

    def reviewer(self) -> None:
        """From a key to the next draft, the write to disk included, with 2,000 drafts pending."""
        from tracegold.project import load_project
        from tracegold_miner.review.edits import edited
        from tracegold_miner.review.screen import Reviewer
        from tracegold_miner.review.session import ReviewSession

        self.fill(5000)
        self.measure(*TRACEGOLD, "mine", "--max-drafts", "1")
        project = load_project(self.folder)
        session = ReviewSession(project, "bench")
        (model,), _ = session.queue()
        for row in self.traffic(2000):
            draft = edited(model, inputs={"message": row["user_message"]}).sealed()
            session.store.write(draft.model_copy(update={"id": f"{row['id']:06x}" * 2}))
        app, waits = Reviewer(session, *session.queue()), defaultdict[str, list[float]](list)

        async def press() -> None:
            async with app.run_test(size=(80, 24)):
                await asyncio.sleep(4)
                for action in ["accept"] * 300 + ["skip", "undo"] * 10:
                    began = time.perf_counter()
                    await app.run_action(action)
                    await app.wait_for_refresh()
                    waits[action].append(1000 * (time.perf_counter() - began))
                    await asyncio.sleep(0.1)

        gc.set_threshold(100_000)  # as the command does
        asyncio.run(press())
        for action, times in waits.items():
            nearly_all = sorted(times)[len(times) * 99 // 100]
            print(
                f"review, {action}: median {median(times):.0f} ms, 99% {nearly_all:.0f} ms, slowest {max(times):.0f} ms"
            )


def sanitiser_growth() -> None:
    """Texts that are made to trouble a pattern. Four times the length should take about four times as long."""
    from tracegold.project import parse_project
    from tracegold_miner.sanitise.sanitiser import Sanitiser

    def seconds(unit: str, length: int) -> float:
        sanitiser = Sanitiser(parse_project("sanitise: {names: list}", Path("tracegold.yaml")))
        began = time.process_time()
        sanitiser.clean(unit * (length // len(unit)) + "1")
        return time.process_time() - began

    units = [
        "a",
        "1",
        "1 ",
        "1.",
        "(1)",
        "a.",
        "a@",
        "Aa ",
        "1 Aa Street, ",
        "GB29 ",
        "Maria ",
        "password ",
        '"a":"',
        "www.",
        " ",
    ]
    best = {(unit, size): min(seconds(unit, size) for _ in range(3)) for unit in units for size in (20_000, 80_000)}
    growth = {unit: best[unit, 80_000] / best[unit, 20_000] for unit in units}
    print(
        f"sanitiser, at four times the length: median {median(growth.values()):.1f}×, worst {max(growth.values()):.1f}×"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--postgres", metavar="URL", help="a scratch database, in which bench_log is made anew")
    parser.add_argument("--only", choices=["mine", "tool_choice", "conversations", "gate", "sanitiser", "reviewer"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        url = databases.read_url(arguments.postgres or f"sqlite:///{folder}/log.db", "--postgres")
        bench = Bench(arguments.data, Path(folder), url)
        print("| | tracegold | plain | ratio | memory |\n|---|--:|--:|--:|--:|")
        for size in arguments.rows if arguments.only in (None, "mine") else ():
            bench.mining(size)
        for size in arguments.rows if arguments.only in (None, "tool_choice") else ():
            bench.tool_choice(size)
        if arguments.only in (None, "conversations"):
            bench.conversations(arguments.data)
        for name, part in (("gate", bench.gate), ("sanitiser", sanitiser_growth), ("reviewer", bench.reviewer)):
            if arguments.only in (None, name):
                part()


if __name__ == "__main__":
    main()
