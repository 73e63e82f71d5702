"""Time `ambi build`: every config with small sources, and a file of a million annotations in each format.

AMBI_SOURCES=DIR python -m benchmarks.build [--annotations N] [--formats csv jsonl]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

FORMATS = ("csv", "jsonl", "json", "parquet")
VOTES = 5


def write_annotations(folder: Path, count: int, formats: list[str]) -> None:
    """One row per annotation, in random order, of NLI pairs about as long as MultiNLI's."""
    import numpy as np
    import polars as pl

    draw, size = np.random.default_rng(0), count // VOTES
    words = np.array([f"w{number}" for number in range(20_000)])

    def sentences(length: int) -> pl.Series:
        return pl.Series([" ".join(row) for row in words[draw.zipf(1.2, (size, length)) % len(words)]])

    items = pl.DataFrame({"id": range(size), "premise": sentences(28), "hypothesis": sentences(14)})
    rows = items[np.repeat(np.arange(size), VOTES)]
    votes = np.where(draw.random(rows.height) < 0.75, rows["id"] % 3, draw.integers(0, 3, rows.height))
    labels = pl.Series(["entailment", "neutral", "contradiction"]).gather(votes)
    rows = rows.with_columns(annotator=pl.int_range(pl.len()) % 997, label=labels).sample(
        fraction=1, shuffle=True, seed=0
    )
    for suffix in formats:
        getattr(rows, f"write_{'ndjson' if suffix == 'jsonl' else suffix}")(folder / f"annotations.{suffix}")


def measure(job: str, *arguments: str | Path) -> None:
    command = [sys.executable, "-c", "from ambiguity_nlu.cli import main; main()", "build", *arguments]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        log = process.stderr.read() if process.stderr else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(log)
    peak = usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    print(f"| {job} | {time.perf_counter() - start:.1f} s | {peak:.2f} GB |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--annotations", type=int, default=1_000_000)
    parser.add_argument("--formats", nargs="*", choices=FORMATS, default=list(FORMATS))
    options = parser.parse_args()
    print("| Build | Time | Peak memory |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if os.environ.get("AMBI_SOURCES"):
            measure("snli", "snli", "--out", folder / "snli")
            measure("every config with small sources", "--out", folder / "all")
        # In another process, because a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_annotations, folder, options.annotations, options.formats).result()
        for suffix in options.formats:
            file = folder / f"annotations.{suffix}"
            job = f"{options.annotations:,} annotations, {suffix}, {file.stat().st_size / 1e6:.0f} MB"
            measure(job, file, "--out", folder / suffix)


if __name__ == "__main__":
    main()
