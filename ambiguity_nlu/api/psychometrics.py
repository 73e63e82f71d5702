"""`ambi psychometrics`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from ambiguity_nlu.api.distance_choices import DistanceChoices
from ambiguity_nlu.api.result_tables import Frames, pick, said, stacked, with_tables
from ambiguity_nlu.api.sampling_choices import (
    Decodings,
    Models,
    SamplingChoices,
    Task,
    model_label,
    prompts_used,
    remember,
    target_language,
)
from ambiguity_nlu.builders.door import Door, Source, TemplateName, several
from ambiguity_nlu.builders.language_data import has_word_rows
from ambiguity_nlu.builders.own.roles import Columns
from ambiguity_nlu.catalog.configs import DEFAULT_FOLDER
from ambiguity_nlu.checks import check_range
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.compute.scoring import Join
from ambiguity_nlu.featurestore.store import FeatureStore, Store
from ambiguity_nlu.metrics import alternatives, predictive_power
from ambiguity_nlu.metrics import predictors as gather
from ambiguity_nlu.metrics.controls import controls
from ambiguity_nlu.metrics.distances.measure import MAX_PRODUCTIONS, Distance, Distances
from ambiguity_nlu.metrics.distances.tagging import HANTA
from ambiguity_nlu.metrics.predictive_power import Analysis, Psychometrics
from ambiguity_nlu.metrics.predictor_table import joined_columns, table_name
from ambiguity_nlu.metrics.production_unit import in_language, with_task
from ambiguity_nlu.metrics.productions import first_contexts
from ambiguity_nlu.metrics.responses import responses
from ambiguity_nlu.metrics.utterance_surprisal import Scoring
from ambiguity_nlu.readers.names import fold
from ambiguity_nlu.reports import page
from ambiguity_nlu.reports.findings import about_data, psychometrics_finding
from ambiguity_nlu.reports.psychometrics_page import psychometrics_sections
from ambiguity_nlu.template import Chat
from ambiguity_nlu.truncation import Truncation

Table = Literal["best", "deltas", "correlations"]
MOST_SPILLOVER = 10


@with_tables
def psychometrics(
    data: Source,
    model: Models = (),
    *,
    n: int = 100,
    distance: Distance | Sequence[Distance] = "all",
    only: Literal["surprisal", "information-value"] | None = None,
    out_of_context: bool = True,
    predictors: Source | None = None,
    on: str | Sequence[str] = (),
    predictor: str | Sequence[str] = (),
    response: str | Sequence[str] = (),
    control: str | Sequence[str] = (),
    spillover: int = 0,
    boundary_correction: bool = True,
    window: int | None = None,
    least_context: int | None = None,
    replicate: bool = False,
    table: Table | Sequence[Table] = "best",
    decoding: Decodings = "unbiased",
    task: Task | None = None,
    template: TemplateName | None = None,
    chat: bool | Chat = False,
    stop: str | None = None,
    max_new_tokens: int | None = None,
    seed: int = 0,
    truncate: bool = False,
    limit: int | None = None,
    split: str | None = None,
    language: str | None = None,
    tagger: str = HANTA,
    embedder: str | Path | None = None,
    embedder_tokens: int | None = None,
    report: str | Path | None = None,
    store: Store = None,
    sources: str | Path | None = None,
    columns: Columns | None = None,
    encoding: str | None = None,
    folder: str | Path = DEFAULT_FOLDER,
) -> Frames:
    """How well `model`'s information value and surprisal, and your own `predictors`, account for human judgements.

    `response` names the columns to predict, by default the ratings or reading times. `control` names the predictors
    of the baseline: columns, the built-in `length` and `frequency`, which are the default for words, or `none`.
    `spillover` adds each predictor's and control's values at that many earlier words. `predictors` is a table that is
    joined on the columns `on`, and `predictor` keeps only those named. `replicate` takes the conventions of
    Giulianelli, Wallbridge and Fernández (2023). `boundary_correction`, `window` and `least_context` are those of
    `surprisal`.
    """
    page.check_path(report)
    check_range("n", n, 1, MAX_PRODUCTIONS)
    check_range("spillover", spillover, 0, MOST_SPILLOVER)
    choices = SamplingChoices(template, chat, stop, max_new_tokens, seed, Truncation.parse(truncate))
    measuring = DistanceChoices(Distances.choose(distance), language, tagger, embedder, embedder_tokens)
    if not model and predictors is None and not predictor:
        raise BadInput("There is nothing to predict with. Give --model, --predictors FILE or --predictor COLUMN.")
    store = FeatureStore.of(store)
    door = Door(sources, columns, folder, store.dataset, encoding=encoding)
    wholes, sampled = door.open_each(data, "psychometric"), model if only != "surprisal" else ()
    # Only samples need to know whether the items are words, so only they ask.
    tasked = [
        with_task(each, task, language, stop) if sampled or task else in_language(each, language) for each in wholes
    ]
    datasets = [first_contexts(items, limit, split) for items in tasked]
    if predictors is not None and len(datasets) > 1:
        raise BadInput("Your own predictors belong to the items of one dataset. Name just that one.")
    if spillover and not all(map(has_word_rows, datasets)):
        raise BadInput("Spillover needs a word a row. Name the columns with --column word=, passage= and position=.")
    targets = [responses(items, several(response), replicate) for items in datasets]
    wanted, baseline, joined, own = several(predictor), several(control), None, []
    if predictors is not None:
        joined = joined_columns(predictors, datasets[0], several(on), wanted and wanted + baseline, encoding)
        reserved = set(map(fold, [*baseline, *several(response)]))
        columns_left = [column for column in joined if fold(column.name) not in reserved]
        own = [gather.own_predictor(column, table_name(predictors)) for column in columns_left]
    analyses = [Analysis(controls(items, baseline, joined), spillover, replicate, seed) for items in datasets]
    distances = [measuring.resolved(store, items) if sampled else None for items in datasets]
    producers = choices.producers(store, datasets, sampled, decoding, [n] * len(datasets))
    if sampled:
        remember(store, wholes, producers)
    scorers = list({model_label(each): each for each in several(model) if only != "information-value"}.values())
    join: Join | None = "separate" if replicate else None
    scoring = Scoring(join, choices.truncation, out_of_context, "nats", boundary_correction, window, least_context)

    parts, notes = [], prompts_used(datasets, producers)
    for whole, items, measures, each, analysis, own_targets in zip(
        wholes, datasets, distances, producers, analyses, targets, strict=True
    ):
        found = list(own)
        for name in scorers:
            scorer = store.language_model(name, target_language(items))
            store.snapshot(whole, scorer.id)
            scores, made = gather.surprisal_predictors(store, items, scorer, model_label(name), scoring)
            found, notes = found + scores, notes + said([made])
        for producer in each:
            assert measures is not None
            value = alternatives.measured(store, items, producer, measures, out_of_context)
            notes += said([value])
            found += gather.from_information_value(value.items, out_of_context)
        found = gather.select(found, items, wanted) if wanted else found
        parts += [predictive_power.psychometrics(items, target, found, analysis) for target in own_targets]
    frames = {name: stacked(parts, name) for name in ("correlations", "best", "deltas")}
    result = Psychometrics(**frames, notes=said(parts))
    if report:
        finding, about = psychometrics_finding(result.deltas), about_data(datasets, notes + result.notes)
        page.write(report, "Psychometric predictive power", psychometrics_sections(result), finding, about)
    return pick(table, {name: frame.clone for name, frame in frames.items()})
