import json

from support.live_agent import live
from support.workspace import classifier

SECRETS = {"DB_PASSWORD": 'xqzv"wk\\1', "PGPASSWORD": "Grüßxqzv", "SERVICE_APIKEY": "xqzv'9-ü\"\n"}


def test_a_secret_that_json_escapes_reaches_no_file_and_no_mirror(ws, llm, langfuse, logfire):
    said = " ".join(SECRETS.values())
    live(ws, llm, {"a": {}}).env |= SECRETS
    ws.write("app.py", ws.read("app.py").replace("look()", "look(text: str, by: dict)"))
    call = ("look", {"text": said, "by": dict.fromkeys(SECRETS.values(), 1)})
    llm.reply = lambda request: f"Shelf {said}" if request["messages"][-1]["role"] == "tool" else call
    result = ws.score("--record", "--langfuse", "--trace", code=0)
    assert result["saved"]["results"][0]["attempts"][0]["output"]["answer"].split() == ["Shelf", *["[secret]"] * 3]
    assert [name for name, content in ws.files().items() if b"xqzv" in content] == []
    for mirror in (langfuse, logfire):
        sent = b"".join(mirror.bodies)
        assert b"[secret]" in sent
        assert b"xqzv" not in sent


def test_a_long_error_is_not_cut_inside_a_secret(ws):
    classifier(ws, {}, {"hm": "fire"}).env |= SECRETS
    ws.write("app.py", "import os\ndef classify(text):\n    raise ValueError('.' * 995 + os.environ['DB_PASSWORD'])")
    assert "xqzv" not in json.dumps(ws.score(code=1))


def test_settings_named_like_credentials_leave_the_record_whole(ws):
    text = "name expected_output org/bert-base-2 us-intl-1"
    names = ("GROUP_KEY", "SORT_KEY", "TOKENIZER_MODEL", "KEYBOARD_LAYOUT")
    classifier(ws, {text: "fire"}, {text: "fire"}).env |= dict(zip(names, text.split(), strict=True))
    ws.env["ODD_SECRET"] = "latency_ms"
    (result,) = ws.score(code=0)["saved"]["results"]
    assert result["inputs"]["text"] == text
    assert "latency_ms" in result["attempts"][0]
