import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from huggingface_hub import try_to_load_from_cache

from tracegold.errors import InputError
from tracegold.project import parse_project
from tracegold_miner.sanitise import optional
from tracegold_miner.sanitise.sanitiser import Sanitiser

GERMAN = "Wann fährt der nächste gschwurblige Zug"
OWN = """
class German:
    languages = {languages}
    def find(self, text):
        return []
"""
needs_filter = pytest.mark.skipif(
    not find_spec("transformers")
    or not try_to_load_from_cache(optional.MODEL.repository, "model.safetensors", revision=optional.MODEL.revision),
    reason="needs the privacy-filter extra, and its model downloaded already",
)


def sanitiser(detector):
    return Sanitiser(parse_project(f"sanitise: {{names: list, detectors: [{detector}]}}", Path("tracegold.yaml")))


@pytest.mark.parametrize(
    ("detector", "module"), [("presidio", "presidio_analyzer"), ("privacy-filter", "transformers")]
)
def test_a_missing_extra_is_named(monkeypatch, detector, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"again with \[{detector}\]"):
        sanitiser(detector)


def test_a_misspelt_detector_is_corrected():
    with pytest.raises(InputError, match="Did you mean `privacy-filter`"):
        sanitiser("privacy_filter")


def test_the_filters_tokens_become_whole_words_and_dates_stay():
    text = "ask Brevik Oolan, on May 3"
    tokens = [(0, 3, "O"), (3, 7, "B-private_person"), (7, 13, "E-private_person"), (13, 20, "O")]
    spans = optional.labelled_words(text, [*tokens, (20, 26, "S-private_date")])
    assert [(text[start:end], kind) for start, end, kind in spans] == [("Brevik Oolan", "person")]


def test_a_users_detector_can_cover_a_language(ws):
    ws.routed([(GERMAN, "transport_x")]).configure(sanitise={"names": "list", "detectors": ["own:German"]})
    ws.write("own.py", OWN.format(languages='"de"'))
    assert "must be a list" in ws.run("mine", code=2).err
    ws.write("own.py", OWN.format(languages='["de"]'))
    ws.run("mine")
    (draft,) = ws.json("drafts")
    assert draft["case"]["inputs"]["message"] == GERMAN


def test_a_config_that_lists_the_multilingual_detector_needs_no_extra():
    assert "Oberhuber" not in sanitiser("multilingual").clean("Bitte schicke die Rechnung an Wendelin Oberhuber")


@needs_filter
def test_the_privacy_filter_replaces_a_name_late_in_a_long_text():
    text = "The parcel is late again. " * 90 + "It is for Wendelin Oberhuber, who is waiting."
    (detector,) = sanitiser("privacy-filter").detection.configured
    assert {text[start:end] for start, end, _ in detector.find(text)} == {"Wendelin Oberhuber"}
