"""A store of 100,000 and of 1,000,000 prompts x 13 layers, in commits of 1,000: `python -m benchmarks.scale`."""

import random
import statistics
import tempfile
from pathlib import Path

from ambiguity_nlu import FeatureStore
from ambiguity_nlu.featurestore import upkeep
from benchmarks.timing import AMBI, command, timed
from tests.featurestore import synthetic

LAYERS, WIDTH, COMMIT = 13, 16, 1000


def prompts(numbers: range | list[int]) -> list[str]:
    return [
        f"Premise: this is prompt number {n}.\nHypothesis: it is number {n * 7919 % 10**6}.\nAnswer:" for n in numbers
    ]


def adding(store: FeatureStore, start: int, commits: int) -> list[float]:
    model = synthetic.register(store, layers=LAYERS, width=WIDTH)
    parts = (prompts(range(first, first + COMMIT)) for first in range(start, start + commits * COMMIT, COMMIT))
    return [timed(synthetic.put, store, model, part)[0] for part in parts]


def main(folder: Path) -> None:
    store, held = FeatureStore(folder / "store"), 0
    for size in (100_000, 1_000_000):
        adding(store, held, (size - held) // COMMIT - 20)
        pairs = [
            (adding(store, size - n * COMMIT, 1)[0], adding(FeatureStore(folder / f"{size}-{n}"), 0, 2)[1])
            for n in range(20, 0, -1)
        ]
        held, model = size, store.records(synthetic.MODELS)[0]["model_id"]
        wanted = prompts(random.Random(0).sample(range(size), 1000))
        fetch_s, found = timed(lambda *request: FeatureStore(store.path).activations(*request), wanted, model)
        assert (found[:, 5].numpy() == synthetic.vectors(wanted, 5, WIDTH)).all()
        scan = "SELECT avg(list_dot_product(vector, vector)) FROM activations WHERE layer = 5"
        scan_s, scan_peak = command(AMBI, "sql", scan, "--store", store.path)
        export = "SELECT prompt, vector FROM activations WHERE layer = 5"
        export_s, export_peak = command(AMBI, "sql", export, "--store", store.path, "--output", folder / "out.parquet")
        full, empty = (statistics.median(times) * 1000 for times in zip(*pairs, strict=True))
        print(f"{size:,} prompts")
        print(f"  open and fetch 1,000 random prompts, all layers: {fetch_s:.2f} s")
        print(f"  add 1,000 prompts: {full:.0f} ms, against {empty:.0f} ms in a new store (medians of 20)")
        print(f"  SQL scan of a layer: {scan_s:.1f} s, peak {scan_peak / 1e9:.2f} GB")
        print(f"  export of a layer: {export_s:.1f} s, peak {export_peak / 1e9:.2f} GB", flush=True)
    print(f"  verify: {timed(upkeep.verify, store)[0]:.1f} s; compact: {timed(upkeep.compact, store, 0)[0]:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
