"""Run a BERT tagger for names with NumPy, so that nothing as large as PyTorch is needed."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from tracegold.errors import InputError
from tracegold.util.limits import usable_cores
from tracegold_miner.text.hub import HubModel, word_piece_encoder
from tracegold_miner.text.words import folded

MODEL = HubModel(
    name="name model",
    repository="dslim/bert-base-NER-uncased",
    revision="301540b48433e31000058882c971ddd7bc726547",
    files={"vocab.txt": 231_508, "model.safetensors": 437_980_176},
    alternative="set `sanitise.model_path` to a copy, or accept lower recall with `sanitise: {names: list}`",
)

_TOKEN = re.compile(r"[^\W_](?:[^\W_]|[\u0300-\u036f])*|\S|(?<=[^\W_])\r?\n")  # a line's end is read as a full stop
_WINDOW, _OVERLAP, _BATCH_PIECES, _LONGEST_WORD = 120, 20, 1024, 12
_FEW_PIECES, _MOST_THREADS = 64, 8
_DTYPES = {"F32": "<f4", "F16": "<f2", "I64": "<i8"}
_LAYERS, _HEADS = 12, 12
_ATTENTION = ("query", "key", "value")
_LABELS = 9  # none, and then a first and a later word of each: anything else, a person, an organisation, a place
_Window = tuple[int, int, list[tuple[int, ...]]]
"""The index of a text, that of a word in it, and the pieces of that word and the next ones."""


class Tag(NamedTuple):
    start: int
    end: int
    person: float
    organisation: float
    place: float


def fetch() -> Path:
    """Return the model's folder, downloading it first if it is not in the Hugging Face cache."""
    return MODEL.fetch()


@cache
def load(folder: Path) -> NameModel:
    """Return the model in a folder, read once for each process."""
    try:
        return NameModel(folder)
    except Exception as error:
        problem = f"{folder}: the name model cannot be read ({type(error).__name__})."
        raise InputError(
            f"{problem} The folder should hold {' and '.join(sorted(MODEL.files))} of {MODEL.repository}."
        ) from None


def _map_weights(path: Path) -> dict[str, Any]:
    """Return the file's tensors as read-only views of it, so that processes share them and unused rows stay on disk.

    safetensors checks and describes the file. Its own `get_tensor` would copy all 418 MB on every start.
    """
    from safetensors import safe_open

    with safe_open(path, framework="numpy") as file:
        tensors = {name: file.get_slice(name) for name in file.offset_keys()}
        layout = np.dtype(
            [(name, _DTYPES[each.get_dtype()], tuple(each.get_shape())) for name, each in tensors.items()]
        )
    # The format allows no gap between tensors, and nothing after the last.
    data = np.memmap(path, layout, mode="r", offset=path.stat().st_size - layout.itemsize)
    return {name.removeprefix("bert."): np.require(data[name][0], np.float32, ["A", "E"]) for name in tensors}


