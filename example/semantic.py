"""An embedding fallback, for messages that have none of the router's keywords.

It downloads a 23 MB model on first use.
"""

from __future__ import annotations

import os
import re
from functools import cache
from typing import Any

from example.router import classify_intent

MODEL, REVISION = "Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9"
THRESHOLD = 0.35
EXAMPLES = {
    "": ["hello, how are you", "good evening", "thank you", "say something funny"],
    "email": ["write a message to my colleague", "did anyone write to me", "check my mail"],
    "calendar": ["am I free this afternoon", "what do I have planned", "book time with the dentist"],
    "weather": ["will it be cold outside", "how hot is it today", "do I need a coat"],
    "transport": ["how do I get to the station", "get me a ride to the airport", "when is the next bus"],
    "music": ["put on some jazz", "I want to hear the Beatles", "turn the volume up"],
    "home": ["make the living room warmer", "it is too dark in here", "clean the floor"],
    "shopping": ["we are out of milk", "we need more eggs from the supermarket", "order toilet paper"],
    "code": ["did the tests pass on my branch", "review my code changes", "merge the commit"],
}


@cache
def _encoder() -> tuple[Any, Any]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json", revision=REVISION))
    if hasattr(tokenizer, "compile"):  # tokenizers 1.0 and later
        tokenizer.padding = None
        tokenizer = tokenizer.compile()
    else:
        tokenizer.no_padding()
    model = hf_hub_download(MODEL, "onnx/model_quantized.onnx", revision=REVISION)
    return tokenizer, onnxruntime.InferenceSession(model)


@cache
def _embed(text: str) -> Any:
    import numpy as np

    tokenizer, session = _encoder()
    ids = np.array([tokenizer.encode(re.sub(r"\s+", " ", text)).ids], dtype=np.int64)
    states = session.run(
        None, {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    )[0]
    mean = states[0].mean(axis=0)
    return mean / np.linalg.norm(mean)


def classify_with_fallback(message: str, previous: set[str] | None = None) -> set[str]:
    if found := classify_intent(message, previous):
        return found
    closeness, category = max(
        (float(_embed(message) @ _embed(text)), name) for name, texts in EXAMPLES.items() for text in texts
    )
    return {category} if category and closeness >= THRESHOLD else set()
