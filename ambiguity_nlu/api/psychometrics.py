"""`ambi psychometrics`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from ambiguity_nlu.api.distance_choices import DistanceChoices
from ambiguity_nlu.api.result_tables import Frames, pick, said, stacked, with_tables
from ambiguity_nlu.api.sampling_choices import Decodings, Models, SamplingChoices, model_label
from ambiguity_nlu.builders.door import Door, Source, TemplateName, several
from ambiguity_nlu.builders.own.roles import Columns
from ambiguity_nlu.catalog.configs import DEFAULT_FOLDER
from ambiguity_nlu.checks import check_range
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.store import FeatureStore, Store
from ambiguity_nlu.metrics import alternatives, predictive_power
from ambiguity_nlu.metrics import predictors as gather
from ambiguity_nlu.metrics.distances.measure import MAX_PRODUCTIONS, Distance, Distances
from ambiguity_nlu.metrics.distances.tagging import HANTA
from ambiguity_nlu.metrics.predictive_power import Psychometrics
from ambiguity_nlu.metrics.productions import first_contexts
from ambiguity_nlu.metrics.utterance_surprisal import score
from ambiguity_nlu.reports import page
from ambiguity_nlu.reports.psychometrics_page import psychometrics_sections
from ambiguity_nlu.truncation import Truncation

Table = Literal["best", "deltas", "correlations"]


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
    predictor: str | Sequence[str] = (),
    replicate: bool = False,
    table: Table | Sequence[Table] = "best",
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
    """How well `model`'s information value and surprisal, and your own `predictors`, account for human judgements.

    `predictors` is a table with an `id` for each item, and `predictor` keeps only those named. `replicate` takes the
    authors' conventions. See docs/information-value.md.
    """
    page.check_path(report)
    check_range("n", n, 1, MAX_PRODUCTIONS)
    choices = SamplingChoices(template, chat, stop, max_new_tokens, seed, Truncation.parse(truncate))
    measuring = DistanceChoices(Distances.choose(distance), language, tagger, embedder, embedder_tokens)
    if not model and predictors is None and not predictor:
        raise BadInput("There is nothing to predict with. Give --model, --predictors FILE or --predictor COLUMN.")
    store = FeatureStore.of(store)
    door = Door(sources, columns, folder, store.dataset, encoding=encoding)
    datasets = [first_contexts(items, limit, split) for items in door.open_each(data, "psychometric")]
    if predictors is not None and len(datasets) > 1:
        raise BadInput("Your own predictors belong to the items of one dataset. Name just that one.")
    for items in datasets:
        predictive_power.check_judgements(items)
    wanted, sampled = several(predictor), model if only != "surprisal" else ()
    own = gather.from_table(predictors, datasets[0], wanted) if predictors is not None else []
    distances = [measuring.resolved(store, items) if sampled else None for items in datasets]
    producers = choices.producers(store, datasets, sampled, decoding, [n] * len(datasets))
    scorers = {model_label(each): store.language_model(each) for each in several(model) if only != "information-value"}

    parts = []
    for items, measures, each in zip(datasets, distances, producers, strict=True):
        found = list(own)
        for name, scorer in scorers.items():
            scored = score(store, items, scorer, "separate" if replicate else None, choices.truncation, out_of_context)
            found += gather.from_surprisal(scored.utterances(), name)
        for producer in each:
            assert measures is not None
            value = alternatives.measured(store, items, producer, measures, out_of_context)
            said([value])
            found += gather.from_information_value(value.items, out_of_context)
        found = gather.select(found, items, wanted) if wanted else found
        parts.append(predictive_power.psychometrics(items, found, replicate, seed))
    frames = {name: stacked(parts, name) for name in ("correlations", "best", "deltas")}
    result = Psychometrics(**frames, notes=said(parts))
    if report:
        page.write(report, "Psychometric predictive power", psychometrics_sections(result))
    return pick(table, {name: frame.clone for name, frame in frames.items()})
