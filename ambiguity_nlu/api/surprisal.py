"""`ambi surprisal`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import polars as pl

from ambiguity_nlu.api.sampling_choices import model_label
from ambiguity_nlu.builders.door import Door, Source
from ambiguity_nlu.builders.own.roles import Columns
from ambiguity_nlu.catalog.configs import DEFAULT_FOLDER
from ambiguity_nlu.checks import checked
from ambiguity_nlu.featurestore.compute.scoring import Join
from ambiguity_nlu.featurestore.store import FeatureStore, ModelName, Store
from ambiguity_nlu.metrics.productions import first_contexts
from ambiguity_nlu.metrics.utterance_surprisal import POWERS, aggregates, score
from ambiguity_nlu.reports import page
from ambiguity_nlu.reports.surprisal_page import surprisal_sections
from ambiguity_nlu.truncation import Truncation


@checked
def surprisal(
    data: Source,
    model: ModelName,
    level: Literal["utterance", "word", "token"] = "utterance",
    *,
    join: Join | None = None,
    powers: Sequence[float] = POWERS,
    unit: Literal["nats", "bits"] = "nats",
    out_of_context: bool = True,
    truncate: bool = False,
    limit: int | None = None,
    split: str | None = None,
    report: str | Path | None = None,
    store: Store = None,
    sources: str | Path | None = None,
    columns: Columns | None = None,
    encoding: str | None = None,
    folder: str | Path = DEFAULT_FOLDER,
) -> pl.DataFrame:
    """The surprisal of each utterance of `data` after its context, and after none. See docs/generation.md."""
    aggregates(pl.col("tokens"), powers)  # Refuses a bad power before the model runs.
    page.check_path(report)
    store = FeatureStore.of(store)
    loaded = first_contexts(
        Door(sources, columns, folder, store.dataset, encoding=encoding).open(data, "psychometric"), limit, split
    )
    scored = score(store, loaded, store.language_model(model), join, Truncation.parse(truncate), out_of_context, unit)
    if report:
        title = f"Surprisal of {loaded.name} under {model_label(model)}"
        page.write(report, title, surprisal_sections(loaded, scored, unit))
    if level != "utterance":
        return scored.words() if level == "word" else scored.tokens()
    # The tokens' own values are the token level's, so here they are counted.
    counted = scored.utterances(powers).with_columns(pl.col("^tokens.*$").list.len())
    return counted.insert_column(1, loaded.rows["utterance"])
