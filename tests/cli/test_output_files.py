"""The paths that a command is told to write: what they may not replace, and what git may not pick up."""

import json

import pytest

from support.workspace import FIXED_ROUTER, classifier, routing_case

ROWS = [(f"When is the train to my chemotherapy {day}", "transport_x") for day in ("today", "tomorrow", "tonight")]


@pytest.fixture
def project(ws):
    ws.routed(ROWS, cases=[routing_case("c", "will it rain", ["weather"])]).write(".gitignore", "*.db\n__pycache__\n")
    return ws


def test_no_output_replaces_what_is_read_or_kept(project):
    ws = project
    ws.env["TRACEGOLD_IDENTITY"] = str(ws.root / "key.txt")
    ws.run("drafts", "keygen", "--identity", "other-key.txt")
    for name in ("logs/a.jsonl", "folder/deep/a.jsonl", "named.jsonl"):
        ws.jsonl(name, [{"message": "Book a train", "tools": ["transport_x"]}])
    database = {"kind": "sql", "url": "sqlite:///log.db", "table": "interactions"}
    files = {"glob": {"kind": "file", "path": "logs/*.jsonl"}, "folder": {"kind": "file", "path": "folder"}}
    ws.configure(sources={"db": database, **files})
    (ws.root / "link.html").symlink_to("datasets/s.yaml")
    (ws.root / "linked").symlink_to("logs")
    (ws.root / "hard.db").hardlink_to(ws.root / "log.db")
    record = ws.score()["record"]
    before, mine = ws.files(), "mine --source db"
    for command, what in {
        f"{mine} --findings log.db": "log",
        f"{mine} --outcomes linked/a.jsonl": "log",
        f"{mine} --findings logs/new.jsonl": "log",
        f"{mine} --html folder/deep/a.jsonl": "log",
        f"{mine} --html drafts/.gitignore": "own files",
        f"{mine} --html same --findings same": "outputs",
        "mine --source named.jsonl --findings named.jsonl": "log",
        "impact --base HEAD --source db --markdown tracegold.yaml": "config",
        "trend --html link.html": "dataset",
        "trend --html key.txt": "key",
        "report latest --out other-key.txt": "key",
        f"report latest --out {record}": "record",
        "export datasets/decisions.jsonl --suite s": "own files",
        "export datasets/recordings/s.jsonl --suite s": "recording",
        "classify s db --out hard.db": "log",
        "classify s db --out sqlite:///log.db": "log",
        "drafts pack logs/../log.db-wal": "log",
    }.items():
        assert f"{what}, so nothing was written" in ws.error(*command.split()), command
    assert ws.files() == before


@pytest.mark.parametrize("setting", ["plain", "overruled", "no repository yet"])
def test_git_passes_over_unreviewed_outputs_and_takes_counts(project, setting):
    ws = project
    if setting == "overruled":
        ws.write(".gitignore", "*.db\n__pycache__\n!*.html\n!*.jsonl")
    if setting == "no repository yet":
        (ws.root / ".git").rename(ws.root.parent / "moved")
    (ws.root / "link").symlink_to("real.jsonl")
    for _ in range(2):
        ws.run("mine", "--html", "new/a [1] *.html", "--findings", "link", "--outcomes", "#outcomes.jsonl")
    ws.run("mine", "--html", "counts.html", "--counts-only")
    if setting == "no repository yet":
        (ws.root.parent / "moved").rename(ws.root / ".git")
    ws.commit()
    ws.write("router.py", FIXED_ROUTER).parent.joinpath("x").mkdir()
    ws.run("impact", "--base", "HEAD", "--html", "x/impact.html", "--markdown", "impact.md")
    ws.commit()
    assert "chemotherapy" in ws.read("new/a [1] *.html")
    assert [name for name in ws.git("ls-files").split("\n") if ".html" in name or ".md" in name] == ["counts.html"]
    assert ".jsonl" not in ws.git("ls-files")
    assert "git rm --cached" in ws.error("mine", "--html", "counts.html")


def test_counts_only_warnings_quote_nothing_from_the_log(ws):
    router = "def route(message):\n    assert 'taxi' not in message\n    return [message.split()[-1]]\n"
    rows = [
        {"id": f"zebra{n}", "user_message": f"Train {n} to chemotherapy", "tools_used": "transport_x"}
        for n in range(30)
    ]
    ws.routed([*rows, {**rows[0], "id": "zebra", "user_message": "Get me a taxi home"}], router)
    assert all(word in ws.run("mine").err for word in ("zebra", "chemotherapy"))
    done = ws.run("mine", "--counts-only", "--html", "page.html")
    assert "1 row errored" in done.err
    assert not [word for word in ("zebra", "chemotherapy") if word in done.out + done.err + ws.read("page.html")]


@pytest.mark.parametrize("kind", ["classification", "routing"])
def test_an_answer_that_is_no_label_is_on_no_counts_only_page_and_in_no_exported_run(ws, kind):
    if kind == "routing":
        cases = [routing_case(name, name, ["weather"]) for name in ("first", "second")]
        ws.routed(router="def route(message): return ['weather', 'zebra one', 'zebra two']", cases=cases)
    else:
        classifier(ws, {"a": {"alert": "zebra", "reason": "zebra"}, "b": "fire"}, dict.fromkeys("abc", "fire"))
    ws.score()
    assert "zebra" in ws.run("report", ws.score()["id"], "--format", "html").out
    for form in ("html", "markdown"):
        assert "zebra" not in ws.run("report", "latest", "--format", form, "--counts-only").out
    ws.run("runs", "--export", "copies")
    copies = ws.files("copies")
    assert b"zebra" not in b"".join(copies.values())
    assert json.loads(ws.run("compare", *sorted(copies), "--json").out) == ws.json("compare", "previous", "latest")
    ws.run("report", min(copies), "--format", "html")
    assert "exists already" in ws.error("runs", "--export", ".tracegold/runs")
