"""The sentence model."""

import os
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np

from tracegold_miner.text import embeddings


def test_embedding_keeps_to_the_cores_that_the_process_may_use(monkeypatch):
    pools = []
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _pid: {0}, raising=False)
    monkeypatch.setattr(embeddings, "ThreadPoolExecutor", lambda size: pools.append(size) or ThreadPoolExecutor(size))
    model = embeddings.SentenceModel()
    session = SimpleNamespace(run=lambda _outputs, inputs: [np.ones((*inputs["input_ids"].shape, 1))])
    model._loaded = session, lambda text: [1] * len(text)
    assert len(model(["a", "bb", "ccc"])) == 3
    assert pools == [1]
