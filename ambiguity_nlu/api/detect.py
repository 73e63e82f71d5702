"""`ambi detect`."""

from pathlib import Path

import polars as pl

from ambiguity_nlu.builders.door import Door, Source
from ambiguity_nlu.builders.own.roles import Columns
from ambiguity_nlu.catalog.configs import DEFAULT_FOLDER
from ambiguity_nlu.checks import checked
from ambiguity_nlu.featurestore.store import FeatureStore, Store
from ambiguity_nlu.probes.detector import Detector


@checked
def detect(
    detector: str | Path,
    data: Source,
    *,
    base_rate: float | None = None,
    model: str | Path | None = None,
    store: Store = None,
    sources: str | Path | None = None,
    columns: Columns | None = None,
    encoding: str | None = None,
    folder: str | Path = DEFAULT_FOLDER,
) -> pl.DataFrame:
    """Apply the detector that is saved in the folder `detector` to every row of `data`."""
    saved, store = Detector.load(detector), FeatureStore.of(store)
    rows = Door(sources, columns, folder, store.dataset, encoding=encoding).prompted(
        data, "prompts", saved.templates[:1]
    )
    return saved.predict(rows, base_rate=base_rate, model=model, store=store)
