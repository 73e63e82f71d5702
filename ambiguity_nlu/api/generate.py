"""`ambi generate`."""

from pathlib import Path

import polars as pl

from ambiguity_nlu.api.sampling_choices import SamplingChoices
from ambiguity_nlu.builders.door import Door, Source, TemplateName
from ambiguity_nlu.builders.own.roles import Columns
from ambiguity_nlu.catalog.configs import DEFAULT_FOLDER
from ambiguity_nlu.checks import check_range, checked
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.compute.counts import Counts
from ambiguity_nlu.featurestore.compute.imported import PREFIX, Imported, add_imported, imported_sampling
from ambiguity_nlu.featurestore.compute.sampling import MOST_SAMPLES
from ambiguity_nlu.featurestore.compute.workers import Shard
from ambiguity_nlu.featurestore.engine.decoding import Decoding
from ambiguity_nlu.featurestore.store import FeatureStore, ModelName, Store
from ambiguity_nlu.metrics.productions import contexts, first_contexts
from ambiguity_nlu.metrics.sample_sets import read_sample_file
from ambiguity_nlu.progress import note
from ambiguity_nlu.truncation import Truncation


@checked
def generate(
    data: Source,
    model: ModelName,
    n: int = 10,
    decoding: str | Decoding = "unbiased",
    *,
    template: TemplateName | None = None,
    chat: bool = False,
    stop: str | None = None,
    max_new_tokens: int | None = None,
    seed: int = 0,
    truncate: bool = False,
    limit: int | None = None,
    split: str | None = None,
    out_of_context: bool = False,
    shard: Shard | None = None,
    store: Store = None,
    sources: str | Path | None = None,
    columns: Columns | None = None,
    encoding: str | None = None,
    folder: str | Path = DEFAULT_FOLDER,
) -> pl.DataFrame:
    """`n` samples for each distinct context of `data`: `id`, `context`, `sample`, `text`, `ended` and `tokens`.

    `shard` is (I, N), for the contexts of one part. See docs/generation.md.
    """
    check_range("n", n, 1, 100_000)
    choices = SamplingChoices(template, chat, stop, max_new_tokens, seed, Truncation.parse(truncate))
    store = FeatureStore.of(store)
    loaded = first_contexts(Door(sources, columns, folder, store.dataset, encoding=encoding).open(data), limit, split)
    producer = choices.producers(store, [loaded], model, decoding, [n])[0][0]
    prompts, samples = producer.draw(store, loaded, out_of_context, shard)
    rows = loaded.rows.select("id", contexts(loaded), prompt=pl.Series(prompts))
    if out_of_context:
        rows = rows.with_columns(id=pl.lit(None, pl.String), context=pl.lit(""))
    rows = rows.unique("prompt", keep="first", maintain_order=True)
    return rows.join(samples, on="prompt", maintain_order="left_right").drop("prompt", "truncated")


@checked
def import_samples(
    data: Source,
    model: str,
    samples: Source,
    decoding: str | Decoding = "unbiased",
    *,
    seed: int = 0,
    store: Store = None,
    sources: str | Path | None = None,
    columns: Columns | None = None,
    encoding: str | None = None,
    folder: str | Path = DEFAULT_FOLDER,
) -> pl.DataFrame:
    """Store `samples` that were drawn elsewhere for `data`'s contexts, so that `model` names them from now on.

    Returns them as `generate` would. `decoding` and `seed` only tell one set of a model's samples from another.
    """
    store, maker = FeatureStore.of(store), Imported(model.removeprefix(PREFIX))
    if not maker.name.strip():
        raise BadInput("Imported samples need the name of what made them. Give it as --model.")
    sampling = imported_sampling(MOST_SAMPLES, Decoding.parse(decoding), seed)
    loaded = Door(sources, columns, folder, store.dataset, encoding=encoding).open(data)
    rows = read_sample_file(samples, loaded)
    added = add_imported(store, maker, rows, sampling)
    store.counted(Counts(0, rows.height - added))
    empty, covered = (rows["text"] == "").sum(), rows["prompt"].n_unique()
    note(f"Imported {added:,} new samples of {rows.height:,} ({empty:,} empty), for {covered:,} contexts.")
    ids = loaded.rows.select("id", contexts(loaded)).unique("context", keep="first")
    rows = rows.rename({"prompt": "context"}).join(ids, on="context", how="left", maintain_order="left")
    return rows.select("id", "context", pl.int_range(pl.len()).over("context").alias("sample"), "text", "ended")
