"""Production variability, information value and psychometric power, from DATA to a polars frame.

Each function also takes the options of `Study`. Given a list for `table`, it returns a list of frames from one run.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import polars as pl

from ambiguity_nlu.api.arguments import Source, Study, Tables, check_tables, pick, several
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.metrics import alternatives as value_probe
from ambiguity_nlu.metrics import predictive_power as power_probe
from ambiguity_nlu.metrics import predictors as gather
from ambiguity_nlu.metrics import production_variability as variability_probe
from ambiguity_nlu.metrics import variability_tables
from ambiguity_nlu.metrics.distances.measure import HEADLINE, Distance, Distances
from ambiguity_nlu.metrics.utterance_surprisal import utterance_surprisal
from ambiguity_nlu.progress import note
from ambiguity_nlu.reports.information_value_page import information_value_sections
from ambiguity_nlu.reports.psychometrics_page import psychometrics_sections
from ambiguity_nlu.reports.variability_page import variability_sections

Frames = pl.DataFrame | list[pl.DataFrame]


def variability(
    data: Source | Sequence[Source],
    model: str | Sequence[str] = (),
    *,
    n: int | None = None,
    distance: Distance | Sequence[Distance] = HEADLINE,
    table: str | Sequence[str] = "summary",
    worst: int = 3,
    context: str | None = None,
    **options: Any,
) -> Frames:
    """Human variability in each of `data`, and every `model` under every `decoding` against it.

    `table` is `summary`, `contexts`, `comparison`, `worst` (that many contexts at each end) or `pairs`. `n` samples are
    drawn for a context, by default as many as there usually are human productions. `context` is the id whose histograms
    a `report` shows. `options` are the fields of `Study`.
    """
    study, chosen = Study(**options), Distances.choose(distance)
    check_tables(table, ("summary", "contexts", "comparison", "worst", "pairs"))
    generators = study.generators(model)
    if "comparison" in several(table) and len(generators) < 2:
        raise BadInput("A comparison needs at least two models or decodings. Repeat --model or --decoding.")
    if "worst" in several(table) and not generators:
        raise BadInput("The worst contexts are those of a model. Name one with --model.")
    datasets = [(humans, study.distances(humans, chosen)) for humans in study.load(data, "productions")]
    if context is not None and not any(context in humans.rows["id"] for humans, _ in datasets):
        raise BadInput(f"No context has the id {context!r}. `--table contexts` lists them.")

    parts = []
    for humans, distances in datasets:
        size = n if n is not None else max(2, humans.rows.select(pl.col("productions").list.len().mode().max()).item())
        samples = [study.samples(humans, name, decoding, size) for name, decoding in generators]
        parts.append(variability_probe.variability(study.opened, humans, samples, distances, study.seed))
    result = variability_probe.Variability(_joined(parts, "contexts"), _joined(parts, "texts"), _notes(parts))
    tables: Tables = {
        "summary": functools.cache(lambda: variability_tables.summary(result, study.seed)),
        "contexts": lambda: result.contexts.drop("distances"),
        "comparison": functools.cache(lambda: variability_tables.comparison(result, study.seed)),
        "worst": lambda: variability_tables.worst(result, worst),
        "pairs": lambda: variability_tables.pairs(result),
    }
    study.write_report(
        "Production variability",
        lambda: variability_sections(result, context, *pick(["summary", "comparison", "worst"], tables)),
    )
    return pick(table, tables)


def information_value(
    data: Source | Sequence[Source],
    model: str | Sequence[str],
    *,
    n: int = 100,
    distance: Distance | Sequence[Distance] = "all",
    out_of_context: bool = True,
    table: str | Sequence[str] = "items",
    **options: Any,
) -> Frames:
    """Each utterance's distance from `n` alternatives that `model` samples in its context.

    `table` is `items`, `summary` or `convergence`. `options` are the fields of `Study`.
    """
    study, chosen = Study(**options), Distances.choose(distance)
    check_tables(table, ("items", "summary", "convergence"))
    if not study.generators(model):
        raise BadInput("Information value needs a model to sample alternatives. Name one with --model.")
    datasets = [(items, study.distances(items, chosen)) for items in study.load(data, "psychometric")]
    parts = [
        value_probe.information_value(study.opened, items, inside, outside, distances)
        for items, distances in datasets
        for inside, outside in study.alternatives(items, model, n, out_of_context)
    ]
    result = value_probe.InformationValue(_joined(parts, "items"), _joined(parts, "convergence"), _notes(parts))
    tables: Tables = {
        "items": lambda: result.items,
        "summary": functools.cache(lambda: value_probe.summary(result.items, study.seed)),
        "convergence": lambda: result.convergence,
    }
    study.write_report("Information value", lambda: information_value_sections(result, tables["summary"]()))
    return pick(table, tables)


def psychometrics(
    data: Source | Sequence[Source],
    model: str | Sequence[str] = (),
    *,
    n: int = 100,
    distance: Distance | Sequence[Distance] = "all",
    only: Literal["surprisal", "information-value"] | None = None,
    out_of_context: bool = True,
    predictors: str | Path | pl.DataFrame | None = None,
    predictor: str | Sequence[str] = (),
    replicate: bool = False,
    table: str | Sequence[str] = "best",
    **options: Any,
) -> Frames:
    """How well `model`'s information value and surprisal, and your own `predictors`, account for human judgements.

    `table` is `best`, `deltas` or `correlations`. `predictors` is a table with an `id` for each item, and `predictor`
    keeps only those named. `replicate` takes the authors' conventions. `options` are the fields of `Study`.
    """
    study, chosen, wanted = Study(**options), Distances.choose(distance), several(predictor)
    check_tables(table, ("best", "deltas", "correlations"))
    if only not in (None, "surprisal", "information-value"):
        raise BadInput(f"`only` is surprisal or information-value, not {only!r}.")
    if not model and predictors is None and not wanted:
        raise BadInput("There is nothing to predict with. Give --model, --predictors FILE or --predictor COLUMN.")
    datasets = study.load(data, "psychometric")
    if predictors is not None and len(datasets) > 1:
        raise BadInput("Your own predictors belong to the items of one dataset. Name just that one.")
    for items in datasets:
        power_probe.check_judgements(items)

    def measured(items: Data) -> list[power_probe.Predictor]:
        found = gather.from_table(predictors, items, wanted) if predictors is not None else []
        distances = study.distances(items, chosen) if model and only != "surprisal" else None
        for name in dict.fromkeys(several(model)) if only != "information-value" else ():
            join = "separate" if replicate else None
            frame = utterance_surprisal(
                study.opened, items, name, join=join, truncate=study.truncate, out_of_context=out_of_context
            )
            found += gather.from_surprisal(frame, name)
        if distances:
            for inside, outside in study.alternatives(items, model, n, out_of_context):
                value = value_probe.information_value(study.opened, items, inside, outside, distances)
                _notes([value])
                found += gather.from_information_value(value.items, out_of_context)
        return gather.select(found, items, wanted) if wanted else found

    parts = [power_probe.psychometrics(items, measured(items), replicate, study.seed) for items in datasets]
    frames = {name: _joined(parts, name) for name in ("correlations", "best", "deltas")}
    result = power_probe.Psychometrics(**frames, notes=_notes(parts))
    study.write_report("Psychometric predictive power", lambda: psychometrics_sections(result))
    return pick(table, {name: frame.clone for name, frame in frames.items()})


def _joined(parts: Sequence[Any], name: str) -> pl.DataFrame:
    return pl.concat([getattr(part, name) for part in parts], how="diagonal_relaxed")


def _notes(parts: Sequence[Any]) -> list[str]:
    """Print what each part left out or could not define, and keep it for the report."""
    notes = list(dict.fromkeys(text for part in parts for text in part.notes))
    for text in notes:
        note(text)
    return notes
