"""Download models from the Hugging Face Hub, and load their tokenizers."""

from __future__ import annotations

import json
import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tracegold.errors import ServiceError
from tracegold.usercode.calling import visible_stream

Encoder = Callable[[str], list[int]]


@dataclass(frozen=True)
class HubModel:
    """Some files of a Hub repository, at one commit."""

    name: str
    """What messages call it, such as "name model"."""
    repository: str
    revision: str
    files: Mapping[str, int]
    """The size of each in bytes, by which one that was cut short is known."""
    alternative: str
    """How to do without the download. It ends the sentence "Try again with a network, ..."."""

    def fetch(self) -> Path:
        """Return the folder that holds the files. The network is used only for those not whole in the Hub's cache."""
        from huggingface_hub import constants

        # The cache's layout is documented. Asking the library would import its HTTP client on every start.
        folder = Path(
            constants.HF_HUB_CACHE, f"models--{self.repository.replace('/', '--')}", "snapshots", self.revision
        )

        def is_whole(name: str) -> bool:
            return (folder / name).is_file() and (folder / name).stat().st_size == self.files[name]

        wanted = [name for name in self.files if not is_whole(name)]
        if not wanted:
            return folder
        from huggingface_hub import hf_hub_download

        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
        megabytes = math.ceil(sum(self.files[name] for name in wanted) / 2**20)
        with visible_stream(2) as stream:  # a model may first be needed while the user's code is silenced
            print(f"Downloading the {self.name}, {self.repository} ({megabytes} MB, once).", file=stream)
        try:
            for name in wanted:
                hf_hub_download(self.repository, name, revision=self.revision)
                if not is_whole(name):  # the library trusts whatever its cache holds
                    hf_hub_download(self.repository, name, revision=self.revision, force_download=True)
        except Exception as error:
            reason = getattr(error, "strerror", None) or type(error).__name__
            cause = "HF_HUB_OFFLINE is set" if constants.HF_HUB_OFFLINE else reason
        else:
            if all(map(is_whole, wanted)):
                return folder
            cause = "a file came with the wrong size"
        state = "is incomplete, and " if any((folder / name).exists() for name in wanted) else ""
        raise ServiceError(
            f"The {self.name} {state}could not be downloaded ({cause}). Try again with a network, {self.alternative}."
        )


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
