"""Turns messages into vectors, so that those which mean the same lie close together."""

from __future__ import annotations

import inspect
import math
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, lru_cache
from itertools import chain, groupby
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from tracegold.errors import ServiceError
from tracegold.project import Project
from tracegold.usercode.calling import run_to_end
from tracegold.util.limits import usable_cores
from tracegold_miner.text import hub

Vectors = NDArray[np.float32]
"""A row for each text. Each has length 1, or is all zeros for a text with no words."""
Embed = Callable[[Sequence[str]], Vectors]

SENTENCE_MODEL = hub.HubModel(
    name="sentence model",
    repository="Xenova/all-MiniLM-L6-v2",
    revision="751bff37182d3f1213fa05d7196b954e230abad9",
    files={"onnx/model_quantized.onnx": 22_972_370, "tokenizer.json": 711_661},
    alternative="or set `meaning: words`",
)
CHARACTERS_READ = 400
_TOKENS_READ, _BATCH, _THREADS = 64, 16, 4
_MODEL_DIMENSIONS, _WORD_DIMENSIONS = 384, 1024
# Scripts that are written without spaces give a token for each character.
_TOKEN = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|[^\W\d_]+")
_ASCII_LETTERS = bytes(ord(char.lower() if char.isascii() and char.isalpha() else " ") for char in map(chr, range(256)))
"""Gives the same tokens as the pattern does, in a quarter of the time."""


def unit_length(vectors: Vectors) -> Vectors:
    """Scale each row to length 1, in place."""
    vectors /= np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), 1e-9)[:, None]
    return vectors


class SentenceModel:
    """A quantised MiniLM under onnxruntime. It is downloaded and loaded on first use."""

    @cached_property
    def _loaded(self) -> tuple[Any, hub.Encoder]:
        folder = SENTENCE_MODEL.fetch()
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        model, tokenizer = (folder / name for name in SENTENCE_MODEL.files)
        try:
            session = onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
            return session, hub.load_encoder(tokenizer, _TOKENS_READ)
        except Exception as error:
            raise ServiceError(
                f"The sentence model cannot be read ({type(error).__name__}). "
                f"Delete {folder.parents[1]}, and it is downloaded again."
            ) from None

    def __call__(self, texts: Sequence[str]) -> Vectors:
        """Embed the texts. The same list gives the same bytes; a vector varies a little with the others in its list."""
        session, encode = self._loaded
        ids = [encode(text[:CHARACTERS_READ]) for text in texts]
        by_length = groupby(sorted(range(len(ids)), key=lambda n: len(ids[n])), key=lambda n: len(ids[n]))
        alike = [list(indexes) for _, indexes in by_length]  # texts of one length need no padding
        batches = [each[start : start + _BATCH] for each in alike for start in range(0, len(each), _BATCH)]

        def embed(batch: list[int]) -> Any:
            tokens = np.array([ids[n] for n in batch], dtype=np.int64)
            inputs = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": tokens * 0}
            return session.run(None, inputs)[0].mean(axis=1)

        vectors = np.zeros((len(texts), _MODEL_DIMENSIONS), np.float32)
        with ThreadPoolExecutor(min(_THREADS, usable_cores())) as threads:
            for batch, embedded in zip(batches, threads.map(embed, batches), strict=True):
                vectors[batch] = embedded
        return unit_length(vectors)


def tokens_of(text: str) -> list[str]:
    text = text[:CHARACTERS_READ]
    return text.encode().translate(_ASCII_LETTERS).decode().split() if text.isascii() else _TOKEN.findall(text.lower())


@lru_cache(50_000)
def _hashes(word: str) -> tuple[int, ...]:
    """Hash a word, and the start of a longer one, which its other forms share."""
    return (crc32(word.encode()), crc32(f"{word[:4]}-".encode())) if len(word) > 4 else (crc32(word.encode()),)


def _features(text: str) -> set[int]:
    return set(chain.from_iterable(map(_hashes, tokens_of(text))))


class WordVectors:
    """TF-IDF vectors, hashed to a fixed width. They need no download, and cost a fiftieth of what the model does."""

    def __init__(self, texts: Sequence[str]) -> None:
        """Learn how rare each word is. A word that only one of the texts has is left out."""
        spread = Counter(chain.from_iterable(map(_features, texts)))
        self._weights = {
            feature: math.log((len(texts) + 1) / count) * (1 if feature >> 20 & 1 else -1)
            for feature, count in spread.items()
            if count > 1
        }

    def __call__(self, texts: Sequence[str]) -> Vectors:
        known = self._weights.keys()
        found = [sorted(known & _features(text)) for text in texts]
        features = list(chain.from_iterable(found))
        rows = np.repeat(np.arange(len(texts)), list(map(len, found)))
        vectors = np.zeros((len(texts), _WORD_DIMENSIONS), np.float32)
        weights = np.fromiter(map(self._weights.__getitem__, features), np.float32)
        np.add.at(vectors, (rows, np.array(features, np.int64) % _WORD_DIMENSIONS), weights)
        return unit_length(vectors)


def load_embedder(project: Project) -> Embed | None:
    """Return the embedder that `meaning` names, or None for `words`. Nothing is loaded until it is called."""
    name = project.config.chosen_meaning
    if name in ("model", "words"):
        return SentenceModel() if name == "model" else None

    def embed(texts: Sequence[str]) -> Vectors:
        function = project.function(name, "meaning")
        try:
            answer = function(list(texts))
            vectors = np.asarray(run_to_end(answer) if inspect.iscoroutine(answer) else answer, dtype=np.float32)
        except (Exception, SystemExit) as error:  # its message may quote a row
            raise project.error(("meaning",), f"`{name}` raised {type(error).__name__}.") from None
        if vectors.ndim != 2 or len(vectors) != len(texts) or not np.isfinite(vectors).all():
            raise project.error(("meaning",), f"`{name}` must return one list of numbers for each text it is given.")
        return unit_length(vectors)

    return embed
