"""Where the time of extraction and sampling goes, by torch's profiler: `python -m benchmarks.profiles [JOB...]`."""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from ambiguity_nlu import FeatureStore
from benchmarks import extraction, sampling
from benchmarks.timing import timed

PROMPTS = 96
KINDS = {
    "Linear layers": ("_linear_pointwise", "::addmm", "::mm"),
    "Attention's products": ("bmm", "flash_attention"),
    "Softmax and gathering": ("softmax", "index_select", "index_copy"),
}


def shares(run: Callable[[], object]) -> list[float]:
    """Of the wall time: each of `KINDS`, torch's other operations, and what lies outside torch."""
    with torch.profiler.profile() as profile:
        seconds, _ = timed(run)
    own = {event.key: event.self_cpu_time_total / 1e6 / seconds for event in profile.key_averages()}
    kinds = [sum(share for key, share in own.items() if any(name in key for name in names)) for names in KINDS.values()]
    return [*kinds, sum(own.values()) - sum(kinds), 1 - sum(own.values())]


def prepared(job: str, folder: Path) -> Callable[[], object]:
    store = FeatureStore(folder / "store", dtype="float32", device="cpu")
    if job in sampling.JOBS:
        model, prompts = store.model(sampling.JOBS[job], head=True), sampling.asset_prompts(int(job))
        store.samples(model, prompts[:1], sampling.GREEDY)
        return partial(store.samples, model, prompts, sampling.SAMPLING)
    model = store.model(extraction.MODELS[job][1] or extraction.save_random_gemma(str(folder / "model")))
    store.extract(["Warm up.", "Warm it up."], model, model.layers("all"))
    return partial(store.extract, extraction.snli_prompts(PROMPTS), model, model.layers("all"))


if __name__ == "__main__":
    print(f"| Job | {' | '.join(KINDS)} | Other operations | Outside torch |\n|---|--:|--:|--:|--:|--:|")
    for job in sys.argv[1:] or [*extraction.MODELS, "12"]:
        with tempfile.TemporaryDirectory() as folder:
            print(f"| {job} |", " | ".join(f"{share:.0%}" for share in shares(prepared(job, Path(folder)))), "|")
