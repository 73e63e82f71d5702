"""Pairwise n-gram distances among 100 alternatives, against Python loops over the pairs.

Both sides start from the same Python lists of tokens. The loops make each text's n-grams and their set only once.
"""

import itertools

import numpy as np
import polars as pl

from ambiguity_nlu.metrics.distances.ngrams import Ngrams, Sequences
from benchmarks.timing import timed

ORDERS = (1, 2, 3)
JOBS = {
    # name: contexts, alternatives, mean tokens a text, vocabulary
    "word n-grams, 100 alternatives": (50, 100, 20, 30_000),
    "POS n-grams, 100 alternatives": (50, 100, 20, 16),
    "word n-grams, 100 short turns": (50, 100, 8, 30_000),
    "word n-grams, 100 stories": (3, 100, 500, 30_000),
    "word n-grams, 10 productions": (1000, 10, 20, 30_000),
}


def texts(count: int, length: int, vocabulary: int) -> list[list[str]]:
    """Tokens drawn by Zipf's law, in texts of varied length."""
    random = np.random.default_rng(0)
    weights = 1 / np.arange(1, vocabulary + 1)
    lengths = random.geometric(1 / length, count)
    drawn = random.choice(vocabulary, lengths.sum(), p=weights / weights.sum())
    return [[f"w{token}" for token in text] for text in np.split(drawn, np.cumsum(lengths)[:-1])]


def loops(tokens: list[list[str]], size: int) -> list:
    found = []
    for n in ORDERS:
        for start in range(0, len(tokens), size):
            grams = [list(zip(*(text[i:] for i in range(n)), strict=False)) for text in tokens[start : start + size]]
            distances = []
            for (a, in_a), (b, in_b) in itertools.combinations([(own, set(own)) for own in grams], 2):
                shared = sum(gram in in_b for gram in a) + sum(gram in in_a for gram in b)
                distances.append(1 - shared / (len(a) + len(b)) if a or b else np.nan)
            found.append(distances)
    return found


def ours(tokens: list[list[str]], size: int) -> list:
    import pyarrow as pa

    sequences, pairs = Sequences(pl.Series(pa.array(tokens, pa.list_(pa.string())))), np.triu_indices(size, 1)
    blocks = np.arange(len(tokens)).reshape(-1, size)
    return [matrix(block)[pairs] for matrix in (Ngrams(sequences, n) for n in ORDERS) for block in blocks]


def measure() -> list[dict]:
    rows = []
    for job, (contexts, size, length, vocabulary) in JOBS.items():
        tokens = texts(contexts * size, length, vocabulary)
        (ours_s, fast), (theirs_s, plain) = (timed(run, tokens, size, repeats=3) for run in (ours, loops))
        rows.append(
            {
                "job": job,
                "against": "Python loops over pairs",
                "ours_s": ours_s,
                "theirs_s": theirs_s,
                "target": 30 if size == 100 else 1,
                "agree": bool(np.allclose(fast, plain, rtol=0, atol=1e-12, equal_nan=True)),
            }
        )
    return rows
