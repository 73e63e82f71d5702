"""`ambi extract` and then `ambi probe`, as whole commands on a new store, against one tuned script.

`workflow` takes all of `snli` and GPT-2. `workflow:quarter` takes a quarter and DistilGPT2, and an eighth of the time.
"""

import json
import statistics
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl
import torch
from safetensors.torch import load_file

from ambiguity_nlu import FeatureStore, load_data
from ambiguity_nlu.data import Data
from benchmarks.extraction import GPT2, error
from benchmarks.timing import AMBI, alternate, command

SIZES = {"quarter": (4, "distilbert/distilgpt2"), "whole": (1, GPT2)}


def ours(data: Data, model: str) -> tuple[float, torch.Tensor]:
    with tempfile.TemporaryDirectory() as folder:
        store = FeatureStore(Path(folder, "store"))
        name = store.snapshot(data).name
        seconds = [
            command(AMBI, step, name, "--model", model, "--store", store.path)[0] for step in ("extract", "probe")
        ]
        return sum(seconds), store.activations(data, model)


def theirs(data: Data, model: str, in_one_pass: list[float]) -> tuple[float, torch.Tensor]:
    """Adds to `in_one_pass` its time without the second pass."""
    with tempfile.TemporaryDirectory() as folder:
        job, output = Path(folder, "job.json"), Path(folder, "out")
        columns = data.rows.select("prompt", "label", "split").to_dict(as_series=False)
        job.write_text(json.dumps(columns | {"model": model, "task_labels": data.task_labels, "output": str(output)}))
        seconds, _ = command(sys.executable, "-m", "benchmarks.workflow_script", job)
        saved = load_file(output)
        in_one_pass.append(seconds - saved["second_pass"].item())
        return seconds, saved["states"].clone()


def measure(size: str = "whole") -> Iterator[dict]:
    (part, model), data = SIZES[size], load_data("snli")
    # Whole groups, so that as many rows share a premise as in the whole.
    data = replace(data, name="snli-part", rows=data.rows.filter(pl.col("group").rank("dense") % part == 0))
    in_one_pass: list[float] = []
    sides = {"ours": partial(ours, data, model), "theirs": partial(theirs, data, model, in_one_pass)}
    (ours_s, found), (theirs_s, plain) = alternate(sides).values()
    job = f"`extract` then `probe`, {data.rows.height:,} rows of snli, {model.partition('/')[2]}"
    row = {"job": job, "ours_s": ours_s, "agree": error(found, plain).max() <= 1e-4}
    yield row | {"against": "a tuned script", "theirs_s": theirs_s, "target": 2}
    yield row | {
        "against": "the same, less its pass after BOS",
        "theirs_s": statistics.median(in_one_pass),
        "target": None,
    }
