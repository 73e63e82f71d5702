"""Psychometric power: how well predictors account for acceptability ratings and reading times.

Predictors of one dimension compete, and the best is shown. The best of many flatters itself, so each result comes
with one from contexts that took no part in the choice.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.metrics.production_variability import nanmean
from ambiguity_nlu.stats import bootstrap
from ambiguity_nlu.stats.mixed_model import Items, fit

SURPRISAL = "surprisal"
DIMENSIONS = (SURPRISAL, "lexical", "syntactic", "semantic")
WITHOUT_CONTEXT = "judgements_without_context"
MIN_ITEMS = 5
MAX_DIMENSIONS = 50
FEW_CONTEXTS = 20
HALVINGS = 200
FOLDS = 10


@dataclass(frozen=True)
class Predictor:
    name: str
    dimension: str | None
    """The row in which it competes. None: it is only correlated."""
    source: str
    """The model and decoding, or the file, that it came from."""
    values: np.ndarray
    """One for each item, NaN where there is none."""
    measured_with: str | None = None
    """The tokenizer, tagger or embedder of an information value."""


@dataclass(frozen=True)
class Psychometrics:
    correlations: pl.DataFrame
    best: pl.DataFrame
    deltas: pl.DataFrame
    notes: list[str]


def psychometrics(data: Data, predictors: Sequence[Predictor], replicate: bool = False, seed: int = 0) -> Psychometrics:
    """With `replicate`, follow the authors: a missing value is 1.0, and the mixed models are fitted by REML."""
    check_judgements(data)
    notes = []
    if replicate and WITHOUT_CONTEXT in data.rows.columns:
        swapped = data.rows.with_columns(judgements=WITHOUT_CONTEXT, response=pl.col(WITHOUT_CONTEXT).list.mean())
        data = replace(data, rows=swapped)
        notes.append("The replication uses the ratings that were given without context, as the authors did.")
    rated = (data.rows["judgements"].list.len().fill_null(0) > 0).to_numpy()
    rows = data.rows.filter(rated)
    if not rated.all():
        notes.append(f"{(~rated).sum():,} items have no judgement and are left out.")
    usable, useless = [], []
    for predictor in predictors:
        values = np.nan_to_num(predictor.values[rated], nan=1.0) if replicate else predictor.values[rated]
        known = ~np.isnan(values)
        if known.sum() >= MIN_ITEMS and np.ptp(values[known]) > 0 and rows["response"].filter(known).n_unique() > 1:
            usable.append(replace(predictor, values=values))
        else:
            useless.append(predictor.name)
    reason = f"constant, or known for fewer than {MIN_ITEMS} items: {', '.join(dict.fromkeys(useless))}"
    if not usable:
        raise BadInput(f"{data.name}: every predictor is {reason}. Give one that varies.")
    if useless:
        notes.append(f"Left out as {reason}.")

    contexts = np.unique(rows["context_id"].to_numpy(), return_inverse=True)[1]
    response = rows["response"].to_numpy()
    if not contexts.any():
        notes.append("All items share one context, so there are no intervals or held-out results.")
    elif contexts.max() + 1 < FEW_CONTEXTS:
        notes.append(
            f"The intervals resample only {contexts.max() + 1} contexts, so they are rough and tend to be narrow."
        )
    correlations = [_correlation(predictor, response, contexts, seed) for predictor in usable]
    best = []
    for members in _competitors(usable).values():
        winner = correlations[max(members, key=lambda member: abs(correlations[member]["rho"]))]
        held_out = _held_out_rho([usable[member] for member in members], response, contexts, seed)
        best.append(winner | {"searched": len(members), "rho_held_out": held_out * np.sign(winner["rho"])})

    competing = [predictor for predictor in usable if predictor.dimension]
    complete = ~np.isnan(np.sum([response, *(predictor.values for predictor in competing)], axis=0))
    if not complete.all():
        notes.append(f"{(~complete).sum():,} items lack a predictor, and are left out of all the mixed models.")
    deltas = list(_deltas(rows, contexts, competing, complete, replicate, seed)) if complete.sum() >= MIN_ITEMS else []

    def frame(table: list[dict]) -> pl.DataFrame:
        return pl.DataFrame([{"dataset": data.name} | row for row in table], infer_schema_length=None).fill_nan(None)

    return Psychometrics(frame(correlations), frame(best), frame(deltas), [f"{data.name}: {note}" for note in notes])


def check_judgements(data: Data) -> None:
    """Refuse data in which there is nothing to predict."""
    responses = data.rows["response"].drop_nulls() if "response" in data.rows.columns else pl.Series()
    if len(responses) < MIN_ITEMS:
        raise BadInput(
            f"{data.name} has {len(responses)} items with ratings or reading times, and {MIN_ITEMS} are needed."
        )
    if responses.n_unique() == 1:
        raise BadInput(
            f"Every item of {data.name} has the mean response {responses[0]:g}, so there is nothing to predict. "
            "Check which column holds the ratings or reading times."
        )


def _competitors(predictors: Sequence[Predictor]) -> dict[str, list[int]]:
    """The positions of each dimension's predictors."""
    members = defaultdict(list)
    for position, predictor in enumerate(predictors):
        if predictor.dimension:
            members[predictor.dimension].append(position)
    if len(members) > MAX_DIMENSIONS:
        raise BadInput(
            f"{len(members):,} predictors would share a model, and the limit is {MAX_DIMENSIONS}. Name fewer."
        )
    return {name: members[name] for name in dict.fromkeys([*DIMENSIONS, *members]) if name in members}


