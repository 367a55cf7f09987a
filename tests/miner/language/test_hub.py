import json

import pytest
from huggingface_hub import constants

from tracegold.errors import ServiceError
from tracegold_miner.language.hub import HubModel, load_encoder, word_piece_encoder

MODEL = HubModel("toy model", "toys/small", "a" * 40, ("onnx/model.onnx",), 1, "or do without it")
VOCABULARY = {"[PAD]": 0, "[UNK]": 1, "[CLS]": 2, "[SEP]": 3, "rain": 4, "##ing": 5, "today": 6}


@pytest.fixture
def offline_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    return tmp_path


def test_a_cached_model_is_found_offline_and_in_silence(offline_cache, capsys):
    folder = offline_cache / "models--toys--small" / "snapshots" / MODEL.revision
    (folder / "onnx").mkdir(parents=True)
    (folder / "onnx/model.onnx").touch()
    assert MODEL.fetch() == folder
    assert capsys.readouterr().err == ""


def test_a_failed_download_names_the_model_and_the_alternative(offline_cache):
    with pytest.raises(ServiceError, match=r"The toy model could not be downloaded .* or do without it\."):
        MODEL.fetch()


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
