import os
import re
import shutil
import subprocess
import sys

import pytest
import yaml

from support.workspace import REPOSITORY


def workflows(ws):
    ws.write("requirements.txt", "")
    ws.run("init")
    return [*(ws.root / ".github/workflows").iterdir(), *(REPOSITORY / ".github/workflows").iterdir()]


def step_of(text, name):
    (job,) = yaml.safe_load(text)["jobs"].values()
    return next(step for step in job["steps"] if step.get("name") == name)


def run_step(step, folder, **given):
    path = f"{folder}/bin:{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    environment = {key: "" if "${{" in value else value for key, value in step.get("env", {}).items()} | {
        "PATH": path,
        **given,
    }
    return subprocess.run(
        ["bash", "-e", "-c", step["run"]], cwd=folder, env=environment, capture_output=True, text=True, check=False
    )


def test_workflows_only_read_and_interpolate_nothing_into_scripts(ws):
    for path in workflows(ws):
        workflow, text = yaml.safe_load(path.read_text()), path.read_text()
        steps = [step for job in workflow["jobs"].values() for step in job["steps"]]
        assert set(workflow["permissions"].values()) == {"read"}
        assert all(("run" in step) != ("uses" in step) for step in steps)
        assert not [step for step in steps if "${{" in step.get("run", "")]
        without_a_cap = re.sub(r"vars\.TRACEGOLD_MAX_COST && secrets\.\w+_API_KEY", "", text)
        assert "pull_request" not in workflow[True] or not re.search(
            r"secrets\.(?!TRACEGOLD_|MODEL_NAME)", without_a_cap
        )
        uploads = [step["with"]["path"] for step in steps if "upload-artifact" in step.get("uses", "")]
        assert all(each.endswith((".age", "runner.temp }}/history")) for each in uploads)


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
@pytest.mark.parametrize("kind", ["sql", "langfuse", "logfire"])
def test_workflows_are_clean_under_actionlint(ws, kind):
    ws.configure(sources={"p": {"kind": kind}})
    done = subprocess.run(["actionlint", *workflows(ws)], cwd=ws.root, capture_output=True, text=True, check=False)
    assert done.stdout == ""


@pytest.mark.parametrize(
    ("files", "python", "command"),
    [
        ({"uv.lock": "", "requirements.txt": "", ".python-version": "3.13.2\n"}, "3.13", "uv sync --frozen"),
        ({"poetry.lock": "", "pyproject.toml": '[project]\nrequires-python = "==3.14.*"'}, "3.14", "poetry install"),
        (
            {"requirements.txt": "", "constraints.txt": "", ".python-version": "3.12"},
            "3.12",
            "-c constraints.txt -r requirements.txt",
        ),
    ],
)
def test_they_install_as_the_repository_does(ws, files, python, command):
    for name, text in files.items():
        ws.write(name, text)
    ws.run("init")
    text = ws.read(".github/workflows/tracegold-gates.yml")
    assert f'python-version: "{python}"' in text
    assert command in step_of(text, "Install")["run"]


@pytest.mark.parametrize(
    ("source", "secret", "seen"),
    [
        (
            "https://git.example.com/team/tracegold",
            "TRACEGOLD_TOKEN",
            "https://x-access-token:opens@git.example.com/team",
        ),
        ("git@git.example.com:team/tracegold.git", "TRACEGOLD_SSH_KEY", "opens\n"),
    ],
)
def test_a_private_source_gets_its_secret_only_while_installing(ws, tmp_path, source, secret, seen):
    ws.run("init", "--install-from", source)
    ws.write(
        "bin/python",
        '#!/bin/sh\ngit ls-remote --get-url https://git.example.com/team; cat "$RUNNER_TEMP/key" || true\n',
    ).chmod(0o755)
    (temporary := tmp_path / "runner").mkdir()
    step = step_of(ws.read(".github/workflows/tracegold-gates.yml"), "Install")
    done = run_step(step, ws.root, RUNNER_TEMP=str(temporary), GITHUB_PATH=os.devnull, **{secret: "opens"})
    assert (done.returncode, seen in done.stdout) == (0, True)
    assert not list(temporary.iterdir())
    assert "TRACEGOLD_TOKEN" in ws.error("init", "--install-from", "https://me:opens@git.example.com/tracegold")


def test_the_weekly_sweep_judges_on_schedule_and_counts_what_lacks_its_secrets(ws):
    step = step_of((REPOSITORY / ".github/workflows/weekly.yml").read_text(), "Live sweep")
    assert "'schedule'" in step["env"]["JUDGE"]
    assert (
        run_step(step, ws.with_example().root, TIER="T1", JUDGE="true", GITHUB_STEP_SUMMARY="summary").returncode == 0
    )
    assert "10 cases: 10 skipped" in ws.read("summary")


def test_the_weekly_job_passes_on_what_suites_and_cases_require(ws):
    case = {"name": "c", "inputs": {"message": "Hi"}, "metadata": {"requires": ["MAPS_KEY", "OPENAI_API_KEY"]}}
    judge = {"model": "${JUDGE_MODEL}", "requires": "JUDGE_KEY"}
    ws.suite("agent", [case], requires=["GITHUB_TOKEN"], judge=judge, providers={"p": {"requires": ["P_KEY"]}})
    ws.run("init")
    text = ws.read(".github/workflows/tracegold-weekly.yml")
    passed = step_of(text, "Live sweep")["env"]
    for name in ("MAPS_KEY", "JUDGE_MODEL", "JUDGE_KEY", "P_KEY", "MODEL_NAME", "MINI_MODEL_NAME"):
        assert passed[name] == f"${{{{ vars.{name} || secrets.{name} }}}}"
    assert passed["GITHUB_TOKEN"] == "${{ secrets.APP_GITHUB_TOKEN }}"
    assert text.count("OPENAI_API_KEY:") == 1


def test_the_nightly_job_can_ask_a_model_once_audit_is_uncommented(ws):
    ws.run("init")
    text = ws.read(".github/workflows/tracegold-nightly.yml")
    assert step_of(text, "Mine")["env"]["OPENAI_API_KEY"] == "${{ secrets.OPENAI_API_KEY }}"
    assert "tracegold[postgres,openai,anthropic,google]" in text
    assert ws.run("init", "--diff").out == ""


def test_the_constraints_cover_the_extras_that_the_weekly_job_installs():
    pinned = re.findall(r"^[\w-]+", (REPOSITORY / "constraints.txt").read_text(), re.MULTILINE)
    assert {"openai", "anthropic", "google-genai"} <= set(pinned)


@pytest.mark.parametrize(("job", "name"), [("weekly", "Live sweep"), ("nightly", "Mine")])
def test_an_unset_host_never_means_the_cloud(ws, job, name):
    ws.configure(sources={"p": {"kind": "langfuse"}}).run("init")
    ws.write("bin/tracegold", "#!/bin/sh\necho ran\n").chmod(0o755)
    step = step_of(ws.read(f".github/workflows/tracegold-{job}.yml"), name)
    assert "secrets.LANGFUSE_HOST" in step["env"]["LANGFUSE_BASE_URL"]
    done = run_step(step, ws.root, LANGFUSE_SECRET_KEY="set")
    assert (done.stdout, "LANGFUSE_BASE_URL: Set this" in done.stderr) == ("", True)


def test_diff_is_a_patch_to_todays_workflows(ws):
    ws.write("log.csv", "message\nhello\n")
    ws.run("init", "--log", "log.csv", "--install-from", "https://git.example.com/tracegold")
    same = ["init", "--diff", "--install-from", "https://git.example.com/tracegold"]
    assert ws.run(*same).out == ""
    name = ".github/workflows/tracegold-nightly.yml"
    today = ws.read(name)
    ws.write(name, today.replace("cache@v5", "cache@v4"))
    assert "init --diff" in ws.run("init").out
    ws.write("change.patch", ws.run(*same).out)
    ws.git("apply", "change.patch")
    assert ws.read(name) == today


def test_the_weekly_artifact_holds_no_prompt_or_tool_result_and_still_gives_the_trend(ws):
    ws.write(
        "app.py",
        """
        from pydantic_ai import Agent
        agent = Agent("test", instructions="The zebra prompt")
        @agent.tool_plain
        def look() -> str:
            return "a zebra result"
        """,
    )
    case = {"name": "c", "inputs": {"message": "Look"}, "expected_output": {"answer": {"contains": ["never"]}}}
    ws.suite("agent", [case], agent="app:agent", live_tools=["look"])
    step = step_of((REPOSITORY / ".github/workflows/weekly.yml").read_text(), "Compare with the week before")
    for week in ("first", "second"):
        assert "zebra" in ws.read(ws.score()["record"])
        assert run_step(step, ws.root, RUNNER_TEMP=week, GITHUB_STEP_SUMMARY="summary").returncode == 0
        assert b"zebra" not in b"".join(ws.files(week).values())
        shutil.rmtree(ws.root / ".tracegold/runs")
        shutil.copytree(ws.root / week / "history", ws.root / ".tracegold/runs")
    assert "No case changed its outcome." in ws.read("summary")
    assert "1 failed" in ws.run("report", "latest", "--format", "html").out
