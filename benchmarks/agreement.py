"""`ambi agreement` on a million annotations, against a script of pandas and the krippendorff package."""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.timing import AMBI, command

ITEMS, VOTES, ANNOTATORS = 200_000, 5, 1000
# Counts by item are the package's fastest input. It gives no interval, which ours also computes.
PEER = """
import sys, krippendorff, pandas
rows = pandas.read_csv(sys.argv[1], engine="pyarrow", usecols=["id", "label"])
counts = rows.groupby(["id", "label"]).size().unstack(fill_value=0)
for level in "nominal", "ordinal", "interval":
    print(krippendorff.alpha(None, counts.to_numpy(), counts.columns, level))"""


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
        expected = list(map(float, subprocess.check_output(theirs).split()))
        runs = [(command(*ours), command(*theirs)) for _ in range(3)]
    found = [summary[f"alpha_{level}"] for level in ("nominal", "ordinal", "interval")]
    return [
        {
            "job": "Agreement, a million annotations, whole command",
            "against": "pandas and krippendorff",
            "ours_s": statistics.median(own[0] for own, _ in runs),
            "theirs_s": statistics.median(peer[0] for _, peer in runs),
            "target": 2,
            "agree": np.allclose(found, expected),
            "notes": f"peak {max(own[1] for own, _ in runs) / 1e9:.2f} GB",
        }
    ]
