"""`ambi agreement` on a million annotations, against a script of pandas and the krippendorff package."""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.timing import AMBI, alternate, command

ITEMS, VOTES, ANNOTATORS = 200_000, 5, 1000
PEER_RESAMPLES = 10
"""The package gives no interval, and a thousand resamples such as ours would take it minutes."""
# Counts by item are the package's fastest input.
PEER = """
import sys, krippendorff, numpy, pandas
rows = pandas.read_csv(sys.argv[1], engine="pyarrow", usecols=["id", "label"])
table = rows.groupby(["id", "label"]).size().unstack(fill_value=0)
counts, random = table.to_numpy(), numpy.random.default_rng(0)
for resample in range(1 + int(sys.argv[2])):
    drawn = counts[random.integers(len(counts), size=len(counts))] if resample else counts
    for level in "nominal", "ordinal", "interval":
        print(krippendorff.alpha(None, drawn, table.columns, level))"""


def write_ratings(path: Path) -> None:
    random, size = np.random.default_rng(0), ITEMS * VOTES
    item = np.repeat(np.arange(ITEMS), VOTES)
    rating = (random.uniform(1, 5, ITEMS)[item] + random.normal(0, 1, size)).round().clip(1, 5).astype(int)
    annotator = (random.integers(ANNOTATORS, size=ITEMS)[item] + np.arange(size) % VOTES) % ANNOTATORS
    rows = pl.DataFrame({"id": item, "annotator": annotator, "label": rating})
    rows = rows.with_columns(text=pl.format("A comment of about the usual length, which has the number {}.", "id"))
    rows.sample(fraction=1, shuffle=True, seed=0).write_csv(path)


def measure() -> list[dict]:
    with tempfile.TemporaryDirectory() as folder:
        write_ratings(file := Path(folder, "ratings.csv"))
        ours, theirs = [AMBI, "agreement", file, "--format", "json"], [sys.executable, "-c", PEER, file]
        (summary,) = json.loads(subprocess.check_output(ours, stderr=subprocess.DEVNULL))
        expected = list(map(float, subprocess.check_output([*theirs, "0"]).split()))
        peers = {"no interval": [*theirs, 0], f"{PEER_RESAMPLES} resamples": [*theirs, PEER_RESAMPLES]}
        times = alternate({name: partial(command, *words) for name, words in {"ours": ours, **peers}.items()})
    found = [summary[f"alpha_{level}"] for level in ("nominal", "ordinal", "interval")]
    return [
        {
            "job": "`ambi agreement`, a million annotations, 1,000 resamples",
            "against": f"pandas and krippendorff, {name}",
            "ours_s": times["ours"][0],
            "theirs_s": times[name][0],
            "target": 2,
            "agree": np.allclose(found, expected),
            "notes": f"peak {times['ours'][1] / 1e9:.2f} GB",
        }
        for name in peers
    ]
