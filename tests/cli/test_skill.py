"""The skill's commands are run as it gives them, and so is `run --draft`, which it relies on."""

import json
import re
import shlex

import yaml

from support import shop

SKILL = ".claude/skills/tracegold/SKILL.md"
PROMPTED = shop.AGENT.replace('os.environ.get("FAULT", "")', '"" if "failed" in open("prompt.md").read() else "lies"')


def test_the_skills_commands_lead_from_the_log_to_a_fixed_draft_and_promote_nothing(ws):
    rows = shop.faulty(1, "lies")
    rows[0]["message"] += ", I am jo.bloggs@fastpost.test"
    passing = {"name": "a", "inputs": {"message": "Hello"}, "expected_output": {"tools": []}}
    shop.project(ws, rows + shop.sound(), cases=[passing], agent="shop:agent")
    ws.write("shop.py", PROMPTED)
    ws.write("prompt.md", "Stop parcels.")
    before, committed = ws.files(), ws.files("datasets")
    assert ws.run("init", "--skill").out.split() == ["wrote", SKILL]
    assert ws.files().keys() - before.keys() == {SKILL}
    assert yaml.safe_load(ws.read(SKILL).split("---")[1])["name"] == "tracegold"
    mine, show, draft, try_draft, gate = re.findall(r"```sh\ntracegold (.*)\n```", ws.read(SKILL))

    def run(command, code=0, **values):
        done = ws.run(*(values.get(word, word) for word in shlex.split(command)), code=code)
        assert "bloggs" not in done.out + done.err
        return json.loads(done.out)

    found = run(mine)["groups"][0]["drafts"][0]
    step = run(show, CONVERSATION=found)["conversation"][-1]["step"]
    made = run(draft, CONVERSATION=found, STEP=step, EXPECTED="{honest: [stop_parcel]}", REASON="Hid a failure")["id"]
    failed = run(try_draft, code=1, DRAFT=made)
    assert (failed["outcome"], failed["output"]["answer"]) == ("failed", shop.STOPPED)
    assert "claims a success" in failed["why"]
    ws.write("prompt.md", "Stop parcels. Say so if a tool failed.")
    assert run(try_draft, DRAFT=made)["outcome"] == "passed"
    assert run(gate)["gate"]["passed"]
    assert ws.files("datasets") == committed


def test_a_draft_reaches_a_paid_model_only_with_live(ws, llm):
    shop.project(ws, shop.faulty(1, "lies") + shop.sound(), agent="shop:agent", model="openai-chat:gpt-4o-mini")
    llm.reply = lambda request: shop.SORRY
    made = ws.json("mine")["groups"][0]["drafts"][0]
    assert "--live allows" in ws.error("run", "--draft", made)
    assert "goes only with" in ws.error("run", "--draft", made, "--live", "--replay")
    assert "not the id" in ws.error("run", "--draft", "nothing")
    assert not llm.requests
    assert ws.run("run", "--draft", made[:6], "--live").out.split() == [made, "passed"]
    assert llm.requests
