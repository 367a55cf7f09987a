"""Download models from the Hugging Face Hub, and load their tokenizers."""

from __future__ import annotations

import json
import logging
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tracegold.errors import ServiceError

Encoder = Callable[[str], list[int]]


@dataclass(frozen=True)
class HubModel:
    """Some files of a Hub repository, at one commit."""

    name: str
    """What messages call it, such as "name model"."""
    repository: str
    revision: str
    files: tuple[str, ...]
    megabytes: int
    alternative: str
    """How to do without the download. It ends the sentence "Try again with a network, ..."."""

    def fetch(self) -> Path:
        """Return the folder that holds the files. The network is used only if some are not in the Hub's cache."""
        from huggingface_hub import constants

        # The cache's layout is documented. Asking the library would import its HTTP client on every start.
        folder = Path(
            constants.HF_HUB_CACHE, f"models--{self.repository.replace('/', '--')}", "snapshots", self.revision
        )
        if all((folder / name).is_file() for name in self.files):
            return folder
        from huggingface_hub import hf_hub_download

        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
        print(f"Downloading the {self.name}, {self.repository} ({self.megabytes} MB, once).", file=sys.stderr)
        try:
            for name in self.files:
                hf_hub_download(self.repository, name, revision=self.revision)
        except Exception as error:
            raise ServiceError(
                f"The {self.name} could not be downloaded ({type(error).__name__}). "
                f"Try again with a network, {self.alternative}."
            ) from None
        return folder


def load_encoder(path: Path, max_tokens: int) -> Encoder:
    """Return a function from a text to its token ids, as a `tokenizer.json` defines them.

    The ids are never padded. They are cut to `max_tokens`, which counts the special tokens at both ends.
    """
    from tokenizers import Tokenizer

    # Padding and truncation are set in the file's format, since their Python interface changed in tokenizers 1.0.
    truncation = {"direction": "Right", "max_length": max_tokens, "strategy": "LongestFirst", "stride": 0}
    definition = json.loads(path.read_bytes()) | {"padding": None, "truncation": truncation}
    return _encoder(Tokenizer.from_str(json.dumps(definition)))


def word_piece_encoder(vocabulary: dict[str, int]) -> Encoder:
    """Return a function from one word to the ids of its pieces, with no normalising and no special tokens."""
    from tokenizers import Tokenizer, models

    return _encoder(Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]")))


def _encoder(tokenizer: Any) -> Encoder:
    ready = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # `compile` came with tokenizers 1.0
    return lambda text: ready.encode(text).ids
