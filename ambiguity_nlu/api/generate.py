"""Samples and surprisal, from DATA by name to a polars frame."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import polars as pl

from ambiguity_nlu.builders.door import load_data
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.compute import imported
from ambiguity_nlu.featurestore.compute.sampling import Decoding
from ambiguity_nlu.featurestore.models.runtime import Counts
from ambiguity_nlu.featurestore.store import FeatureStore
from ambiguity_nlu.metrics import productions, sample_sets
from ambiguity_nlu.metrics.utterance_surprisal import POWERS, aggregates, score
from ambiguity_nlu.progress import note
from ambiguity_nlu.reports import page
from ambiguity_nlu.reports.surprisal_page import surprisal_sections

if TYPE_CHECKING:
    from ambiguity_nlu.builders.own.roles import Columns

Store = FeatureStore | str | Path | None


def generate(
    data: Any,
    model: str | Path,
    n: int = 10,
    decoding: str | Decoding = "unbiased",
    *,
    limit: int | None = None,
    split: str | None = None,
    store: Store = None,
    sources: str | Path | None = None,
    columns: Columns | None = None,
    **sampling: Any,
) -> pl.DataFrame:
    """`n` samples for each distinct context of `data`: `id`, `context`, `sample`, `text`, `ended` and `tokens`.

    `sampling` takes `template`, `chat`, `stop`, `max_new_tokens`, `seed`, `truncate`, `out_of_context`, and `shard`
    as (I, N) for the contexts of one part. See docs/generation.md.
    """
    store = FeatureStore.of(store)
    loaded = productions.first_contexts(load_data(data, store=store, sources=sources, columns=columns), limit, split)
    prompts, samples = productions.sample(store, loaded, model, n, decoding, **sampling)
    rows = loaded.rows.select("id", productions.contexts(loaded), prompt=pl.Series(prompts))
    if sampling.get("out_of_context"):
        rows = rows.with_columns(id=pl.lit(None, pl.String), context=pl.lit(""))
    rows = rows.unique("prompt", keep="first", maintain_order=True)
    return rows.join(samples, on="prompt", maintain_order="left_right").drop("prompt", "truncated")


def import_samples(
    data: Any,
    model: str,
    samples: str | Path | pl.DataFrame,
    decoding: str | Decoding = "unbiased",
    *,
    seed: int = 0,
    store: Store = None,
    sources: str | Path | None = None,
    columns: Columns | None = None,
) -> pl.DataFrame:
    """Store `samples` that were drawn elsewhere for `data`'s contexts, so that `model` names them from now on.

    Returns them as `generate` would. `decoding` and `seed` only tell one set of a model's samples from another.
    """
    store, decoding = FeatureStore.of(store), Decoding.parse(decoding)
    loaded = load_data(data, store=store, sources=sources, columns=columns)
    rows = sample_sets.read_samples(samples, loaded)
    added = imported.add(store, model, rows, decoding, seed)
    store.counts += Counts(0, rows.height - added)
    empty, contexts = (rows["text"] == "").sum(), rows["prompt"].n_unique()
    note(f"Imported {added:,} new samples of {rows.height:,} ({empty:,} empty), for {contexts:,} contexts.")
    ids = loaded.rows.select("id", productions.contexts(loaded)).unique("context", keep="first")
    rows = rows.rename({"prompt": "context"}).join(ids, on="context", how="left", maintain_order="left")
    return rows.select("id", "context", pl.int_range(pl.len()).over("context").alias("sample"), "text", "ended")


def stored_productions(data: Data, store: Store, model: str | None = None) -> list[Data]:
    """A productions dataset for each set of samples that the store holds for `data`'s contexts. Runs no model."""
    if sets := sample_sets.stored_sets(FeatureStore.of(store), data, model):
        return sets
    raise BadInput(
        f"The store has no samples{f' from {model}' * bool(model)} for {data.name}. "
        f"Draw them with `ambi generate {data.name} --model {model or 'MODEL'}`."
    )


def surprisal(
    data: Any,
    model: str | Path,
    level: Literal["utterance", "word", "token"] = "utterance",
    *,
    join: str | None = None,
    powers: Sequence[float] = POWERS,
    unit: str = "nats",
    out_of_context: bool = True,
    truncate: bool = False,
    limit: int | None = None,
    split: str | None = None,
    report: str | Path | None = None,
    command: str | None = None,
    store: Store = None,
    sources: str | Path | None = None,
    columns: Columns | None = None,
) -> pl.DataFrame:
    """The surprisal of each utterance of `data` after its context, and after none. See docs/generation.md.

    `data` may also be a list of texts. `command` is shown in the `report` as what made it.
    """
    if level not in ("utterance", "word", "token"):
        raise BadInput(f"Unknown level {level!r}. Choose from: utterance, word, token.")
    aggregates(pl.col("tokens"), powers)  # Refuses a bad power before the model runs.
    if report:
        page.check_path(report)
    store = FeatureStore.of(store)
    loaded = load_data(data, store=store, sources=sources, columns=columns, kind="psychometric")
    loaded = productions.first_contexts(loaded, limit, split)
    scored = score(store, loaded, model, join=join, truncate=truncate, unit=unit, out_of_context=out_of_context)
    if report:
        sections = surprisal_sections(loaded, scored, unit)
        for path in page.write(report, f"Surprisal of {loaded.name} under {model}", sections, command):
            note(f"Wrote {path}")
    if level != "utterance":
        return scored.words() if level == "word" else scored.tokens()
    # The tokens' own values are the token level's, so here they are counted.
    counted = scored.utterances(powers).with_columns(pl.col("^tokens.*$").list.len())
    return counted.insert_column(1, loaded.rows["utterance"])
