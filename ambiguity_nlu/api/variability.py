"""`ambi variability`."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Literal

import polars as pl

from ambiguity_nlu.api.distance_choices import DistanceChoices
from ambiguity_nlu.api.result_tables import Frames, Makers, pick, said, stacked, with_tables
from ambiguity_nlu.api.sampling_choices import Decodings, Models, SamplingChoices, Task, prompts_used, remember
from ambiguity_nlu.builders.door import Door, Source, TemplateName, several
from ambiguity_nlu.builders.own.roles import Columns
from ambiguity_nlu.catalog.configs import DEFAULT_FOLDER
from ambiguity_nlu.checks import check_range
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.store import FeatureStore, Store
from ambiguity_nlu.metrics import production_variability, variability_tables
from ambiguity_nlu.metrics.distances.measure import HEADLINE, MAX_PRODUCTIONS, Distance, Distances
from ambiguity_nlu.metrics.distances.tagging import HANTA
from ambiguity_nlu.metrics.production_unit import with_task
from ambiguity_nlu.metrics.production_variability import Variability
from ambiguity_nlu.metrics.productions import as_productions, capped_shares, first_contexts
from ambiguity_nlu.reports import page
from ambiguity_nlu.reports.findings import about_data, comparison_finding, variability_finding
from ambiguity_nlu.reports.variability_page import variability_sections
from ambiguity_nlu.template import Chat
from ambiguity_nlu.truncation import Truncation

Table = Literal["summary", "contexts", "comparison", "worst", "pairs"]


@with_tables
def variability(
    data: Source,
    model: Models = (),
    *,
    n: int | None = None,
    distance: Distance | Sequence[Distance] = HEADLINE,
    table: Table | Sequence[Table] = "summary",
    worst: int = 3,
    context: str | None = None,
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
    """Human variability in each of `data`, and every `model` under every `decoding` against it.

    `n` samples are drawn for a context, by default as many as there usually are human productions. The table `worst`
    has that many contexts at each end. `context` is the id whose histograms a `report` shows.
    `task` chooses the prompt and where a sample ends. In each table, `capped` is the share of samples that hit the cap.
    """
    page.check_path(report)
    check_range("n", n, 1, MAX_PRODUCTIONS)
    choices = SamplingChoices(template, chat, stop, max_new_tokens, seed, Truncation.parse(truncate))
    measuring = DistanceChoices(Distances.choose(distance), language, tagger, embedder, embedder_tokens)
    if "worst" in several(table) and not model:
        raise BadInput("The worst contexts are those of a model. Name one with --model.")
    store = FeatureStore.of(store)
    door = Door(sources, columns, folder, store.dataset, encoding=encoding)
    wholes = door.open_each(data, "productions")
    datasets = [first_contexts(with_task(humans, task, language), limit, split) for humans in wholes]
    if context is not None and not any(context in humans.rows["id"] for humans in datasets):
        raise BadInput(f"No context has the id {context!r}. `--table contexts` lists them.")
    distances = [measuring.resolved(store, humans) for humans in datasets]
    usual = [humans.rows.select(pl.col("productions").list.len().mode().max()).item() for humans in datasets]
    producers = choices.producers(store, datasets, model, decoding, [n or max(2, size) for size in usual])
    if "comparison" in several(table) and len(producers[0]) < 2:
        raise BadInput("A comparison needs at least two models or decodings. Repeat --model or --decoding.")

    remember(store, wholes, producers)
    parts = []
    for humans, measures, each in zip(datasets, distances, producers, strict=True):
        drawn = [producer.draw(store, humans) for producer in each]
        samples = [as_productions(humans, *own, producer.name) for own, producer in zip(drawn, each, strict=True)]
        capped = [capped_shares(*own) for own in drawn]
        parts.append(production_variability.variability(store, humans, samples, measures, seed, capped))
    result = Variability(stacked(parts, "contexts"), stacked(parts, "texts"), said(parts))
    tables: Makers = {
        "summary": cache(lambda: variability_tables.summary(result, seed)),
        "contexts": lambda: result.contexts.drop("distances"),
        "comparison": cache(lambda: variability_tables.comparison(result, seed)),
        "worst": lambda: variability_tables.worst(result, worst),
        "pairs": lambda: variability_tables.pairs(result),
    }
    if report:
        sections = variability_sections(result, context, *pick(["summary", "comparison", "worst"], tables))
        finding = variability_finding(tables["summary"]()) + comparison_finding(tables["comparison"]())
        about = about_data(datasets, [*prompts_used(datasets, producers), *result.notes])
        page.write(report, "Production variability", sections, finding, about)
    return pick(table, tables)
