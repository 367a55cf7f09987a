"""Use Presidio as an optional detector."""

from __future__ import annotations

import os
from collections.abc import Iterator

from tracegold.errors import InputError, missing_extra
from tracegold_miner.sanitise.spans import Span

_KINDS = {
    "PERSON": "person",
    "EMAIL_ADDRESS": "email",
    "PHONE_NUMBER": "phone",
    "CREDIT_CARD": "card",
    "IBAN_CODE": "iban",
    "US_SSN": "national_id",
    "IP_ADDRESS": "ip",
}
_WINDOW = 20_000


class Presidio:
    """Runs Presidio's English recognisers for personal kinds only. Replacing dates and places would change routes."""

    languages, scripts, prose_only = frozenset({"en"}), frozenset({"Latin"}), False

    def __init__(self) -> None:
        os.environ["TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS"] = ""  # or its email recogniser goes to the network
        try:
            from presidio_analyzer import AnalyzerEngine
            from presidio_analyzer.nlp_engine import SpacyNlpEngine
        except ImportError:
            raise missing_extra("presidio", "The `presidio` detector") from None
        from importlib.util import find_spec

        model = next((name for size in ("lg", "md", "sm") if find_spec(name := f"en_core_web_{size}")), None)
        if model is None:  # Presidio would download one unasked
            raise InputError("Presidio needs a spaCy model. Install one: python -m spacy download en_core_web_lg")
        self._engine = AnalyzerEngine(nlp_engine=SpacyNlpEngine(models=[{"lang_code": "en", "model_name": model}]))

    def find(self, text: str) -> Iterator[Span]:
        for start in range(0, len(text), _WINDOW):
            for found in self._engine.analyze(
                text[start : start + _WINDOW + 200], language="en", entities=list(_KINDS)
            ):
                yield Span(start + found.start, start + found.end, _KINDS[found.entity_type])
