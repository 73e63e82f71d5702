"""Predictors for `psychometrics`: from information value, from surprisal, and from the user's own columns."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from ambiguity_nlu import readers
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.models.model import Model
from ambiguity_nlu.featurestore.store import FeatureStore
from ambiguity_nlu.metrics.alternatives import IN_CONTEXT, MEASURES, capped_share
from ambiguity_nlu.metrics.controls import item_values
from ambiguity_nlu.metrics.distances import measure
from ambiguity_nlu.metrics.gains import JOINT, SURPRISAL
from ambiguity_nlu.metrics.given_rows import source_table
from ambiguity_nlu.metrics.predictive_power import DIMENSIONS, Predictor
from ambiguity_nlu.metrics.production_unit import holds_single_words
from ambiguity_nlu.metrics.responses import column_numbers
from ambiguity_nlu.metrics.utterance_surprisal import ALONE, Scored, Scoring, score
from ambiguity_nlu.metrics.word_surprisal import as_texts, word_values
from ambiguity_nlu.readers.names import quoted

AGGREGATES = r"^(sum|mean|max|variance|power_[\d.]+)(_out_of_context)?$"


def from_information_value(items: pl.DataFrame, out_of_context: bool) -> Iterator[Predictor]:
    """The mean and the minimum compete within their dimension. The measures derived from them are only correlated."""
    for (producer, distance), rows in items.group_by("producer", "distance", maintain_order=True):
        for name in MEASURES if out_of_context else IN_CONTEXT:
            dimension = measure.DIMENSIONS.get(distance, distance) if name in ("mean", "min") else None
            made = rows["measured_with"][0], capped_share(rows)
            yield Predictor(f"{distance}:{name}", dimension, producer, _floats(rows[name]), *made)


def surprisal_predictors(
    store: FeatureStore, data: Data, model: Model, name: str, scoring: Scoring
) -> tuple[list[Predictor], Scored]:
    """A word has its surprisal, and its entropy, which is only correlated unless it is asked for by name.

    An utterance has the aggregates of its tokens' surprisal.
    """
    if holds_single_words(data):
        texts = as_texts(data, scoring.boundary_correction)
        scored = score(store, texts, model, replace(scoring, out_of_context=False), entropy=True)
        values = word_values(data, scored)
        dimensions = {SURPRISAL: SURPRISAL, "entropy": None}
        return [Predictor(own, dimensions[own], name, _floats(values[own])) for own in dimensions], scored
    scored, found = score(store, data, model, scoring), []
    # The first power is the sum again.
    for column in scored.utterances().select(AGGREGATES).drop("power_1", "power_1_out_of_context", strict=False):
        dimension = None if column.name.endswith(ALONE) else SURPRISAL
        found.append(Predictor(f"{SURPRISAL}:{column.name}", dimension, name, _floats(column)))
    return found, scored


def select(predictors: Sequence[Predictor], data: Data, wanted: Sequence[str]) -> list[Predictor]:
    """The predictors with these names, looked for among the data's own columns too."""
    chosen, table = [], source_table(data)
    for name in dict.fromkeys(wanted):
        if found := [predictor for predictor in predictors if predictor.name == name]:
            chosen += [replace(own, dimension=own.dimension or name) for own in found]
        elif column := readers.find_column(table, name):
            if (values := item_values(data, table, column_numbers(table, column, data))) is None:
                raise BadInput(
                    f"The column {column!r} of {data.name} varies within an item, and a predictor describes the item. "
                    "Give it as --control."
                )
            chosen.append(own_predictor(pl.Series(name, values), data.name))
        else:
            known = quoted(dict.fromkeys(predictor.name for predictor in predictors))
            raise BadInput(
                f"There is no predictor {name!r}. Name a column of {data.name} or of --predictors, or with --model a "
                f"measure such as cosine:min or surprisal:mean.{f' At hand: {known}.' * bool(known)}"
            )
    return chosen


def own_predictor(column: pl.Series, source: str) -> Predictor:
    """A column whose name starts with a dimension's competes in that row. Any other has a row to itself."""
    dimension = next((name for name in DIMENSIONS if column.name.casefold().startswith(name)), column.name)
    # The table has rows of these names already.
    if dimension == "all" or dimension.startswith(JOINT):
        dimension = repr(dimension)
    return Predictor(column.name, dimension, source, _floats(column))


def _floats(column: pl.Series) -> np.ndarray:
    return column.cast(pl.Float64).to_numpy()
