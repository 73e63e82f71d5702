"""Token surprisal into a new store, against minicons on length-sorted batches of its best size.

minicons comes from the environment of PEERS_PYTHON.
Our side also computes word surprisal, which takes one more position for each utterance.
"""

import tempfile
import time
from typing import Any

import numpy as np

from ambiguity_nlu import FeatureStore, load_data
from benchmarks.timing import reach_peers

MODEL = "openai-community/gpt2"
BATCH_SIZES = (8, 16)
JOBS = {
    # name: data, rows, with their contexts
    "Provo, in context": ("provo", 136, True),
    "DailyDialog, in context": ("dailydialog", 100, True),
    "Brown, no context": ("brown", 150, False),
}


def theirs(peer: Any, pairs: list[tuple[str, str]], size: int) -> list[np.ndarray]:
    lengths = [len(ids) for ids in peer.tokenizer([" ".join(pair) for pair in pairs]).input_ids]
    order, scores = np.argsort(lengths).tolist(), {}
    for start in range(0, len(order), size):
        contexts, utterances = map(list, zip(*(pairs[number] for number in order[start : start + size]), strict=True))
        spaces = [" " * bool(context) for context in contexts]
        batch = peer.conditional_score(contexts, utterances, spaces, reduction=lambda own: -own.numpy(), bos_token=True)
        scores.update(zip(order[start : start + size], batch, strict=True))
    return [scores[number] for number in range(len(pairs))]


def minicons(model: str) -> Any:
    reach_peers()
    from minicons.scorer import IncrementalLMScorer

    return IncrementalLMScorer(model, "cpu")


def measure() -> list[dict]:
    peer, rows = minicons(MODEL), []
    theirs(peer, [("Warm", "up.")], 1)
    for job, (config, count, in_context) in JOBS.items():
        data = load_data(config).rows.head(count)
        contexts, utterances = [text * in_context for text in data["context"]], data["utterance"].to_list()
        with tempfile.TemporaryDirectory() as folder:
            store = FeatureStore(folder, dtype="float32", device="cpu")
            model = store.model(MODEL)
            store.surprisal(model, ["Warm"], ["up."])
            start = time.perf_counter()
            ours = store.surprisal(model, contexts, utterances)["token_surprisal"]
            ours_s = time.perf_counter() - start
        seconds = []
        for size in BATCH_SIZES:
            start = time.perf_counter()
            found = theirs(peer, list(zip(contexts, utterances, strict=True)), size)
            seconds.append(time.perf_counter() - start)
        agree = all(len(a) == len(b) and np.allclose(a, b, atol=1e-3) for a, b in zip(ours, found, strict=True))
        times = {"ours_s": ours_s, "theirs_s": min(seconds)}
        rows.append({"job": f"Surprisal, {job}, gpt2", "against": "minicons", **times, "target": 3, "agree": agree})
    return rows
