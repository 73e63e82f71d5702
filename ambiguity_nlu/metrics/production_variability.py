"""Production variability: how far apart human productions are (H), model samples (M), and the one from the other (C).

Each is a set of pairwise distances for one context. M and C are compared with H by the difference of their means,
D_mu, and by the Wasserstein-1 distance, D_W1.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.store import FeatureStore
from ambiguity_nlu.metrics.distances.measure import Distances, Matrix, positions

CONTROL = "human control"
CONTROL_SPEAKERS = 4
"""The fewest that give each half a pair."""
MAX_SPLITS = 252
"""Every way to halve ten speakers. With more speakers, the splits are drawn at random."""
CHUNK_CELLS = 1 << 20

KEYS = ("dataset", "distance", "producer", "set")
STATISTICS = ("mean", "d_mu", "abs_d_mu", "d_w1", "beyond_control")


@dataclass(frozen=True)
class Variability:
    contexts: pl.DataFrame
    """A row for each context and KEYS: STATISTICS, the pairs' `distances`, and how many are `undefined`."""
    texts: pl.DataFrame
    """dataset, producer, id, context, productions."""
    notes: list[str]


def variability(
    store: FeatureStore,
    humans: Data,
    samples: Sequence[Data],
    distances: Distances,
    seed: int = 0,
    capped: Sequence[pl.Series] = (),
) -> Variability:
    """Measure `humans`, and each of `samples` against them. All hold the same contexts in the same order.

    `capped` has, for each of `samples`, the share of each context's samples that hit the cap on length.
    """
    names = [data.rows["producer"][0] for data in (humans, *samples)]
    names[0] += " (reference)" * (names[0] in names[1:])
    known: dict[str, int] = {}
    human, *sampled = (positions(data.rows["productions"].to_list(), known) for data in (humans, *samples))
    if not samples and max(map(len, human)) < 2:
        raise BadInput(
            f"{humans.name} has one production for each context, so there is no human variability to measure. "
            "Give several for a context, or name a --model to compare its samples with them."
        )
    makers, parts = distances.makers(), []
    for distance, matrix in distances.among(store, list(known)):
        found = list(_human_sets(matrix, human, names[0], seed))
        for name, own, shares in itertools.zip_longest(names[1:], sampled, capped):
            for part in _model_sets(matrix, human, own, name, seed):
                found.append(part if shares is None else part.with_columns(capped=shares.gather(part["row"])))
        labels = {"dataset": humans.name, "distance": distance, "measured_with": makers[distance]}
        order = pl.col("producer").cast(pl.Enum([*dict.fromkeys([names[0], CONTROL, *names])]))
        parts.append(
            pl.concat(found, how="diagonal")
            .sort(order, pl.col("set").cast(pl.Enum(["H", "M", "C"])), "row")
            .with_columns(**{column: pl.lit(value) for column, value in labels.items()})
        )
    frame = pl.concat(
        [pl.DataFrame(schema=dict.fromkeys([*STATISTICS, "matched", "capped"], pl.Float64)), *parts], how="diagonal"
    )
    control = pl.when(pl.col("producer") == CONTROL).then("d_w1").max().over("distance", "set", "row")
    frame = frame.with_columns(id=humans.rows["id"].gather(frame["row"]), beyond_control=pl.col("matched") - control)
    contexts = frame.select(
        *KEYS, "id", pl.col(*STATISTICS).fill_nan(None), "pairs", "undefined", "capped", "measured_with", "distances"
    )
    texts = pl.concat(
        data.rows.select(
            pl.lit(humans.name).alias("dataset"), pl.lit(name).alias("producer"), "id", "context", "productions"
        )
        for name, data in zip(names, (humans, *samples), strict=True)
    )
    return Variability(contexts, texts, [f"{humans.name}: {note}" for note in _notes(contexts, texts)])


def nanmean(values: np.ndarray) -> np.ndarray:
    """The mean of the defined values along the last axis. NaN, without a warning, where there is none."""
    with np.errstate(invalid="ignore"):
        means: np.ndarray = np.nansum(values, axis=-1) / np.count_nonzero(~np.isnan(values), axis=-1)
    return means


