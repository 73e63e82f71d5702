"""Information value: how far an utterance lies from the alternatives that a model would have produced in its place."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from ambiguity_nlu.catalog.generation import NEXT_WORD
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.store import FeatureStore
from ambiguity_nlu.metrics.distances.measure import Distances, Matrix, place, positions
from ambiguity_nlu.metrics.production_unit import bare_words
from ambiguity_nlu.metrics.production_variability import empty_note, nanmean, undefined_note
from ambiguity_nlu.metrics.productions import Producer, capped_shares
from ambiguity_nlu.metrics.variability_tables import column_means
from ambiguity_nlu.stats import bootstrap

KEYS = ("dataset", "producer", "distance")
IN_CONTEXT = ("mean", "min", "expected", "deviation")
MEASURES = (*IN_CONTEXT, "out_mean", "out_min", "informativeness")
SIZES = (1, 2, 5, 10, 20, 30, 50, 100, 200, 500, 1000)
"""The numbers of alternatives at which the estimate is looked at."""
UTTERANCES_PER_BLOCK = 256
SET = "__set"
"""The column that says which items share their alternatives."""


@dataclass(frozen=True)
class Alternatives:
    producer: str
    sets: pl.Series
    """A list of samples for each distinct prompt, in the order of sampling."""
    set_of_item: np.ndarray
    capped: pl.Series | None = None
    """For each item, the share of its alternatives that hit the cap on length."""


@dataclass(frozen=True)
class InformationValue:
    items: pl.DataFrame
    """A row for each utterance and KEYS, with MEASURES."""
    convergence: pl.DataFrame
    notes: list[str]


def measured(
    store: FeatureStore, data: Data, producer: Producer, distances: Distances, out_of_context: bool
) -> InformationValue:
    """Against samples from each item's context, and from the empty one if that is asked for."""

    def draw(empty: bool) -> Alternatives:
        prompts, samples = producer.draw(store, data, empty)
        sets = samples.group_by("prompt", maintain_order=True).agg("text")
        number = {prompt: position for position, prompt in enumerate(sets["prompt"])}
        longer = samples["text"].filter(samples["text"].str.contains(" "))
        if data.task == NEXT_WORD and len(longer):
            raise BadInput(
                f"{producer.name} has samples of several words, such as {longer[0][:60]!r}, and the items of "
                f"{data.name} are single words. Import next words."
            )
        places = np.array([number[prompt] for prompt in prompts])
        return Alternatives(producer.name, sets["text"], places, capped_shares(prompts, samples))

    inside = draw(False)
    try:
        outside = draw(True) if out_of_context else None
    except BadInput as error:
        raise BadInput(f"{error} Or do without the empty context: --no-out-of-context.") from None
    return information_value(store, data, inside, outside, distances)


def information_value(
    store: FeatureStore, data: Data, inside: Alternatives, outside: Alternatives | None, distances: Distances
) -> InformationValue:
    """Measure each utterance against alternatives from its context, and from none if those are given."""
    rows, context_of = data.rows, inside.set_of_item
    known: dict[str, int] = {}
    compared = bare_words(pl.element()) if data.task == NEXT_WORD else pl.element()
    utterances = place(rows["utterance"].implode().list.eval(compared)[0], known)
    drawn = positions(inside.sets.list.eval(compared).to_list(), known)
    free = positions(outside.sets.list.eval(compared).to_list() if outside else [[]], known)
    capped = pl.repeat(None, rows.height, dtype=pl.Float64, eager=True) if inside.capped is None else inside.capped
    free_of = outside.set_of_item if outside else np.zeros_like(context_of)

    makers, items, convergence = distances.makers(), [], []
    for distance, matrix in distances.among(store, list(known)):
        labels = dict(zip(KEYS, (data.name, inside.producer, distance), strict=True))
        values = _to_alternatives(matrix, utterances, context_of, drawn)
        apart = _to_alternatives(matrix, utterances, free_of, free)
        expected = np.array([nanmean(matrix(own)[np.triu_indices(len(own), 1)]) for own in drawn])[context_of]
        mean, out_mean, defined = nanmean(values), nanmean(apart), (~np.isnan(values)).sum(axis=1)
        measures = (mean, _min(values), expected, np.abs(mean - expected), out_mean, _min(apart), out_mean - mean)
        items.append(
            pl.DataFrame(
                labels
                | {"id": rows["id"], "context_id": rows["context_id"], "utterance": rows["utterance"]}
                | dict(zip(MEASURES, measures, strict=True))
                | {"alternatives": defined, "undefined": np.array([len(own) for own in drawn])[context_of] - defined}
                | {"capped": capped, "measured_with": makers[distance], SET: context_of}
            )
        )
        convergence += [labels | row | {"capped": capped_share(items[-1])} for row in _convergence(values)]
    frame = pl.concat(items).sort(pl.int_range(pl.len()) % rows.height, maintain_order=True).fill_nan(None)
    notes = [f"{data.name}: {note}" for note in _notes(frame, inside)]
    return InformationValue(frame, pl.DataFrame(convergence).fill_nan(None), notes)


