"""`ambi information-value`."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Literal

from ambiguity_nlu.api.distance_choices import DistanceChoices
from ambiguity_nlu.api.result_tables import Frames, pick, said, stacked, with_tables
from ambiguity_nlu.api.sampling_choices import Decodings, Models, SamplingChoices
from ambiguity_nlu.builders.door import Door, Source, TemplateName
from ambiguity_nlu.builders.own.roles import Columns
from ambiguity_nlu.catalog.configs import DEFAULT_FOLDER
from ambiguity_nlu.checks import check_range
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.store import FeatureStore, Store
from ambiguity_nlu.metrics import alternatives
from ambiguity_nlu.metrics.alternatives import InformationValue
from ambiguity_nlu.metrics.distances.measure import MAX_PRODUCTIONS, Distance, Distances
from ambiguity_nlu.metrics.distances.tagging import HANTA
from ambiguity_nlu.metrics.productions import first_contexts
from ambiguity_nlu.reports import page
from ambiguity_nlu.reports.information_value_page import information_value_sections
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
    template: TemplateName | None = None,
    chat: bool = False,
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
    """Each utterance's distance from `n` alternatives that `model` samples: see docs/information-value.md."""
    page.check_path(report)
    check_range("n", n, 1, MAX_PRODUCTIONS)
    choices = SamplingChoices(template, chat, stop, max_new_tokens, seed, Truncation.parse(truncate))
    measuring = DistanceChoices(Distances.choose(distance), language, tagger, embedder, embedder_tokens)
    if not model:
        raise BadInput("Information value needs a model to sample alternatives. Name one with --model.")
    store = FeatureStore.of(store)
    door = Door(sources, columns, folder, store.dataset, encoding=encoding)
    datasets = [first_contexts(items, limit, split) for items in door.open_each(data, "psychometric")]
    distances = [measuring.resolved(store, items) for items in datasets]
    producers = choices.producers(store, datasets, model, decoding, [n] * len(datasets))
    parts = [
        alternatives.measured(store, items, producer, measures, out_of_context)
        for items, measures, each in zip(datasets, distances, producers, strict=True)
        for producer in each
    ]
    result = InformationValue(stacked(parts, "items"), stacked(parts, "convergence"), said(parts))
    summary = cache(lambda: alternatives.summary(result.items, seed))
    if report:
        page.write(report, "Information value", information_value_sections(result, summary()))
    return pick(table, {"items": result.items.clone, "summary": summary, "convergence": result.convergence.clone})