class NameModel:
    def __init__(self, folder: Path) -> None:
        self.vocabulary = {
            word: n for n, word in enumerate((folder / "vocab.txt").read_text(encoding="utf-8").split("\n"))
        }
        encode = word_piece_encoder(self.vocabulary)
        self._pieces = lru_cache(50_000)(lambda word: tuple(encode(word)[:_LONGEST_WORD]))
        self._weights = _map_weights(folder / "model.safetensors")
        self._pools = ThreadpoolController()
        if len(self._weights["classifier.weight"]) != _LABELS:
            raise ValueError("another model's labels")

    def tag(self, texts: Sequence[str]) -> list[list[Tag]]:
        """Return a tag for each word of each text. Long texts are read in overlapping windows; the top score wins."""
        spans = [[found.span() for found in _TOKEN.finditer(text)] for text in texts]
        windows = [
            (number, first, pieces)
            for number, text in enumerate(texts)
            for first, pieces in _windows(
                [self._pieces(folded(text[start:end]).strip()[:60] or ".") for start, end in spans[number]]
            )
        ]
        windows.sort(key=lambda window: sum(map(len, window[2])))
        scores = [np.zeros((len(each), 3)) for each in spans]
        batches = _batches(windows)
        for batch, probabilities in zip(batches, self._read(batches), strict=True):
            row = 0
            for number, first, pieces in batch:
                heads = row + 1 + np.cumsum([0, *map(len, pieces[:-1])])  # the tagger labels a word's first piece
                best = scores[number][first : first + len(pieces)]
                np.maximum(best, probabilities[heads, 3:].reshape(-1, 3, 2).sum(2), out=best)
                row += sum(map(len, pieces)) + 2
        return [
            [Tag(*span, *row) for span, row in zip(each, score.tolist(), strict=True)]
            for each, score in zip(spans, scores, strict=True)
        ]

    def _read(self, batches: list[list[_Window]]) -> list[Any]:
        """Return each batch's probabilities. A thread for each batch keeps the cores busier than BLAS's own threads."""
        opening, closing = self.vocabulary["[CLS]"], self.vocabulary["[SEP]"]
        sequences = [[[opening, *itertools.chain(*pieces), closing] for _, _, pieces in batch] for batch in batches]
        threads = ThreadPoolExecutor(_threads())
        with self._pools.limit(limits=1, user_api="blas"):
            try:
                return list(threads.map(self._forward, sequences))
            finally:
                threads.shutdown(cancel_futures=True)

    def _dense(self, values: Any, name: str) -> Any:
        weight = self._weights[f"{name}.weight"]
        # For a few rows, most of the time goes on copying the weights, which BLAS does faster for its left operand.
        result = np.ascontiguousarray((weight @ values.T).T) if len(values) < _FEW_PIECES else values @ weight.T
        result += self._weights[f"{name}.bias"]
        return result

    def _normalise(self, values: Any, name: str) -> Any:
        values -= values.mean(-1, keepdims=True)
        values /= np.sqrt(np.einsum("ij,ij->i", values, values)[:, None] / values.shape[1] + 1e-12)
        values *= self._weights[f"{name}.LayerNorm.weight"]
        values += self._weights[f"{name}.LayerNorm.bias"]
        return values

    def _forward(self, sequences: list[list[int]]) -> Any:
        """Return label probabilities for every piece. The sequences, sorted by length, are joined without padding."""
        weights = self._weights
        hidden = weights["embeddings.word_embeddings.weight"][list(itertools.chain(*sequences))]
        hidden += weights["embeddings.position_embeddings.weight"][[n for each in sequences for n in range(len(each))]]
        hidden += weights["embeddings.token_type_embeddings.weight"][0]
        hidden = self._normalise(hidden, "embeddings")
        runs = [(length, len(list(group))) for length, group in itertools.groupby(map(len, sequences))]
        for number in range(_LAYERS):
            layer = f"encoder.layer.{number}"
            query, key, value = (self._dense(hidden, f"{layer}.attention.self.{part}") for part in _ATTENTION)
            attended = _attend(query, key, value, runs)
            hidden = self._normalise(
                self._dense(attended, f"{layer}.attention.output.dense") + hidden, f"{layer}.attention.output"
            )
            inner = _gelu(self._dense(hidden, f"{layer}.intermediate.dense"))
            hidden = self._normalise(self._dense(inner, f"{layer}.output.dense") + hidden, f"{layer}.output")
        return _softmax(self._dense(hidden, "classifier"))


def _windows(words: list[tuple[int, ...]]) -> list[tuple[int, list[tuple[int, ...]]]]:
    """Split the words into overlapping runs that fit the model, each with the index of its first word."""
    found, first = [], 0
    while first < len(words):
        count = sum(size <= _WINDOW for size in itertools.accumulate(map(len, words[first : first + _WINDOW])))
        found.append((first, words[first : first + count]))
        first += count if first + count == len(words) else count - min(_OVERLAP, count // 3)
    return found


def _threads() -> int:
    return min(_MOST_THREADS, usable_cores())


def _batches(windows: list[_Window]) -> list[list[_Window]]:
    """Cut the windows into runs of about equal size: as few as fit, but the same number for each thread."""
    ends = list(itertools.accumulate(sum(map(len, pieces)) + 2 for _, _, pieces in windows))
    if not ends:
        return []
    count = min(math.ceil(ends[-1] / _BATCH_PIECES / _threads()) * _threads(), math.ceil(ends[-1] / _FEW_PIECES))
    batches: list[list[_Window]] = [[] for _ in range(count)]
    for window, end in zip(windows, ends, strict=True):
        batches[(end - 1) * count // ends[-1]].append(window)
    return list(filter(None, batches))


def _softmax(values: Any) -> Any:
    values = np.exp(values - values.max(-1, keepdims=True))
    return values / values.sum(-1, keepdims=True)


def _attend(query: Any, key: Any, value: Any, runs: list[tuple[int, int]]) -> Any:
    result, start = np.empty_like(query), 0
    for length, count in runs:
        rows = slice(start, start := start + length * count)
        q, k, v = (each[rows].reshape(count, length, _HEADS, -1).transpose(0, 2, 1, 3) for each in (query, key, value))
        attention = _softmax(q @ k.transpose(0, 1, 3, 2) * np.float32(q.shape[-1] ** -0.5))
        result[rows] = (attention @ v).transpose(0, 2, 1, 3).reshape(count * length, -1)
    return result


def _gelu(values: Any) -> Any:
    """Apply GELU's tanh approximation in place, a few rows at a time so that they stay in the processor's cache."""
    for start in range(0, len(values), 32):
        rows = values[start : start + 32]
        gate = rows * rows
        gate *= np.float32(0.0356774081)
        gate += np.float32(0.7978845608)
        gate *= rows
        np.tanh(gate, out=gate)
        gate += 1
        rows *= gate
        rows *= np.float32(0.5)
    return values