def capped_share(items: pl.DataFrame) -> float | None:
    """Of the samples behind these items, each counted once however many items share it."""
    share: float | None = items.unique(SET).select(pl.mean("capped")).item()
    return share


def summary(items: pl.DataFrame, seed: int = 0) -> pl.DataFrame:
    """Means over utterances, with 95% intervals that resample contexts."""
    rows = [
        dict(zip(KEYS, keys, strict=True))
        | {"items": group["mean"].count()}
        | column_means(group.select(MEASURES), group["context_id"].rank("dense").to_numpy(), seed)
        | {"capped": capped_share(group), "measured_with": group["measured_with"][0]}
        for keys, group in items.group_by(KEYS, maintain_order=True)
    ]
    return pl.DataFrame(rows).fill_nan(None)


def _to_alternatives(
    matrix: Matrix, utterances: np.ndarray, context_of: np.ndarray, drawn: list[np.ndarray]
) -> np.ndarray:
    """[utterances, alternatives] in the order of sampling, NaN where a context has fewer than the most."""
    values = np.full((len(utterances), max(map(len, drawn))), np.nan)
    groups = np.split(np.argsort(context_of, kind="stable"), np.cumsum(np.bincount(context_of, minlength=len(drawn))))
    for own, rows in zip(drawn, groups[:-1], strict=True):
        for start in range(0, len(rows), UTTERANCES_PER_BLOCK):
            block = rows[start : start + UTTERANCES_PER_BLOCK]
            values[block, : len(own)] = matrix(utterances[block], own)
    return values


def _min(values: np.ndarray) -> np.ndarray:
    least: np.ndarray = np.fmin.reduce(values, axis=1, initial=np.nan)
    return least


def _convergence(values: np.ndarray) -> Iterator[dict[str, object]]:
    """The estimate from the first n alternatives, against that from all of them and that from the next n."""
    total = values.shape[1]
    for name, summarise in (("mean", nanmean), ("min", _min)):
        final = summarise(values)
        for n in [*(size for size in SIZES if size < total), total]:
            first = summarise(values[:, :n])
            yield {
                "summary": name,
                "n": n,
                "value": float(nanmean(first)),
                "gap_to_final": float(nanmean(np.abs(first - final))),
                "rho_with_final": _spearman(first, final),
                "rho_with_next": _spearman(first, summarise(values[:, n : 2 * n])) if 2 * n <= total else np.nan,
            }


def _spearman(x: np.ndarray, y: np.ndarray) -> float:
    both = ~np.isnan(x + y)
    with np.errstate(invalid="ignore"):
        return float(bootstrap.weighted_spearman(x[both], y[both])(np.ones((1, both.sum())))[0])


def _notes(items: pl.DataFrame, alternatives: Alternatives) -> Iterator[str]:
    yield from empty_note(alternatives.producer, alternatives.sets)
    if single := (alternatives.sets.list.len() < 2).sum():
        yield f"{single:,} contexts have a single alternative, so no expected value or deviation."
    yield from undefined_note(items)
    if lost := items.filter(pl.col("mean").is_null())["id"].n_unique():
        yield f"{lost:,} utterances have no pair left under some distance, so no value there."