def _correlation(predictor: Predictor, response: np.ndarray, contexts: np.ndarray, seed: int) -> dict:
    known = ~np.isnan(predictor.values)
    rho, low, high = map(
        float, bootstrap.spearman(predictor.values[known], response[known], contexts[known], seed=seed)
    )
    labels = {"dimension": predictor.dimension, "predictor": predictor.name, "source": predictor.source}
    return labels | {
        "items": int(known.sum()),
        "rho": rho,
        "rho_low": low,
        "rho_high": high,
        "measured_with": predictor.measured_with,
    }


def _held_out_rho(predictors: Sequence[Predictor], response: np.ndarray, contexts: np.ndarray, seed: int) -> float:
    """Choose a predictor and its sign on half the contexts and correlate it on the other half, many times over."""
    count = contexts.max() + 1
    first_half = np.random.default_rng(seed).permuted(np.tile(np.arange(count) < count // 2, (HALVINGS, 1)), axis=1)
    rho = np.empty((len(predictors), 2, HALVINGS))
    step = max(1, bootstrap.CHUNK_WEIGHTS // len(contexts))
    for own, predictor in zip(rho, predictors, strict=True):
        known = ~np.isnan(predictor.values)
        correlate = bootstrap.weighted_spearman(predictor.values[known], response[known])
        for start in range(0, HALVINGS, step):
            weights = first_half[start : start + step, contexts[known]].astype(np.float64)
            with np.errstate(invalid="ignore"):
                own[:, start : start + step] = correlate(weights), correlate(1 - weights)
    chosen = np.nan_to_num(np.abs(rho)).argmax(axis=0)[None]
    choosing, scoring = np.take_along_axis(rho, chosen, 0), np.take_along_axis(rho[:, ::-1], chosen, 0)
    return float(nanmean((np.sign(choosing) * scoring).ravel()))


def observations(rows: pl.DataFrame) -> Items:
    """One observation for each rating or reading, beside its control where the data have one."""
    controlled = "controls" in rows.columns and rows["controls"].null_count() < rows.height
    columns = [rows[name].explode().to_numpy() for name in ["controls"] * controlled + ["judgements"]]
    if len({len(column) for column in columns}) > 1 or np.isnan(columns).any():
        raise BadInput("Each judgement needs a number, and a control too if any has one. Fill or remove the gaps.")
    return Items.of(rows["judgements"].list.len().to_numpy().astype(np.int64), np.column_stack(columns))


def _models(dimensions: Sequence[str]) -> dict[str, list[str]]:
    """The rows of the table, and the dimensions that each fits together."""
    others = [name for name in dimensions if name != SURPRISAL]
    models = {name: [name] for name in others} | ({"all": others} if len(others) > 1 else {})
    if SURPRISAL not in dimensions:
        return models
    return {SURPRISAL: [SURPRISAL]} | models | {f"joint + {row}": [SURPRISAL, *own] for row, own in models.items()}


def _deltas(
    rows: pl.DataFrame, contexts: np.ndarray, predictors: Sequence[Predictor], kept: np.ndarray, reml: bool, seed: int
) -> Iterator[dict]:
    """Each model's gain in log-likelihood over the one without predictors, on all items and by cross-validation."""
    competitors = _competitors(predictors)
    if not competitors:
        return
    items, contexts = observations(rows.filter(kept)), np.unique(contexts[kept], return_inverse=True)[1]
    x = np.column_stack([predictor.values[kept] for predictor in predictors])
    models = _models(list(competitors))

    def choose(items: Items, x: np.ndarray) -> dict[str, list[int]]:
        best = {
            name: max(members, key=lambda member: fit(items, x[:, [member]], reml).loglik)
            for name, members in competitors.items()
        }
        return {row: [best[name] for name in dimensions] for row, dimensions in models.items()}

    gains = np.full((len(x), len(models)), np.nan)
    folds = np.random.default_rng(seed).permutation(contexts.max() + 1)[contexts] % FOLDS
    # With as many weights as items to fit them on, a held-out likelihood says nothing.
    if len(x) - np.bincount(folds).max() > len(competitors) + items.means.shape[1]:
        for fold in np.unique(folds):
            train, test = folds != fold, folds == fold
            base, *logliks = (
                fit(items[train], x[train][:, own], reml).item_logliks(items[test], x[test][:, own])
                for own in [[], *choose(items[train], x[train]).values()]
            )
            gains[test] = np.column_stack(logliks) - base[:, None]
    held_out = len(x) * np.array(bootstrap.mean(gains, contexts, seed=seed))

    baseline = fit(items, x[:, :0], reml).loglik
    several = len({predictor.name for predictor in predictors}) < len(predictors)
    for (row, own), (gain, low, high) in zip(choose(items, x).items(), held_out.T.tolist(), strict=True):
        yield {
            "model": row,
            "predictors": " + ".join(f"{predictors[i].name}{f' ({predictors[i].source})' * several}" for i in own),
            "delta_loglik": fit(items, x[:, own], reml).loglik - baseline,
            "held_out": gain,
            "held_out_low": low,
            "held_out_high": high,
            "items": len(x),
            "observations": int(items.sizes.sum()),
            "fit": "REML" if reml else "ML",
        }
