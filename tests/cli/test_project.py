import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
import yaml

from support import databases
from support.workspace import REPOSITORY, ROUTER

ROWS = [("When is the next train?", "transport_query"), ("taxi now", "transport_book"), ("Will it rain", "get_weather")]


def test_init_reads_the_repository_and_the_database_and_the_loop_then_works(ws):
    ws.log(ROWS)
    ws.write("src/app/intent.py", ROUTER.replace("def route", "def classify_intent"))
    said = ws.run("init", "--database", "sqlite:///log.db").out
    assert re.search(r"message +user_message", said)
    assert "transport_query" in said
    assert "TRACEGOLD_SOURCE" in ws.read(".github/workflows/tracegold-gates.yml")
    routing = yaml.safe_load(ws.read("tracegold.yaml"))["routing"]
    assert (routing["router"], routing["categories"]) == (
        "app.intent:classify_intent",
        {"weather": ["get_weather"], "transport": ["transport_*"]},
    )
    ws.configure(sanitise={"names": "list"})
    ws.run("promote", *ws.json("mine")["groups"][0]["drafts"])
    assert ws.json("run")["cases"]["open"] == 1
    ws.write(".github/workflows/tracegold-weekly.yml", "mine")
    before = ws.files()
    assert "wrote" not in ws.run("init").out
    assert ws.files() == before


def test_init_takes_the_settings_that_its_errors_ask_for_and_writes_jobs_that_work(ws):
    ws.write("log.csv", "utt,when\nhello,03/04/2031\n")
    ws.write("pyproject.toml", "[tool.poetry]\n")
    assert "--map" in ws.error("init", "--log", "log.csv")
    assert "module:object" in ws.error("init", "--router", "app")
    ws.run("init", "--log", "log.csv", "--map", "message=utt", "--install-from", "https://git.example.com/tracegold")
    nightly = ws.read(".github/workflows/tracegold-nightly.yml")
    assert "pip install ." in nightly
    assert "git+https://git.example.com" in nightly
    assert "--since" not in nightly
    assert ws.peek()[0]["message"] == "hello"
    assert "nothing was run" in ws.run("run", "--live").err
    ws.error("run", "--live", "--no-skip")


def test_init_never_writes_a_password(ws, postgres):
    databases.execute(
        postgres,
        "create table chats (id int, prompt text, tool_calls text[], created_at timestamptz)",
        "insert into chats values (1, 'hi', '{email_send}', now())",
    )
    done = ws.run(
        "init",
        "--database",
        postgres,
        "--table",
        "chats",
        "--install-from",
        "git+https://git.example.com/tracegold@abc",
    )
    assert databases.PASSWORD not in done.out + "".join(content.decode() for content in ws.files().values())
    assert "tracegold[postgres] @" in ws.read(".github/workflows/tracegold-nightly.yml")
    ws.env["DATABASE_URL"] = postgres
    assert ws.peek()[0]["message"] == "hi"


def workflows(ws):
    ws.write("requirements.txt", "")
    ws.run("init")
    return [*(ws.root / ".github/workflows").iterdir(), *(REPOSITORY / ".github/workflows").iterdir()]


def test_workflows_have_least_permissions_and_interpolate_nothing_into_scripts(ws):
    for path in workflows(ws):
        workflow = yaml.safe_load(path.read_text())
        steps = [step for job in workflow["jobs"].values() for step in job["steps"]]
        assert workflow["permissions"] == {"contents": "read"}
        assert not [step for step in steps if "${{" in step.get("run", "")]
        assert "pull_request" not in workflow[True] or "secrets." not in path.read_text()
        assert all(step["with"]["path"].endswith(".age") for step in steps if "upload-artifact" in step.get("uses", ""))


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_workflows_are_clean_under_actionlint(ws):
    assert (
        subprocess.run(["actionlint", *workflows(ws)], cwd=ws.root, capture_output=True, text=True, check=False).stdout
        == ""
    )


def test_the_weekly_script_skips_and_counts_what_lacks_its_secrets(ws):
    step = yaml.safe_load((REPOSITORY / ".github/workflows/weekly.yml").read_text())["jobs"]["sweep"]["steps"][-1]
    environment = {
        **dict.fromkeys(step["env"], ""),
        "TIER": "T1",
        "JUDGE": "true",
        "GITHUB_STEP_SUMMARY": "summary",
        "PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}",
    }
    subprocess.run(
        ["bash", "-e", "-c", step["run"]], cwd=ws.with_example().root, env=environment, check=True, capture_output=True
    )
    assert "10 cases: 10 skipped" in ws.read("summary")


def test_the_demo_from_the_wheel_with_no_network(ws, tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=REPOSITORY,
        check=True,
        capture_output=True,
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name.split("/")[0] for name in wheel.namelist() if "dist-info" not in name} == {
            "tracegold",
            "tracegold_cli",
            "tracegold_eval",
            "tracegold_miner",
        }
        wheel.extractall(tmp_path / "site")
    ws.env |= {"PYTHONPATH": str(tmp_path / "site"), "HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    assert str(tmp_path) in ws.python("import tracegold_cli; print(tracegold_cli.__file__)")
    done = ws.spawn("demo", "here")
    assert "names: list" in done.err
    assert re.search(
        r'fires on "rain", inside train.*3 accepted.*locked 3 cases.*gate passed.*gate FAILED', done.out, re.DOTALL
    )
    assert "not an empty folder" in ws.error("demo", "here")


def test_the_examples_gates_pass_and_its_datasets_are_clean(ws):
    results = {line["suite"]: line["cases"] for line in ws.with_example().run("run", "--json").lines}
    assert min(results[name]["passed"] for name in ("routing", "tools")) >= 40
    assert results["incidents"]["total"] >= 130
    assert ws.json("check")["passed"]


def test_the_examples_embedding_fallback(ws, name_model):
    result = ws.with_example().json("run", "routing", "--semantic", "--test", "semantic-*")
    assert result["cases"]["passed"] == result["cases"]["total"] == 5


def test_help_and_importing_the_packages_load_nothing_heavy(ws):
    loaded = ws.python(
        "import sys, tracegold, tracegold_miner, tracegold_eval, tracegold_cli.app; print(*sys.modules)"
    ).split()
    assert not {"pydantic", "sqlalchemy", "numpy", "logfire", "textual", "yaml"} & set(loaded)
