"""Extraction and warm reads against the peer libraries. PEERS_PYTHON names the Python that has them."""

import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from safetensors.torch import load_file

from ambiguity_nlu import FeatureStore
from benchmarks.extraction import GPT2, error, snli_prompts
from benchmarks.timing import command, timed


def measure() -> Iterator[dict]:
    prompts, layers = snli_prompts(64), range(1, 13)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        store = FeatureStore(folder / "store", dtype="float32", device="cpu")
        store.extract(["Warm up."], GPT2)
        ours_s, _ = timed(store.extract, prompts, GPT2, layers)
        read_s, ours = timed(store.activations, prompts, GPT2, layers, repeats=5)
        (folder / "job.json").write_text(json.dumps({"model": GPT2, "prompts": prompts, "output": str(folder / "out")}))
        for peer in ("lmprobe", "transformer_lens", "nnsight"):
            command(os.environ["PEERS_PYTHON"], "-m", "benchmarks.peer_runs", peer, folder / "job.json")
            theirs = load_file(folder / "out")
            # Their last block's output is taken before the final norm, and ours after.
            row = {"against": peer, "agree": error(ours[:, :-1], theirs["states"][:, :-1]).max() <= 1e-4}
            first, *warm = theirs["seconds"].tolist()
            yield row | {
                "job": "Extract 64 prompts, GPT-2, float32",
                "ours_s": ours_s,
                "theirs_s": first,
                "target": None,
            }
            if warm:
                yield row | {"job": "Read them again", "ours_s": read_s, "theirs_s": min(warm), "target": None}