def wasserstein(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The area between the distribution functions of two samples along the last axis, leaving out NaN."""
    values = np.concatenate([a, b], axis=-1)
    order = np.argsort(values, axis=-1)
    # NaN sorts last, so every step before it is counted right, and the steps from it on have no width.
    widths = np.nan_to_num(np.diff(np.take_along_axis(values, order, axis=-1)), copy=False)
    from_a = np.cumsum(order[..., :-1] < a.shape[-1], axis=-1)
    from_b = np.arange(1, values.shape[-1]) - from_a
    in_a, in_b = (np.count_nonzero(~np.isnan(sample), axis=-1) for sample in (a, b))
    with np.errstate(invalid="ignore"):
        gaps = np.abs(from_a * in_b[..., None] - from_b * in_a[..., None])
        areas: np.ndarray = (gaps * widths).sum(axis=-1) / (in_a * in_b)
    return areas


def halves(speakers: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Splits of the speakers into two disjoint halves, [splits, half] and [splits, the rest], each in rising order."""
    half = speakers // 2
    if math.comb(speakers, half) <= MAX_SPLITS:
        firsts = itertools.combinations(range(speakers), half)
        orders = np.array([[*first, *(set(range(speakers)) - set(first))] for first in firsts])
    else:
        # Larger halves differ less from one split to the next, so fewer splits do.
        splits = max(4, MAX_SPLITS * 100 // speakers**2)
        orders = _shuffled(speakers, splits, seed)
    return np.sort(orders[:, :half]), np.sort(orders[:, half:])


def _shuffled(count: int, times: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).permuted(np.tile(np.arange(count), (times, 1)), axis=1)


def _stacks(matrix: Matrix, *sides: list[np.ndarray]) -> Iterator[tuple[list[int], tuple[int, ...], np.ndarray]]:
    """Contexts with the same numbers of productions: their rows, those numbers, and distances [rows, texts, texts]."""
    alike = defaultdict(list)
    for row, sets in enumerate(zip(*sides, strict=True)):
        alike[tuple(map(len, sets))].append(row)
    for sizes, rows in alike.items():
        step = max(1, CHUNK_CELLS // (MAX_SPLITS * 10 + sum(sizes) ** 2))
        for start in range(0, len(rows), step):
            chunk = rows[start : start + step]
            yield chunk, sizes, np.stack([matrix(np.concatenate([side[row] for side in sides])) for row in chunk])


def _within(stack: np.ndarray, members: np.ndarray) -> np.ndarray:
    first, second = np.triu_indices(members.shape[-1], 1)
    return stack[:, members[..., first], members[..., second]]


def _across(stack: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    i, j = left[..., :, None], right[..., None, :]
    return stack[:, np.minimum(i, j), np.maximum(i, j)].reshape(len(stack), *left.shape[:-1], -1)


def _sets(stack: np.ndarray, model: np.ndarray, people: np.ndarray) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """M and C, each beside H. `model` and `people` are positions in the stack, [members] or [splits, members]."""
    reference = _within(stack, people)
    yield "M", _within(stack, model), reference
    yield "C", _across(stack, model, people), reference


def _human_sets(matrix: Matrix, human: list[np.ndarray], producer: str, seed: int) -> Iterator[pl.DataFrame]:
    for rows, (speakers,), stack in _stacks(matrix, human):
        yield _frame(rows, producer, "H", _within(stack, np.arange(speakers)))
        if speakers < CONTROL_SPEAKERS:
            continue
        # One half stands in for the model. Over all splits the signed D_mu is zero, so only its size is kept.
        for name, values, reference in _sets(stack, *halves(speakers, seed)):
            size, area = np.abs(nanmean(values) - nanmean(reference)), wasserstein(values, reference)
            yield pl.DataFrame(
                {"row": rows, "producer": CONTROL, "set": name, "abs_d_mu": nanmean(size), "d_w1": nanmean(area)}
            )


def _model_sets(
    matrix: Matrix, human: list[np.ndarray], samples: list[np.ndarray], producer: str, seed: int
) -> Iterator[pl.DataFrame]:
    for rows, (drawn, speakers), stack in _stacks(matrix, samples, human):
        # Small sets differ more by chance, so against the control the model gets as few samples as a half has speakers.
        matched = {}
        if speakers >= CONTROL_SPEAKERS and drawn >= speakers // 2:
            others = halves(speakers, seed)[1]
            subsets = _shuffled(drawn, len(others), seed)[:, : speakers // 2]
            for name, values, reference in _sets(stack, np.sort(subsets), drawn + others):
                matched[name] = nanmean(wasserstein(values, reference))
        for name, values, reference in _sets(stack, np.arange(drawn), drawn + np.arange(speakers)):
            d_mu = nanmean(values) - nanmean(reference)
            yield _frame(rows, producer, name, values).with_columns(
                d_mu=d_mu, abs_d_mu=np.abs(d_mu), d_w1=wasserstein(values, reference), matched=matched.get(name, np.nan)
            )


def _frame(rows: list[int], producer: str, name: str, values: np.ndarray) -> pl.DataFrame:
    undefined = np.isnan(values).sum(axis=1)
    lists = pl.Series(values, nan_to_null=True).arr.to_list() if values.size else pl.Series([[]] * len(rows))
    return pl.DataFrame({"row": rows, "producer": producer, "set": name}).with_columns(
        mean=nanmean(values),
        pairs=values.shape[1] - undefined,
        undefined=undefined,
        distances=lists.cast(pl.List(pl.Float64)).list.eval(pl.element().fill_nan(None)),
    )


def empty_note(producer: str, productions: pl.Series) -> Iterator[str]:
    texts = productions.explode()
    if empty := (texts.str.strip_chars() == "").sum():
        yield f"{empty:,} of {len(texts):,} productions by {producer} are empty. They are kept."


def undefined_note(frame: pl.DataFrame) -> Iterator[str]:
    counts = frame.group_by("distance", maintain_order=True).agg(pl.sum("undefined")).filter(pl.col("undefined") > 0)
    if counts.height:
        yield f"Pairs without a distance are left out: {', '.join(f'{n:,} for {name}' for name, n in counts.rows())}."


def _notes(contexts: pl.DataFrame, texts: pl.DataFrame) -> Iterator[str]:
    for number, ((producer,), rows) in enumerate(texts.group_by("producer", maintain_order=True)):
        yield from empty_note(str(producer), rows["productions"])
        sizes = rows["productions"].list.len()
        if single := (sizes < 2).sum():
            lost = "M" if number else "H, D_mu and D_W1"
            yield f"{single:,} of {len(rows):,} contexts have a single production by {producer}, so no {lost}."
        if not number and (few := sizes.is_between(2, CONTROL_SPEAKERS - 1).sum()):
            yield f"{few:,} contexts have fewer than {CONTROL_SPEAKERS} human productions, so no human control."
    yield from undefined_note(contexts)
