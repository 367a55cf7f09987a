"""Use OpenAI's Privacy Filter, a large English tagger of personal data, as an optional detector."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from importlib.util import find_spec
from itertools import groupby
from typing import Any

from tracegold.errors import InputError, missing_extra
from tracegold_miner.language.hub import HubModel
from tracegold_miner.language.lexicon import ENGLISH, language_of
from tracegold_miner.sanitise.spans import Span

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
_KINDS = {
    "private_person": "person",
    "private_address": "address",
    "private_email": "email",
    "private_phone": "phone",
    "private_url": "url",
    "account_number": "account",
    "secret": "secret",
}
"""The model's `private_date` is left out, since replacing dates would change what a request means."""
_WINDOW, _OVERLAP = 2000, 200
_WORD = re.compile(r"[^\W_]+")


class PrivacyFilter:
    """Runs the model under PyTorch. It is downloaded and loaded when the first text comes."""

    languages, scripts, prose_only = frozenset({"en"}), frozenset({"Latin"}), True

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
        for start in range(0, max(1, len(text) - _OVERLAP), _WINDOW):
            part = text[start : start + _WINDOW + _OVERLAP]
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
    for kind, group in groupby(tokens, lambda token: _KINDS.get(token[2].partition("-")[2])):
        run = list(group)
        if kind and (touched := [(start, end) for start, end in words if start < run[-1][1] and end > run[0][0]]):
            yield Span(touched[0][0], touched[-1][1], kind)
