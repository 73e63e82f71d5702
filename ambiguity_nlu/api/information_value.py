"""`ambi information-value`."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Literal

import polars as pl

from ambiguity_nlu.api.distance_choices import DistanceChoices
from ambiguity_nlu.api.result_tables import Frames, pick, said, stacked, with_tables
from ambiguity_nlu.api.sampling_choices import Decodings, Models, SamplingChoices, Task, prompts_used, remember
from ambiguity_nlu.builders.door import Door, Source, TemplateName
from ambiguity_nlu.builders.language_data import has_word_rows
from ambiguity_nlu.builders.own.roles import Columns
from ambiguity_nlu.catalog.configs import DEFAULT_FOLDER
from ambiguity_nlu.checks import check_range
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.store import FeatureStore, Store
from ambiguity_nlu.metrics import alternatives
from ambiguity_nlu.metrics.alternatives import InformationValue
from ambiguity_nlu.metrics.distances.measure import MAX_PRODUCTIONS, Distance, Distances
from ambiguity_nlu.metrics.distances.tagging import HANTA
from ambiguity_nlu.metrics.given_rows import on_given_rows
from ambiguity_nlu.metrics.production_unit import with_task
from ambiguity_nlu.metrics.productions import first_contexts
from ambiguity_nlu.reports import page
from ambiguity_nlu.reports.findings import about_data, information_value_finding
from ambiguity_nlu.reports.information_value_page import information_value_sections
from ambiguity_nlu.template import Chat
from ambiguity_nlu.truncation import Truncation

Table = Literal["items", "summary", "convergence"]


@with_tables
def information_value(
    data: Source,
    model: Models,
    *,
    n: int = 100,
    distance: Distance | Sequence[Distance] = "all",
    out_of_context: bool = True,
    table: Table | Sequence[Table] = "items",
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
    """Each utterance's or word's distance from `n` alternatives that `model` samples in its context.

    The alternatives of a word are next words. The table `items` has your own rows and columns, once for each model,
    decoding and distance. In each table, `capped` is the share of the alternatives that hit the cap on length.
    """
    page.check_path(report)
    check_range("n", n, 1, MAX_PRODUCTIONS)
    choices = SamplingChoices(template, chat, stop, max_new_tokens, seed, Truncation.parse(truncate))
    measuring = DistanceChoices(Distances.choose(distance), language, tagger, embedder, embedder_tokens)
    if not model:
        raise BadInput("Information value needs a model to sample alternatives. Name one with --model.")
    store = FeatureStore.of(store)
    door = Door(sources, columns, folder, store.dataset, encoding=encoding)
    wholes = door.open_each(data, "psychometric")
    datasets = [first_contexts(with_task(items, task, language, stop), limit, split) for items in wholes]
    distances = [measuring.resolved(store, items) for items in datasets]
    producers = choices.producers(store, datasets, model, decoding, [n] * len(datasets))
    remember(store, wholes, producers)
    parts = [
        alternatives.measured(store, items, producer, measures, out_of_context)
        for items, measures, each in zip(datasets, distances, producers, strict=True)
        for producer in each
    ]
    result = InformationValue(stacked(parts, "items"), stacked(parts, "convergence"), said(parts))
    summary = cache(lambda: alternatives.summary(result.items, seed))
    if report:
        sections, finding = information_value_sections(result, summary()), information_value_finding(summary())
        about = about_data(datasets, [*prompts_used(datasets, producers), *result.notes])
        page.write(report, "Information value", sections, finding, about)

    def items() -> pl.DataFrame:
        own = (_on_rows(each, result.items.filter(dataset=each.name)) for each in datasets)
        return pl.concat(own, how="diagonal_relaxed")

    return pick(table, {"items": items, "summary": summary, "convergence": result.convergence.clone})


def _on_rows(data: Data, items: pl.DataFrame) -> pl.DataFrame:
    repeated = [alternatives.SET, "utterance", *["context_id"] * (has_word_rows(data) or "context_id" in data.roles)]
    return on_given_rows(data, items.drop(repeated))
