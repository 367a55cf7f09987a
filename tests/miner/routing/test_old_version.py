"""The old router is the commit's own, or the command refuses. The repository is only read."""

import json
import os
import signal

import pytest

from support.workspace import ROUTER

ROWS = [("will it rain today", "weather_get"), ("call a taxi", "transport_taxi")]
FROM_FILE = """
import json, pathlib
def route(message):
    words = json.loads(pathlib.Path({path}).read_text())
    return [name for word, name in words.items() if word in message]
"""
WORDS = {"rain": "weather", "taxi": "transport"}
FINDER = """
import sys, importlib.util
class Finder:
    def find_spec(self, name, path=None, target=None):
        if name == "shop":
            return importlib.util.spec_from_file_location(name, {init!r})
sys.meta_path.append(Finder())
"""


def broken(ws, *arguments):
    return ws.json("impact", "--base", "HEAD", "--counts-only", *arguments)["broken"]


def on_path(ws, folder):
    ws.env["PYTHONPATH"] = os.pathsep.join([os.environ["PYTHONPATH"], str(folder)])


def test_data_files_are_the_commits_even_if_export_ignored_and_nothing_is_touched(ws, tmp_path):
    ws.routed(ROWS, FROM_FILE.format(path="'words.json'")).write("words.json", json.dumps(WORDS))
    ws.write(".gitattributes", "words.json export-ignore\n")
    ws.commit()
    ws.write("words.json", '{"taxi": "transport"}')
    ws.write("staged.txt", "x")
    ws.git("add", "staged.txt")
    (scratch := tmp_path / "scratch").mkdir()
    ws.env["TMPDIR"] = str(scratch)

    def everything():
        return {path: path.read_bytes() for path in ws.root.rglob("*") if path.is_file()}

    before = everything()
    assert json.loads(ws.spawn("impact", "--base", "HEAD", "--counts-only", "--json").out)["broken"] == 1
    assert everything() == before
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize("install", ["path", "finder"])
def test_an_editable_install_in_another_folder_is_the_commits_too(ws, tmp_path, install):
    ws.routed(ROWS, "from shop import route\n")
    (ws.root / "evals").mkdir()
    for name in ("tracegold.yaml", "router.py", "log.db", "datasets"):
        (ws.root / name).rename(ws.root / "evals" / name)
    init = ws.write("backend/src/shop/__init__.py", "from shop.rules import route\n")
    ws.write("backend/src/shop/rules.py", ROUTER)
    ws.commit()
    ws.write("backend/src/shop/rules.py", ROUTER.replace('"rain"', '"snow"'))
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text(FINDER.format(init=str(init)))
    on_path(ws, site if install == "finder" else init.parents[1])
    assert broken(ws, "--config", "evals") == 1


def test_a_renamed_router_is_found_by_the_commits_config(ws):
    ws.routed(ROWS).commit()
    (ws.root / "router.py").unlink()
    ws.write("src/triage.py", ROUTER.replace('"rain"', '"snow"').replace("def route", "def pick"))
    ws.write("tracegold.yaml", ws.read("tracegold.yaml").replace("router:route", "triage:pick"))
    assert broken(ws) == 1


def test_a_submodule_is_copied_at_the_commit_that_was_recorded(ws):
    inner = type(ws)(ws.root / "rules")
    inner.write("table.py", ROUTER)
    inner.commit()
    ws.routed(ROWS, "from rules.table import route\n").commit()
    inner.write("table.py", ROUTER.replace('"rain"', '"snow"'))
    inner.commit()
    assert broken(ws) == 1


def test_a_router_that_reads_todays_file_by_its_absolute_path_is_refused(ws):
    ws.routed(ROWS, FROM_FILE.format(path=repr(str(ws.write("words.json", json.dumps(WORDS)))))).commit()
    ws.write("words.json", "{}")
    assert "read words.json from the working tree" in ws.error("impact", "--base", "HEAD")


def test_an_installed_copy_of_a_changed_module_is_refused(ws, tmp_path):
    ws.routed(ROWS, "from rules import route\n").write("backend/rules.py", ROUTER)
    ws.commit()
    ws.write("backend/rules.py", ROUTER.replace('"rain"', '"snow"'))
    (site := tmp_path / "site-packages").mkdir()
    (site / "rules.py").write_text(ROUTER)
    on_path(ws, site)
    assert "installed copy of backend/rules.py" in ws.error("impact", "--base", "HEAD")


@pytest.mark.parametrize(
    ("old", "said"),
    [
        (None, "there is no module `router`"),
        ("raise KeyError('x')", "importing `router` raised KeyError"),
        ("import os\ndef route(message):\n    os._exit(0)", "ended its process during a call"),
        ("def route(message):\n    raise SystemExit(message)", "raised SystemExit"),
    ],
)
def test_an_old_router_that_cannot_answer_is_an_error(ws, old, said):
    ws.routed(ROWS, old or "")
    if old is None:
        (ws.root / "router.py").unlink()
    ws.commit()
    ws.write("router.py", ROUTER)
    message = ws.error("impact", "--base", "HEAD")
    assert "router at HEAD" in message
    assert said in message


def test_an_unknown_ref_says_how_to_fetch_it(ws):
    ws.routed(ROWS).commit()
    assert "fetch-depth: 0" in ws.error("impact", "--base", "HEAD~1")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_stopping_removes_the_copy_and_ends_the_router(ws, tmp_path, number):
    os.mkfifo(pipe := tmp_path / "pipe")
    waiting = f"import time\ndef route(message):\n    held = open({str(pipe)!r}, 'w')\n    time.sleep(600)\n"
    ws.routed(ROWS, waiting, timeout=600).commit()
    ws.write("router.py", ROUTER)
    (scratch := tmp_path / "scratch").mkdir()
    ws.env["TMPDIR"] = str(scratch)
    with ws.start("impact", "--base", "HEAD") as process, pipe.open() as from_router:
        assert len(list(scratch.iterdir())) == 1
        process.send_signal(number)
        assert process.wait(60) == 130
        assert from_router.read() == ""
    assert list(scratch.iterdir()) == []
