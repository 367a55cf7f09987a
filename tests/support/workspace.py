"""A user's project in a temporary folder, driven through the command line."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import textwrap
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import yaml

from support import commands

REPOSITORY = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "tracegold_cli"]
ROUTER = """
KEYWORDS = {"weather": ["weather", "rain"], "transport": ["train", "taxi"], "calendar": ["remind"], "code": ["pr"]}

def route(message):
    return [name for name, words in KEYWORDS.items() if any(word in message.lower() for word in words)]
"""
FIXED_ROUTER = ROUTER.replace("word in message.lower()", "word in message.lower().replace('?', '').split()")

# Python and its libraries read these only as they start, so a command that is given one gets its own process.
READ_AT_START = ("PYTHON", "HF_", "XDG_", "TZ")
os.environ["PYTHONPATH"] = os.pathsep.join(str(REPOSITORY / name) for name in ("tests", "core", "miner", "eval", "cli"))


@dataclass
class Done:
    code: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.split("\n") if line]


class Workspace:
    def __init__(self, root, forked=False):
        self.root, self.env, self.forked = root, {}, forked
        root.mkdir(parents=True)
        self.git("init", "-q", "-b", "main", "--template=")
        with (root / ".git/config").open("a") as config:
            config.write("[user]\nname = First Reviewer\nemail = first@example.com\n")

    def git(self, *arguments):
        return subprocess.run(["git", *arguments], cwd=self.root, check=True, capture_output=True, text=True).stdout

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-qm", "Change")

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            content
            if isinstance(content, bytes)
            else (textwrap.dedent(content) if name.endswith(".py") else content).encode()
        )
        return path

    def jsonl(self, name, rows):
        return self.write(name, "".join(json.dumps(row) + "\n" for row in rows))

    def read(self, name):
        return (self.root / name).read_text()

    def files(self, folder="."):
        paths = (path for path in (self.root / folder).rglob("*") if path.is_file() and ".git" not in path.parts)
        return {str(path.relative_to(self.root)): path.read_bytes() for path in paths}

    def configure(self, **sections):
        path = self.root / "tracegold.yaml"
        current = (
            yaml.safe_load(path.read_text())
            if path.exists()
            else {"version": 1, "project": "demo", "sanitise": {"names": "list"}}
        )
        self.write("tracegold.yaml", yaml.safe_dump(current | sections, sort_keys=False))
        return self

    def dataset(self, cases, name="s", **more):
        self.write(f"datasets/{name}.yaml", yaml.safe_dump({"name": name, "cases": cases, **more}, sort_keys=False))

    def cases(self, name="s"):
        return yaml.safe_load(self.read(f"datasets/{name}.yaml"))["cases"]

    def suite(self, kind, cases=(), **settings):
        self.dataset(list(cases))
        return self.configure(suites={"s": {"kind": kind, "dataset": "datasets/s.yaml", **settings}})

    def routed(self, rows=(), router=ROUTER, cases=(), gate=("intent_accuracy >= 0.1",), **routing):
        """A router, a routing suite `s`, and a SQLite log. A row is (message, tool), or a mapping of columns."""
        self.write("router.py", router)
        self.log(rows)
        categories = {name: [f"{name}_*"] for name in ("weather", "transport", "calendar", "code")}
        return self.suite("routing", cases, gate=list(gate)).configure(
            sources={"production": {"kind": "sql", "url": "sqlite:///log.db", "table": "interactions"}},
            routing={"router": "router:route", "categories": categories, **routing},
            signals=[{"kind": "routing", "suite": "s"}],
        )

    def log(self, rows):
        rows = [row if isinstance(row, dict) else {"user_message": row[0], "tools_used": row[1]} for row in rows]
        rows = [{"id": f"r{n}", "created_at": "2031-03-04T12:00:00", **row} for n, row in enumerate(rows)]
        columns = list(rows[0]) if rows else ["id", "user_message", "tools_used"]
        (self.root / "log.db").unlink(missing_ok=True)
        with closing(sqlite3.connect(self.root / "log.db")) as database, database:
            database.execute(f"create table interactions ({', '.join(columns)})")
            database.executemany(f"insert into interactions values ({', '.join(f':{name}' for name in columns)})", rows)

    def with_example(self):
        for name in ("example", "datasets"):
            shutil.copytree(REPOSITORY / name, self.root / name, ignore=shutil.ignore_patterns("__pycache__", "*.db"))
        self.write("tracegold.yaml", (REPOSITORY / "tracegold.yaml").read_text().replace("names: model", "names: list"))
        return self

    def run(self, *arguments, code=0, stdin=b""):
        """Run a command in this process, or in a fork if the test is marked `forked`."""
        way = commands.in_fork if self.forked or self._sets_start_up_variables() else commands.in_process
        argv = ["tracegold", *map(str, arguments)]
        stdin = stdin if isinstance(stdin, bytes) else stdin.encode()
        return self._checked(Done(*commands.run(way, argv, self.root, os.environ | self.env, stdin)), code)

    def start(self, *arguments, **options):
        """A real process, for tests of signals, limits and what happens on import."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        # A shell starts a background job with Ctrl-C ignored, and the command would inherit that.
        options.setdefault("preexec_fn", lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        return subprocess.Popen(
            [*COMMAND, *map(str, arguments)], cwd=self.root, env=os.environ | self.env, text=True, **pipes | options
        )

    def spawn(self, *arguments, code=0, **options):
        process = self.start(*arguments, **options)
        out, err = process.communicate(timeout=300)
        return self._checked(Done(process.returncode, out, err), code)

    def python(self, script, fresh=False):
        """Return what a script prints. It runs in a fork, or in a `fresh` Python that has imported nothing."""
        argv, environment = ["-c", textwrap.dedent(script)], os.environ | self.env
        if fresh or self._sets_start_up_variables():
            ran = subprocess.run(
                [sys.executable, *argv], cwd=self.root, env=environment, capture_output=True, text=True
            )
            done = Done(ran.returncode, ran.stdout, ran.stderr)
        else:
            done = Done(*commands.run(commands.in_fork, argv, self.root, environment, b""))
        assert done.code == 0, done.out + done.err
        return done.out

    def _sets_start_up_variables(self):
        return any(name.startswith(READ_AT_START) for name in self.env)

    @staticmethod
    def _checked(done, code):
        assert "hit a bug" not in done.err, done.err
        assert "Traceback" not in done.err, done.err
        assert code is None or done.code == code, f"exit {done.code}\n{done.out[-3000:]}\n{done.err[-3000:]}"
        return done

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).out)

    def error(self, *arguments, code=2):
        """The message of a command that must fail, in one or two lines."""
        message = self.run(*arguments, code=code).err
        assert 1 <= len(message.strip().split("\n")) <= 2, message
        return message

    def peek(self, *arguments, results=False, **options):
        """The rows of a log. Calls have only their names and arguments, unless `results` is set."""
        rows = self.run("peek", *arguments, "--limit", 0, "--json", **options).lines
        for call in () if results else (call for row in rows for call in row["tools"]):
            del call["result"], call["error"]
        return rows

    def score(self, *arguments, code=None):
        """The result of suite `s`, with its exit code and its whole record."""
        done = self.run("run", "s", *arguments, "--json", code=code)
        assert done.code in (0, 1), done.err
        result = json.loads(done.out)
        assert sum(result["cases"].values()) == 2 * result["cases"]["total"]
        assert result["gate"]["passed"] == (done.code == 0)
        failed = [rule["rule"] for rule in result["gate"]["rules"] if not rule["passed"]]
        return {**result, "exit": done.code, "failed_rules": failed, "saved": json.loads(self.read(result["record"]))}


