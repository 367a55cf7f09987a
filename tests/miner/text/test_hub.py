import json

import pytest

from support.servers import Server
from support.workspace import add_agent_suite
from tracegold_miner.text.embeddings import SENTENCE_MODEL
from tracegold_miner.text.hub import load_encoder, word_piece_encoder

REVISION, WEIGHTS = "a" * 40, b"0123456789"
FETCH = f"""
from tracegold.errors import ServiceError
from tracegold_miner.text.hub import HubModel
try:
    folder = HubModel("toy model", "toys/small", "{REVISION}", {{"onnx/model.onnx": 10}}, "or do without it").fetch()
    print((folder / "onnx/model.onnx").read_text())
except ServiceError as error:
    print(error)
"""
VOCABULARY = {"[PAD]": 0, "[UNK]": 1, "[CLS]": 2, "[SEP]": 3, "rain": 4, "##ing": 5, "today": 6}


class Hub(Server):
    content = WEIGHTS

    def answer(self, method, path, query, body, headers):
        found = path == f"/toys/small/resolve/{REVISION}/onnx/model.onnx"
        return (200, self.content, {"X-Repo-Commit": REVISION, "ETag": '"abc"'}) if found else (404, b"")


@pytest.fixture
def hub(ws):
    with Hub() as server:
        ws.env |= {"HF_HUB_CACHE": str(ws.root / "hub"), "HF_ENDPOINT": server.url, "HF_HUB_OFFLINE": "0"}
        yield server


def test_a_model_that_was_cut_short_is_fetched_again_and_never_used(ws, hub):
    def fetch(offline="0"):
        ws.env["HF_HUB_OFFLINE"] = offline
        return ws.python(FETCH).strip()

    assert fetch(offline="1").startswith("The toy model could not be downloaded (HF_HUB_OFFLINE is set).")
    hub.content = WEIGHTS[:4]
    assert fetch().endswith("(a file came with the wrong size). Try again with a network, or do without it.")
    assert fetch(offline="1").startswith("The toy model is incomplete")
    hub.content = WEIGHTS
    assert fetch() == fetch(offline="1") == WEIGHTS.decode()


def test_a_half_downloaded_sentence_model_is_not_blamed_on_the_config(ws, hub):
    folder = f"hub/models--{SENTENCE_MODEL.repository.replace('/', '--')}/snapshots/{SENTENCE_MODEL.revision}"
    for name in SENTENCE_MODEL.files:
        ws.write(f"{folder}/{name}", "half")
    ws.routed([("is it raining", "weather_now")])
    ws.configure(meaning="model", signals=[{"kind": "tool_choice", "suite": "tools"}])
    add_agent_suite(ws)
    said = ws.spawn("mine", code=3).err
    assert "The sentence model is incomplete" in said
    assert "tracegold.yaml" not in said


def test_a_word_is_split_into_pieces():
    encode = word_piece_encoder(VOCABULARY)
    assert [encode("raining"), encode("snow")] == [[4, 5], [1]]


def test_texts_are_cut_and_not_padded_whatever_the_file_says(tmp_path):
    padding = {"direction": "Right", "pad_id": 0, "pad_type_id": 0, "pad_token": "[PAD]"}
    pieces = {"unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    definition = {
        "version": "1.0",
        "added_tokens": [],
        "padding": {"strategy": {"Fixed": 16}, **padding},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "sep": ["[SEP]", 3], "cls": ["[CLS]", 2]},
        "model": {"type": "WordPiece", "vocab": VOCABULARY, **pieces},
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(definition))
    encode = load_encoder(tmp_path / "tokenizer.json", max_tokens=4)
    assert encode("today") == [2, 6, 3]
    assert encode("raining today") == [2, 4, 5, 3]
