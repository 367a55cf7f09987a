import pytest

from support.workspace import routing_case

APP = """
import asyncio, helper
open("imports", "a").write(helper.CATEGORY + " ")

async def route(message):
    await asyncio.sleep(0.05)
    import lazy
    return [helper.CATEGORY, lazy.CATEGORY]
"""
START = """
import asyncio, sys
from tracegold_eval import run_suite, run_suite_async

def answer(name):
    return run_suite("s", config=f"{name}/tracegold.yaml").results[0].attempts[0].output["categories"]
"""


def two_projects(ws, app="app.py", folder=""):
    for name in ("weather", "transport"):
        ws.routed(cases=[routing_case("a", "hello", [name])], router="")
        module = app.removesuffix(".py").replace("/", ".")
        ws.write(f"{name}/tracegold.yaml", ws.read("tracegold.yaml").replace("router:route", f"{module}:route"))
        ws.write(f"{name}/datasets/s.yaml", ws.read("datasets/s.yaml"))
        ws.write(f"{name}/{folder}{app}", APP)
        for helper in ("helper.py", "lazy/__init__.py"):
            ws.write(f"{name}/{folder}{helper}", f"CATEGORY = {name!r}")
    return ws


@pytest.mark.parametrize(("app", "folder"), [("app.py", ""), ("app/router.py", ""), ("app.py", "src/")])
def test_each_config_runs_its_own_modules_and_imports_them_once(ws, app, folder):
    shown = two_projects(ws, app, folder).python(START + "print(*map(answer, ['weather', 'transport'] * 2))")
    assert shown == "['weather'] ['transport'] ['weather'] ['transport']\n"
    assert ws.read("imports") == "weather transport "


def test_two_configs_run_their_own_modules_when_awaited_together(ws):
    script = """
async def both():
    runs = (run_suite_async("s", config=f"{name}/tracegold.yaml") for name in ("weather", "transport"))
    print([record.cases["passed"] for record in await asyncio.gather(*runs)])
asyncio.run(both())
"""
    assert two_projects(ws).python(START + script) == "[1, 1]\n"


@pytest.mark.parametrize("folder", ["", "src/"])
def test_a_module_that_the_caller_patched_is_used_for_its_project_only_and_stays_imported(ws, folder):
    script = f"""
sys.path.insert(0, "weather/{folder}")
path = list(sys.path)
import app
app.route = lambda message: "code"
print(*map(answer, ["transport", "weather", "transport"]))
import lazy
print(sys.modules["app"] is app, sys.path == path, lazy.CATEGORY)
"""
    shown = two_projects(ws, folder=folder).python(START + script)
    assert shown == "['transport'] ['code'] ['transport']\nTrue True weather\n"
