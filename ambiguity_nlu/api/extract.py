"""`ambi extract`."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from ambiguity_nlu.builders.door import Door, Source, TemplateName, several
from ambiguity_nlu.builders.own.roles import Columns
from ambiguity_nlu.builders.scheme import Labels, Scheme
from ambiguity_nlu.catalog.configs import DEFAULT_FOLDER
from ambiguity_nlu.checks import checked
from ambiguity_nlu.data import Scale
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.compute.workers import Shard
from ambiguity_nlu.featurestore.models.model import Layers
from ambiguity_nlu.featurestore.storage.keys import Pooling
from ambiguity_nlu.featurestore.storage.mapped_rows import streamed
from ambiguity_nlu.featurestore.store import FeatureStore, ModelName, Store
from ambiguity_nlu.template import Chat


@checked
def extract(
    data: Source,
    model: ModelName,
    *,
    layers: Layers = None,
    pooling: Pooling | None = None,
    templates: TemplateName | Sequence[TemplateName] = (),
    chat: bool | Chat = False,
    truncate: bool | str = False,
    label_scores: bool = True,
    shard: Shard | None = None,
    scale: Scale | None = None,
    labels: Labels | None = None,
    question: str | None = None,
    store: Store = None,
    sources: str | Path | None = None,
    columns: Columns | None = None,
    encoding: str | None = None,
    folder: str | Path = DEFAULT_FOLDER,
) -> pl.DataFrame:
    """Store a model's hidden states for one dataset or a list of them, computing only what the store lacks.

    The result has a row for each dataset, with its name in SQL as `config`, and the prompts `computed` and `reused`.
    With `label_scores`, the same pass scores the task's labels on validation and test rows, so that `probe` then runs
    no model. A sequence classifier reads each row's own text or pair, unless `templates` are given.

    Here a list of strings names datasets. For a list of prompts, call `FeatureStore.extract`.
    """
    if not (given := several(data)):
        raise BadInput("Name at least one dataset, such as snli.")
    store = FeatureStore.of(store)
    door = Door(sources, columns, folder, store.dataset, encoding, scheme=Scheme(scale, labels, question))
    datasets = [streamed(door.prompted(source, None, templates, chat), store) for source in given]
    known = store.model(model, head=label_scores and any(each.task_labels for each in datasets))
    pooling = pooling or known.default_pooling
    about = {"model": known.name, "model_id": known.id, "dtype": known.dtype, "pooling": pooling}
    rows = []
    for dataset in datasets:
        name, counts = store.fill_data(dataset, known, layers, pooling, truncate, shard, label_scores)
        done = {"layers": len(known.layers(layers, pooling)), "computed": counts.computed, "reused": counts.reused}
        rows.append({"config": name} | about | done)
    return pl.DataFrame(rows)
