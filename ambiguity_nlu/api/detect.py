"""`ambi detect`."""

from pathlib import Path

import polars as pl

from ambiguity_nlu.builders.door import Door, Source
from ambiguity_nlu.builders.own.roles import Columns
from ambiguity_nlu.catalog.configs import DEFAULT_FOLDER
from ambiguity_nlu.checks import checked
from ambiguity_nlu.featurestore.store import FeatureStore, Store
from ambiguity_nlu.probes.detector import Detector, Models


@checked
def detect(
    detector: str | Path,
    data: Source,
    *,
    base_rate: float | None = None,
    model: Models = None,
    truncate: bool = False,
    store: Store = None,
    sources: str | Path | None = None,
    columns: Columns | None = None,
    encoding: str | None = None,
    folder: str | Path = DEFAULT_FOLDER,
) -> pl.DataFrame:
    """Apply the detector that is saved in the folder `detector`, and give back the rows of `data` with the scores.

    `Detector.predict` describes the scores and the keywords.
    """
    saved, store = Detector.load(detector), FeatureStore.of(store)
    door = Door(sources, columns, folder, store.dataset, encoding=encoding)
    inputs = data if isinstance(data, list | tuple) and not columns else door.as_given(data)
    return saved.predict(inputs, base_rate=base_rate, model=model, truncate=truncate, store=store)
