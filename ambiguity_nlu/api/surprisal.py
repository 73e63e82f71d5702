"""`ambi surprisal`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import polars as pl

from ambiguity_nlu.api.result_tables import said
from ambiguity_nlu.api.sampling_choices import model_label, target_language
from ambiguity_nlu.builders.door import Door, Source
from ambiguity_nlu.builders.language_data import has_word_rows
from ambiguity_nlu.builders.own.roles import Columns
from ambiguity_nlu.catalog.configs import DEFAULT_FOLDER
from ambiguity_nlu.checks import checked
from ambiguity_nlu.featurestore.compute.scoring import Join
from ambiguity_nlu.featurestore.store import FeatureStore, ModelName, Store
from ambiguity_nlu.metrics.given_rows import on_given_rows
from ambiguity_nlu.metrics.productions import first_contexts
from ambiguity_nlu.metrics.utterance_surprisal import POWERS, Scoring, aggregates, score
from ambiguity_nlu.metrics.word_surprisal import as_texts, word_values
from ambiguity_nlu.reports import page
from ambiguity_nlu.reports.findings import about_data, surprisal_finding
from ambiguity_nlu.reports.passage_page import passage_sections
from ambiguity_nlu.reports.surprisal_page import surprisal_sections
from ambiguity_nlu.truncation import Truncation


@checked
def surprisal(
    data: Source,
    model: ModelName,
    level: Literal["utterance", "word", "token"] | None = None,
    *,
    join: Join | None = None,
    powers: Sequence[float] = POWERS,
    unit: Literal["nats", "bits"] = "nats",
    out_of_context: bool = True,
    boundary_correction: bool = True,
    window: int | None = None,
    least_context: int | None = None,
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
    """The surprisal of each utterance, word or token of `data`, on your own rows and beside your columns.

    `level` is by default `word` for data with a word a row, and else `utterance`. Words and tokens also get the
    `entropy` of the next token before them. `boundary_correction` moves the probability of a space to the word that it
    ends. A text that is longer than `window` tokens is scored through a sliding window, in which each token follows at
    least `least_context` others. They default to the model's window, up to 4,096, and to half of it.
    """
    aggregates(pl.col("tokens"), powers)  # Refuses a bad power before the model runs.
    page.check_path(report)
    store = FeatureStore.of(store)
    whole = Door(sources, columns, folder, store.dataset, encoding=encoding).open(data, "psychometric")
    loaded, by_word = first_contexts(whole, limit, split), has_word_rows(whole)
    level, texts = level or ("word" if by_word else "utterance"), as_texts(loaded, boundary_correction)
    scorer, cut = store.language_model(model, target_language(loaded)), Truncation.parse(truncate)
    scoring = Scoring(join, cut, out_of_context and not by_word, unit, boundary_correction, window, least_context)
    store.snapshot(whole, scorer.id)
    scored = score(store, texts, scorer, scoring, entropy=level != "utterance" or bool(report))
    notes = said([scored])
    if level == "word" and by_word:
        rows = on_given_rows(loaded, word_values(loaded, scored))
    elif level == "utterance":
        rows = on_given_rows(texts, scored.utterances(powers))
    else:
        rows = on_given_rows(texts, scored.words() if level == "word" else scored.tokens(), with_text=False)
    if report:
        if by_word:
            words = loaded.rows.select("passage", "position", "word").hstack(word_values(loaded, scored).drop("id"))
            sections, finding = passage_sections(words, unit), surprisal_finding(words, "word", unit)
        elif level == "word" and (loaded.rows["context"] == "").all():
            words = scored.words().select(pl.col("id").alias("passage"), "position", "word", "surprisal", "entropy")
            sections, finding = passage_sections(words, unit), surprisal_finding(rows, level, unit)
        else:
            sections, finding = surprisal_sections(loaded, scored, unit), surprisal_finding(rows, level, unit)
        title = f"Surprisal of {loaded.name} under {model_label(model)}"
        page.write(report, title, sections, finding, about_data([loaded], notes))
    return rows
