"""`ambi generate`."""

from pathlib import Path

import polars as pl

from ambiguity_nlu.api.sampling_choices import SamplingChoices, Task
from ambiguity_nlu.builders.door import Door, Source, TemplateName
from ambiguity_nlu.builders.own.roles import Columns
from ambiguity_nlu.catalog.configs import DEFAULT_FOLDER
from ambiguity_nlu.checks import check_range, checked
from ambiguity_nlu.featurestore.compute.workers import Shard
from ambiguity_nlu.featurestore.engine.decoding import Decoding
from ambiguity_nlu.featurestore.store import FeatureStore, ModelName, Store
from ambiguity_nlu.metrics.production_unit import with_task
from ambiguity_nlu.metrics.productions import contexts, first_contexts
from ambiguity_nlu.template import Chat
from ambiguity_nlu.truncation import Truncation


@checked
def generate(
    data: Source,
    model: ModelName,
    n: int = 10,
    decoding: str | Decoding = "unbiased",
    *,
    task: Task | None = None,
    language: str | None = None,
    template: TemplateName | None = None,
    chat: bool | Chat = False,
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

    `task` chooses the prompt and where a sample ends, and `language` is the code of the language to write in. `ended`
    is `length` for a sample that hit the cap. `shard` is (I, N), for the contexts of one part.
    """
    check_range("n", n, 1, 100_000)
    choices = SamplingChoices(template, chat, stop, max_new_tokens, seed, Truncation.parse(truncate))
    store = FeatureStore.of(store)
    whole = Door(sources, columns, folder, store.dataset, encoding=encoding).open(data)
    loaded = first_contexts(with_task(whole, task, language, stop), limit, split)
    producer = choices.producers(store, [loaded], model, decoding, [n])[0][0]
    store.snapshot(whole, producer.model.id)
    prompts, samples = producer.draw(store, loaded, out_of_context, shard)
    rows = loaded.rows.select("id", contexts(loaded), prompt=pl.Series(prompts))
    if out_of_context:
        rows = rows.with_columns(id=pl.lit(None, pl.String), context=pl.lit(""))
    rows = rows.unique("prompt", keep="first", maintain_order=True)
    return rows.join(samples, on="prompt", maintain_order="left_right").drop("prompt", "truncated")