def routing_case(name, message, categories, **metadata):
    return {
        "name": name,
        "inputs": {"message": message},
        "expected_output": {"categories": categories},
        "metadata": metadata,
    }


def classifier(ws, answers, expected, dimensions=None, **settings):
    """A classification suite whose task looks its answers up. A text with no answer raises."""
    ws.write("answers.json", json.dumps(answers))
    ws.write(
        "app.py",
        "import json\ndef classify(text):\n    open('calls', 'a').write('.')\n    return "
        "json.load(open('answers.json'))[text]\n",
    )
    cases = [
        {
            "name": f"c{n}",
            "inputs": {"text": text},
            "expected_output": label if isinstance(label, dict) else {"alert": label},
        }
        for n, (text, label) in enumerate(expected.items())
    ]
    dimensions = dimensions or {"alert": {"labels": ["fire", "quiet"], "positive": "fire"}}
    return ws.suite("classification", cases, dimensions=dimensions, **{"task": "app:classify", **settings})


def add_agent_suite(ws):
    """Add the agent suite `tools`, which has no system yet."""
    ws.dataset([], "tools")
    suites = yaml.safe_load(ws.read("tracegold.yaml")).get("suites", {})
    return ws.configure(suites=suites | {"tools": {"kind": "agent", "dataset": "datasets/tools.yaml"}})


def turns(*said, **columns):
    return [
        {
            "created_at": f"2031-03-04T{time}:00",
            "user_message": text,
            "agent_response": reply,
            "tools_used": tool,
            **columns,
        }
        for time, text, reply, tool in said
    ]
