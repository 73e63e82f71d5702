"""Reading one stored layer, checksums included, against a bare safetensors read of the same vectors into memory."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save_file

from ambiguity_nlu import FeatureStore
from benchmarks.timing import timed
from tests.featurestore import synthetic


def bare(path: Path) -> torch.Tensor:
    with safe_open(path, "pt") as file:
        return file.get_tensor("layer").clone()  # Without the copy it is a memory map, and nothing has been read.


def measure() -> Iterator[dict]:
    for count, width in ((20_000, 768), (20_000, 4096)):
        prompts = [f"Prompt {number}. " + "It is as long as an NLI prompt. " * 7 for number in range(count)]
        with tempfile.TemporaryDirectory() as name:
            store = FeatureStore(Path(name) / "store")
            model = synthetic.register(store, layers=2, width=width)
            for start in range(0, count, 1000):
                synthetic.put(store, model, prompts[start : start + 1000])
            save_file({"layer": torch.from_numpy(synthetic.vectors(prompts, 1, width))}, Path(name) / "bare")
            theirs_s, theirs = timed(bare, Path(name) / "bare", repeats=7)
            row = {"against": "bare safetensors", "theirs_s": theirs_s}
            ours_s, ours = timed(store.activations, prompts, model, [1], repeats=7)
            job = f"Read a layer of {count:,} x {width:,}"
            yield row | {"job": f"{job}, Python", "ours_s": ours_s, "target": 0.5, "agree": ours[:, 0].equal(theirs)}
            ours_s, total = timed(store.sql, "SELECT sum(vector[2]) FROM activations WHERE layer = 1", repeats=3)
            agree = total.item() == theirs[:, 1].double().sum().item()
            yield row | {"job": f"{job}, SQL", "ours_s": ours_s, "target": None, "agree": agree}
