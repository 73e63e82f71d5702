"""`ambi reproduce`."""

from functools import partial
from pathlib import Path

from ambiguity_nlu.api.probe import probe as run_probe
from ambiguity_nlu.builders.door import Door
from ambiguity_nlu.catalog.configs import DEFAULT_FOLDER
from ambiguity_nlu.checks import checked
from ambiguity_nlu.featurestore.models.model import Layers
from ambiguity_nlu.featurestore.storage.keys import Pooling
from ambiguity_nlu.featurestore.store import FeatureStore, ModelName, Store
from ambiguity_nlu.probes import paper, reproduction
from ambiguity_nlu.probes.reproduction import Reproduction
from ambiguity_nlu.probes.settings import Form
from ambiguity_nlu.reports import page, probe_pages
from ambiguity_nlu.template import Chat


@checked
def reproduce(
    model: ModelName,
    *,
    rebuilt: bool = False,
    layers: Layers = None,
    combine: int = 1,
    pooling: Pooling | None = None,
    probe: Form | None = None,
    seeds: int = 5,
    seed: int = 0,
    epochs: int | None = None,
    learning_rate: float | None = None,
    average_templates: bool = False,
    chat: bool | Chat = False,
    truncate: bool = False,
    entropy: bool = True,
    report: str | Path | None = None,
    store: Store = None,
    sources: str | Path | None = None,
    folder: str | Path = DEFAULT_FOLDER,
) -> Reproduction:
    """Run Tables 4 to 7 of Park and Kim (2025). The keywords from `layers` on are those of `probe`."""
    page.check_path(report)
    store = FeatureStore.of(store)
    door = Door(sources, None, folder, store.dataset)
    datasets = [door.prompted(name, None, (), chat) for name in (paper.REBUILT if rebuilt else paper.RELEASED)]
    run = partial(run_probe, model=store.model(model), layers=layers, combine=combine, pooling=pooling, store=store)
    run = partial(run, probe=probe, seeds=seeds, seed=seed, epochs=epochs, learning_rate=learning_rate)
    run = partial(run, average_templates=average_templates, truncate=truncate, entropy=entropy, balance=False)
    if not rebuilt:
        # As in the paper: accuracy makes the choices, and pairs that two of its sets share stay in both.
        run = partial(run, select="accuracy", keep_overlap=True)
    found = reproduction.reproduce(datasets, lambda train, test, free: run(train, test_on=test, label_free=free))
    if report:
        probe_pages.write_reproduction(report, found)
    return found
