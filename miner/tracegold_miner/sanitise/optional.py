"""The optional detectors: Presidio, and OpenAI's Privacy Filter."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from importlib.util import find_spec
from itertools import groupby
from typing import Any

from tracegold.errors import InputError, missing_extra
from tracegold_miner.sanitise.spans import Span
from tracegold_miner.text.hub import HubModel
from tracegold_miner.text.words import ENGLISH, language_of

_PRESIDIO_KINDS = {
    "PERSON": "person",
    "EMAIL_ADDRESS": "email",
    "PHONE_NUMBER": "phone",
    "CREDIT_CARD": "card",
    "IBAN_CODE": "iban",
    "US_SSN": "national_id",
    "IP_ADDRESS": "ip",
}
_PRESIDIO_WINDOW = 20_000


class Presidio:
    """Runs Presidio's English recognisers for personal kinds only. Replacing dates and places would change routes."""

    def __init__(self) -> None:
        os.environ["TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS"] = ""  # or its email recogniser goes to the network
        try:
            from presidio_analyzer import AnalyzerEngine
            from presidio_analyzer.nlp_engine import SpacyNlpEngine
        except ImportError:
            raise missing_extra("presidio", "The `presidio` detector") from None
        model = next((name for size in ("lg", "md", "sm") if find_spec(name := f"en_core_web_{size}")), None)
        if model is None:  # Presidio would download one unasked
            raise InputError("Presidio needs a spaCy model. Install one: python -m spacy download en_core_web_lg")
        self._engine = AnalyzerEngine(nlp_engine=SpacyNlpEngine(models=[{"lang_code": "en", "model_name": model}]))

    def find(self, text: str) -> Iterator[Span]:
        for start in range(0, len(text), _PRESIDIO_WINDOW):
            for found in self._engine.analyze(
                text[start : start + _PRESIDIO_WINDOW + 200], language="en", entities=list(_PRESIDIO_KINDS)
            ):
                yield Span(start + found.start, start + found.end, _PRESIDIO_KINDS[found.entity_type])


MODEL = HubModel(
    name="privacy filter",
    repository="openai/privacy-filter",
    revision="7ffa9a043d54d1be65afb281eddf0ffbe629385b",
    files={
        "config.json": 3039,
        "tokenizer.json": 27_868_174,
        "tokenizer_config.json": 234,
        "model.safetensors": 2_798_989_498,
    },
    alternative="or take `privacy-filter` out of `sanitise.detectors`",
)
_FILTER_KINDS = {
    "private_person": "person",
    "private_address": "address",
    "private_email": "email",
    "private_phone": "phone",
    "private_url": "url",
    "account_number": "account",
    "secret": "secret",
}
"""The model's `private_date` is left out, since replacing dates would change what a request means."""
_FILTER_WINDOW, _FILTER_OVERLAP = 2000, 200
_WORD = re.compile(r"[^\W_]+")


class PrivacyFilter:
    """Runs the model under PyTorch. It is downloaded and loaded when the first text comes."""

    def __init__(self) -> None:
        if not (find_spec("torch") and find_spec("transformers")):
            raise missing_extra("privacy-filter", "The `privacy-filter` detector")

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        import transformers

        folder = MODEL.fetch()
        transformers.logging.disable_progress_bar()
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
            model = transformers.AutoModelForTokenClassification.from_pretrained(folder)
        except Exception as error:
            raise InputError(
                f"{folder}: the privacy filter cannot be read ({type(error).__name__}). "
                "It needs transformers 5.6 or later. If you have that, delete the folder to download it again."
            ) from None
        return tokenizer, model.requires_grad_(False)

    def find(self, text: str) -> Iterator[Span]:
        for start in range(0, max(1, len(text) - _FILTER_OVERLAP), _FILTER_WINDOW):
            part = text[start : start + _FILTER_WINDOW + _FILTER_OVERLAP]
            if not _WORD.search(part) or language_of(part) not in (ENGLISH, None):
                continue  # it takes another language's words for names
            for span in labelled_words(part, self._tag(part)):
                yield Span(start + span.start, start + span.end, span.kind)

    def _tag(self, text: str) -> list[tuple[int, int, str]]:
        tokenizer, model = self._loaded
        tokens = tokenizer(text, return_offsets_mapping=True, return_tensors="pt")
        offsets = tokens.pop("offset_mapping")[0].tolist()
        best = model(**tokens).logits[0].argmax(-1).tolist()
        return [(start, end, model.config.id2label[n]) for (start, end), n in zip(offsets, best, strict=True)]


def labelled_words(text: str, tokens: Sequence[tuple[int, int, str]]) -> Iterator[Span]:
    """Yield a span for each run of tokens whose labels, such as `B-secret`, have one kind. It covers whole words."""
    words = [word.span() for word in _WORD.finditer(text)]
    for kind, group in groupby(tokens, lambda token: _FILTER_KINDS.get(token[2].partition("-")[2])):
        run = list(group)
        if kind and (touched := [(start, end) for start, end in words if start < run[-1][1] and end > run[0][0]]):
            yield Span(touched[0][0], touched[-1][1], kind)
