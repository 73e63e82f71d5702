"""A sweep of all layers and 5 seeds, against one PyTorch training loop for each probe.

    python -m benchmarks.probe_sweep          # the size of flan-t5-base on snli
    python -m benchmarks.probe_sweep memory   # `ambi probe` on 40 layers of width 5,120 and 6,000 rows; 5 GB of disk

The states are made up, with a signal that grows from layer to layer. Ours is timed from the store, and includes
reading and standardising. The loops are handed their standardised tensors.
"""

import copy
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import torch

from ambiguity_nlu import FeatureStore, load_data
from ambiguity_nlu.featurestore.compute.segment_writer import commit
from ambiguity_nlu.probes.design import make_study
from ambiguity_nlu.probes.features import Features
from ambiguity_nlu.probes.fitting import standardise
from ambiguity_nlu.probes.settings import Settings
from ambiguity_nlu.probes.training import layer_sizes
from ambiguity_nlu.stats.calibration import auroc
from benchmarks.table import run
from benchmarks.timing import AMBI, command, timed
from tests.featurestore import synthetic

SETTINGS = Settings()


def made_up(folder: Path, layers: int, width: int, rows: int) -> Features:
    store, random = FeatureStore(folder / "store"), np.random.default_rng(0)
    model = synthetic.register(store, layers=layers, width=width)
    table = pl.DataFrame({"prompt": [f"row {n}" for n in range(rows)], "ambiguous": np.arange(rows) % 2})
    data = load_data(table, kind="ambiguity")
    store.snapshot(data)
    mixing = random.standard_normal((64, width), dtype=np.float32)
    for part in data.rows.iter_slices(500):
        vectors = {}
        for layer in range(layers):
            causes = random.standard_normal((len(part), 64), dtype=np.float32)
            causes[:, 0] += part["label"].to_numpy() * 2 * (layer + 1) / layers
            vectors[layer] = causes @ mixing + random.random((len(part), width), dtype=np.float32)
        commit(store, store.request(part["prompt"], model).keys, vectors, np.ones(len(part), int))
    return Features(store, model, make_study([data], [data], [data]), "last")


def one_loop(x: torch.Tensor, features: Features, seed: int, fused: bool) -> np.ndarray:
    """Every row's score, from the epoch with the best validation AUROC."""
    study = features.study
    train, labels = x[study.rows("train")], torch.tensor(study.truth("train")[:, 0])
    torch.manual_seed(seed)
    layers = [torch.nn.Linear(*sizes) for sizes in pairwise(layer_sizes("mlp", x.shape[1], 2))]
    network = torch.nn.Sequential(layers[0], torch.nn.ReLU(), layers[1], torch.nn.ReLU(), layers[2])
    optimiser = torch.optim.AdamW(network.parameters(), SETTINGS.rate, weight_decay=0.01, fused=fused)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, SETTINGS.epoch_count * -(-len(train) // 64))

    @torch.no_grad()
    def scores(rows: torch.Tensor) -> np.ndarray:
        return network(rows).diff().T.numpy()

    best, kept = -1.0, None
    for _ in range(SETTINGS.epoch_count):
        for rows in torch.randperm(len(train)).split(64):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(network(train[rows]), labels[rows]).backward()
            optimiser.step()
            schedule.step()
        if (area := auroc(scores(x[study.rows("validation")]), study.truth("validation")[:, 0])[0]) > best:
            best, kept = area, copy.deepcopy(network.state_dict())
    network.load_state_dict(kept)
    return scores(x)[0]


def measure() -> list[dict]:
    with tempfile.TemporaryDirectory() as folder:
        features = made_up(Path(folder), layers=12, width=768, rows=3686)
        study, layers = features.study, range(12)
        dict(features.fit([0, 1], Settings(epochs=1)))  # Neither side pays for imports.
        torch.optim.AdamW([torch.zeros(1, requires_grad=True)]).step()
        ours_s, fits = timed(lambda: dict(features.fit(layers, SETTINGS)))
        states = [standardise(features.read(layer), study)[0] for layer in layers]

    def test_auroc(scores: list) -> np.ndarray:
        return np.array([auroc(np.array(seeds)[:, study.rows("test")], study.truth("test")[:, 0]) for seeds in scores])

    def loops(fused: bool) -> list:
        return [[one_loop(x, features, seed, fused) for seed in range(SETTINGS.seeds)] for x in states]

    ours, rows = test_auroc([fits[layer].scores.answers[..., 0] for layer in layers]), []
    for fused, target in ((False, 4), (True, None)):
        theirs_s, scores = timed(loops, fused)
        gaps = ours - test_auroc(scores)
        error = gaps.std(ddof=1) / np.sqrt(gaps.size)
        rows.append(
            {
                "job": f"probe sweep, 12 layers of width 768 x 5 seeds, {len(study.examples):,} rows",
                "against": "one PyTorch loop for each probe" + ", with fused AdamW" * fused,
                "ours_s": ours_s,
                "theirs_s": theirs_s,
                "target": target,
                "agree": bool(abs(gaps.mean()) < 3 * error),
                "notes": f"test AUROC differs by {gaps.mean():+.4f} (standard error {error:.4f})",
            }
        )
    return rows


def memory() -> None:
    """One epoch, since further ones need no more memory."""
    with tempfile.TemporaryDirectory() as folder:
        features = made_up(Path(folder), layers=40, width=5120, rows=6200)
        options = "--model", features.model.id, "--store", features.store.path, "--epochs", 1, "--no-entropy"
        seconds, peak = command(AMBI, "probe", *features.study.datasets, *options)
    rows = len(features.study.examples)
    print(f"40 layers of width 5,120, {rows:,} rows, 5 seeds, one epoch: {seconds:.0f} s, peak {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    memory() if sys.argv[1:] == ["memory"] else run("probe_sweep")
