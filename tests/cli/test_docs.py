import re

import pytest

from support.workspace import REPOSITORY, routing_case
from tracegold.project import parse_project

PAGES = [*sorted(REPOSITORY.glob("*.md")), *sorted((REPOSITORY / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_configs_can_be_pasted(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / target if target else page).read_text(errors="replace")
        assert not anchor or anchor in {
            re.sub(r"[^\w-]", "", each.lower().replace(" ", "-"))
            for each in re.findall(r"^#+ (.*)", text, re.MULTILINE)
        }
    for block in blocks(page, "yaml"):
        if block.startswith(("version:", "sources:", "suites:", "sanitise:", "fragments:")):
            assert parse_project(block, page).config.model_fields_set


def test_the_python_pages_examples_run(ws):
    running, gating, evaluators, plugins, learner = blocks(REPOSITORY / "docs/python.md", "python")
    ws.routed(cases=[routing_case("a", "taxi", ["transport"], tier="T1")]).write("app/mining.py", plugins + learner)
    ws.configure(
        suites={
            "routing": {"kind": "routing", "dataset": "datasets/s.yaml"},
            "tools": {"kind": "agent", "dataset": "t.yaml", "live": True},
        },
        sources={"queue": {"kind": "app.mining:Queue"}},
        signals=[
            {"kind": "app.mining:Apologies", "suite": "routing"},
            {"kind": "app.mining:LongTalks", "suite": "tools", "times": 4},
        ],
        sanitise={"names": "list", "detectors": ["app.mining:Badges"]},
    )
    ws.run("run", "routing")
    assert ws.python(f"{running}\n{gating}\ntest_routing()\n{evaluators}").startswith("True 1.0 0\n[]")
    assert ws.json("mine")["read"] == 2
    assert "B1234" not in ws.run("sanitise", stdin="badge B1234").out


def test_every_path_on_the_architecture_page_exists():
    folders = [REPOSITORY, *REPOSITORY.glob("*/tracegold*/")]
    paths = re.findall(r"`([\w/]+(?:/|\.py))`", (REPOSITORY / "docs/architecture.md").read_text())
    assert paths
    assert [path for path in paths if not any((folder / path).exists() for folder in folders)] == []
