"""`ambi generate --import`."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from ambiguity_nlu.builders.door import Door, Source, several
from ambiguity_nlu.builders.own.roles import Columns
from ambiguity_nlu.catalog.configs import DEFAULT_FOLDER
from ambiguity_nlu.checks import checked
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.compute.counts import Counts
from ambiguity_nlu.featurestore.compute.imported import PREFIX, Imported, add_imported, imported_sampling
from ambiguity_nlu.featurestore.compute.sampling import MOST_SAMPLES
from ambiguity_nlu.featurestore.engine.decoding import Decoding
from ambiguity_nlu.featurestore.store import FeatureStore, Store
from ambiguity_nlu.metrics.productions import contexts
from ambiguity_nlu.metrics.sample_files import read_sample_file
from ambiguity_nlu.progress import note


@checked
def import_samples(
    data: Source,
    model: str,
    samples: Source | Sequence[str | Path],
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

    `samples` is a table, the output of an OpenAI-style batch or of vLLM, a text file with a line for each context, or
    a list of such files. They are returned as `generate` would return them. `decoding` and `seed` only tell one set of
    a model's samples from another.
    """
    store, maker = FeatureStore.of(store), Imported(model.removeprefix(PREFIX))
    if not maker.name.strip():
        raise BadInput("Imported samples need the name of what made them. Give it as --model.")
    if not several(samples):
        raise BadInput("There are no samples to import. Give a file or a table of them.")
    sampling = imported_sampling(MOST_SAMPLES, Decoding.parse(decoding), seed)
    loaded = Door(sources, columns, folder, store.dataset, encoding=encoding).open(data)
    rows = pl.concat(read_sample_file(each, loaded, encoding) for each in several(samples))
    added = add_imported(store, maker, rows, sampling)
    store.snapshot(loaded, maker.id)
    store.counted(Counts(0, rows.height - added, "samples"))
    empty, covered = (rows["text"] == "").sum(), rows["prompt"].n_unique()
    note(f"Imported {added:,} new samples of {rows.height:,} ({empty:,} empty), for {covered:,} contexts.")
    ids = loaded.rows.select("id", contexts(loaded)).unique("context", keep="first")
    rows = rows.rename({"prompt": "context"}).join(ids, on="context", how="left", maintain_order="left")
    return rows.select("id", "context", pl.int_range(pl.len()).over("context").alias("sample"), "text", "ended")
