"""Word surprisal of Natural Stories through a sliding window, into a new store, against minicons on the same windows.

minicons comes from the environment of PEERS_PYTHON. It takes one window at a time, which is its best on a CPU. Our side
also computes the entropy and the boundary correction, and minicons neither.
"""

import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
import torch
from transformers import BatchEncoding

from ambiguity_nlu import FeatureStore, load_data, surprisal
from ambiguity_nlu.featurestore.engine.windows import spans
from benchmarks.surprisal import minicons
from benchmarks.timing import alternate, timed

MODEL = "openai-community/gpt2"
STORIES = 2
ROOM, LEAST = 1023, 512


def ours(words: pl.DataFrame) -> tuple[float, np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        store = FeatureStore(folder, dtype="float32", device="cpu")
        surprisal(words.head(200), MODEL, store=store)
        seconds, rows = timed(lambda: surprisal(words, MODEL, boundary_correction=False, store=store))
    return seconds, rows["surprisal"].to_numpy()


def theirs(peer: Any, words: pl.DataFrame) -> np.ndarray:
    found = []
    for story in words.group_by("passage", maintain_order=True).agg(pl.col("word").str.join(" "))["word"]:
        ids, logprobs = peer.tokenizer(story, verbose=False).input_ids, []
        for start, first, end in spans(0, len(ids), ROOM, LEAST):
            window = torch.tensor([[peer.tokenizer.bos_token_id, *ids[start:end]]])
            encoded = BatchEncoding({"input_ids": window, "attention_mask": torch.ones_like(window)})
            logprobs += peer.compute_stats((encoded, [first - start]))[0]
        spaced = [place for place, piece in enumerate(peer.tokenizer.convert_ids_to_tokens(ids)) if piece[0] == "Ġ"]
        found.append(-np.add.reduceat(logprobs, [0, *spaced]))
    return np.concatenate(found)


def measure() -> Iterator[dict]:
    peer = minicons(MODEL)
    words = load_data("natural-stories").rows.select("passage", "position", "word")
    words = words.filter(pl.col("passage").cast(int) <= STORIES)
    theirs(peer, words.head(200))
    found = alternate({"ours": lambda: ours(words), "minicons": lambda: timed(theirs, peer, words)})
    (ours_s, values), (theirs_s, expected) = found.values()
    row = {"job": f"Word surprisal, {STORIES} Natural Stories, gpt2", "against": "minicons", "target": 2}
    yield row | {"ours_s": ours_s, "theirs_s": theirs_s, "agree": np.allclose(values, expected, atol=1e-3)}
