"""A store's model samples, as configs beside the human productions."""

from collections.abc import Sequence
from pathlib import Path

from ambiguity_nlu.api.generate import stored_productions
from ambiguity_nlu.builders.config_building import as_samples_of, write_configs
from ambiguity_nlu.builders.door import load_data
from ambiguity_nlu.builders.manifest import Built
from ambiguity_nlu.builders.own.roles import Columns
from ambiguity_nlu.catalog.configs import DEFAULT_FOLDER
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.store import FeatureStore


def build_samples(
    data: Sequence[str | Path],
    folder: str | Path = DEFAULT_FOLDER,
    *,
    store: FeatureStore | str | Path | None = None,
    model: str | None = None,
    sources: str | Path | None = None,
    columns: Columns | None = None,
) -> dict[str, Built]:
    """Write a config for each set of samples that the store holds for the contexts of `data`. Runs no model."""
    if not data:
        raise BadInput("Name the data whose samples to build, as in `ambi build asset --samples`.")
    store = FeatureStore.of(store)
    humans = [load_data(one, store=store, sources=sources, columns=columns, folder=folder) for one in data]
    sets = [as_samples_of(human, samples) for human in humans for samples in stored_productions(human, store, model)]
    return write_configs(sets, folder)
