"""Peak memory of `ambi extract` on a million prompts: `python -m benchmarks.million_prompts [PROMPTS]`.

GPT-2 is loaded and tokenises. It runs one batch now and then, for the memory that this takes, and the states are
zeros. One layer is kept: 3 GB of disk.
"""

import itertools
import random
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

WORDS = ["the", "a", "man", "woman", "dog", "runs", "sits", "near", "old", "river", "bank", "with", "two", "children"]
MODEL = "openai-community/gpt2"


def extract(file: str, store: str) -> None:
    import torch

    from ambiguity_nlu.cli import main
    from ambiguity_nlu.featurestore.engine import states

    read, windows = states.Reader.read, itertools.count()

    def zeros(reader: Any, prompts: Sequence[Any], layers: Sequence[int], pooling: str) -> Iterator[states.Batch]:
        if next(windows) % 4 == 0:
            next(read(reader, prompts, layers, pooling))
        for start in range(0, len(prompts), 512):
            numbers = range(start, min(start + 512, len(prompts)))
            yield states.Batch(numbers, [torch.zeros(len(numbers), 768) for _ in layers])

    states.Reader.read = zeros  # type: ignore[method-assign,assignment]
    main(["extract", file, "--model", MODEL, "--layers", "6", "--store", store], standalone_mode=False)


def peak_megabytes(count: int, folder: Path) -> float:
    """The largest so far, so the smaller run must come first."""
    draw, file = random.Random(0), folder / f"prompts-{count}.txt"
    with file.open("w") as lines:
        lines.writelines(f"{number} {' '.join(draw.choices(WORDS, k=40))}\n" for number in range(count))
    job = f"from benchmarks.million_prompts import extract; extract({str(file)!r}, {str(folder / str(count))!r})"
    subprocess.run([sys.executable, "-c", job], check=True)
    print(f"{count:,} prompts, in a file of {file.stat().st_size / 1e6:,.0f} MB")
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        few, many = (peak_megabytes(count, Path(scratch)) for count in (10, int([*sys.argv[1:], 1_000_000][0])))
    print(f"Peak memory: {few:,.0f} MB for 10 prompts, {many:,.0f} MB for all, {many - few:,.0f} MB more.")
