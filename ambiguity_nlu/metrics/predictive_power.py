"""Psychometric power: how well predictors account for ratings, reading times and other responses.

Predictors of one dimension compete, and the best is shown. The best of many flatters itself, so each result comes
with one from contexts that took no part in the choice.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.metrics.controls import Control
from ambiguity_nlu.metrics.gains import SURPRISAL, gains
from ambiguity_nlu.metrics.production_variability import nanmean
from ambiguity_nlu.metrics.regression_design import design_of
from ambiguity_nlu.metrics.responses import MIN_ITEMS, Response
from ambiguity_nlu.stats import bootstrap

DIMENSIONS = (SURPRISAL, "lexical", "syntactic", "semantic")
MAX_DIMENSIONS = 50
FEW_CONTEXTS = 20
HALVINGS = 200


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
    capped: float | None = None
    """The share of the samples behind it that hit the cap on length."""


@dataclass(frozen=True)
class Analysis:
    controls: Sequence[Control] = ()
    spillover: int = 0
    replicate: bool = False
    """Follow the authors: a missing value is 1.0, and the mixed models are fitted by REML."""
    seed: int = 0


@dataclass(frozen=True)
class Psychometrics:
    correlations: pl.DataFrame
    best: pl.DataFrame
    deltas: pl.DataFrame
    notes: list[str]


def psychometrics(data: Data, response: Response, predictors: Sequence[Predictor], analysis: Analysis) -> Psychometrics:
    notes, seed = [control.note for control in analysis.controls if control.note], analysis.seed
    rated = ~np.isnan(response.means)
    if not rated.all():
        notes.append(f"{(~rated).sum():,} items have no response and are left out.")
    if analysis.replicate:
        predictors = [replace(each, values=np.nan_to_num(each.values, nan=1.0)) for each in predictors]
    usable = [predictor for predictor in predictors if _varies(predictor.values, response.means)]
    kept = {id(predictor) for predictor in usable}
    useless = dict.fromkeys(predictor.name for predictor in predictors if id(predictor) not in kept)
    reason = f"constant, or known for fewer than {MIN_ITEMS} items: {', '.join(useless)}"
    if not usable:
        raise BadInput(f"{data.name}: every predictor is {reason}. Give one that varies.")
    if useless:
        notes.append(f"Left out as {reason}.")

    contexts, means = data.rows["context_id"].filter(rated).rank("dense").to_numpy() - 1, response.means[rated]
    if not contexts.any():
        notes.append("All items share one context or passage, so there are no intervals or held-out results.")
    elif (count := contexts.max() + 1) < FEW_CONTEXTS:
        notes.append(f"The intervals resample only {count} contexts or passages, so they tend to be too narrow.")
    correlated = [replace(predictor, values=predictor.values[rated]) for predictor in usable]
    correlations = [_correlation(predictor, means, contexts, seed) for predictor in correlated]
    best = []
    for members in _competitors(usable).values():
        winner = correlations[max(members, key=lambda member: abs(correlations[member]["rho"]))]
        held_out = _held_out_rho([correlated[member] for member in members], means, contexts, seed)
        best.append(winner | {"searched": len(members), "rho_held_out": held_out * np.sign(winner["rho"])})
    deltas, left_out = _deltas(data, response, [predictor for predictor in usable if predictor.dimension], analysis)

    def frame(table: list[dict], name: str) -> pl.DataFrame:
        rows = [{"dataset": data.name, "response": name} | row for row in table]
        return pl.DataFrame(rows, infer_schema_length=None).fill_nan(None)

    tables = frame(correlations, response.mean_name), frame(best, response.mean_name), frame(deltas, response.name)
    return Psychometrics(*tables, [f"{data.name}: {note}" for note in notes + left_out])


def _varies(values: np.ndarray, means: np.ndarray) -> bool:
    known = ~np.isnan(values + means)
    return bool(known.sum() >= MIN_ITEMS and np.ptp(values[known]) > 0 and np.ptp(means[known]) > 0)


def _deltas(
    data: Data, response: Response, predictors: Sequence[Predictor], analysis: Analysis
) -> tuple[list[dict], list[str]]:
    """The rows of the table of gains, and what it leaves out."""
    if not predictors:
        return [], []
    values = np.column_stack([predictor.values for predictor in predictors])
    design, notes = design_of(data, response, values, analysis.controls, analysis.spillover)
    if design is None:
        return [], notes
    several = len({predictor.name for predictor in predictors}) < len(predictors)
    names = [f"{each.name} ({each.source})" if several else each.name for each in predictors]
    controls = [control.name for control in analysis.controls] + ([response.words[0]] if response.words else [])
    about = {
        "controls": ", ".join(dict.fromkeys(controls)) or "none",
        "spillover": analysis.spillover,
        "items": len(design.sizes),
        "observations": int(design.sizes.sum()),
        "participants": None if design.participants is None else len(np.unique(design.participants)),
        "fit": "REML" if analysis.replicate else "ML",
    }
    rows = []
    for row, chosen in gains(design, _competitors(predictors), analysis.replicate, analysis.seed):
        shares = [share for own in chosen if (share := predictors[own].capped) is not None]
        named = {"model": row["model"], "predictors": " + ".join(names[own] for own in chosen)}
        rows.append(named | row | {"capped": max(shares, default=None)} | about)
    return rows, notes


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
        "capped": predictor.capped,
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
