"""`ambi probe`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from ambiguity_nlu.builders.door import Door, Source, TemplateName, several
from ambiguity_nlu.builders.own.own_table import is_own
from ambiguity_nlu.builders.own.roles import Columns
from ambiguity_nlu.catalog.configs import DEFAULT_FOLDER
from ambiguity_nlu.checks import checked
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.models.model import Layers
from ambiguity_nlu.featurestore.storage.keys import Pooling
from ambiguity_nlu.featurestore.store import FeatureStore, ModelName, Store
from ambiguity_nlu.probes.features import Features
from ambiguity_nlu.probes.settings import Criterion, Form, Settings
from ambiguity_nlu.probes.study import make_study
from ambiguity_nlu.probes.sweep import ProbeResult, sweep
from ambiguity_nlu.progress import note
from ambiguity_nlu.reports import page, probe_pages, probe_tables
from ambiguity_nlu.truncation import Truncation


@checked
def probe(
    data: Source,
    model: ModelName,
    *,
    test_on: Source = (),
    tune_on: Source = (),
    label_free: bool = False,
    lambdas: Sequence[float] = (),
    select: Criterion = "auroc",
    templates: TemplateName | Sequence[TemplateName] = (),
    keep_overlap: bool = False,
    save: str | Path | None = None,
    base_rate: float | None = None,
    layers: Layers = None,
    combine: int = 1,
    pooling: Pooling | None = None,
    probe: Form = "mlp",
    seeds: int = 5,
    seed: int = 0,
    epochs: int | None = None,
    learning_rate: float | None = None,
    average_templates: bool = False,
    chat: bool = False,
    truncate: bool = False,
    entropy: bool = True,
    report: str | Path | None = None,
    store: Store = None,
    sources: str | Path | None = None,
    columns: Columns | None = None,
    encoding: str | None = None,
    folder: str | Path = DEFAULT_FOLDER,
) -> ProbeResult:
    """Probe each layer of `model` for ambiguity. `data`, `test_on` and `tune_on` each take one dataset or a list."""
    settings = Settings(probe, label_free, tuple(lambdas), seeds, seed, epochs, learning_rate, select)
    page.check_path(report)
    if pooling == "none":
        raise BadInput("A probe needs one vector for each prompt. Choose another pooling than none.")
    if base_rate is not None and not save:
        raise BadInput("A base rate calibrates a saved detector. Add --save DIR.")
    store = FeatureStore.of(store)
    door = Door(sources, columns, folder, store.dataset, encoding=encoding)
    given = [several(role) for role in (data, tune_on, test_on)]
    loaded, train, tune, test = _roles(given, lambda source: door.prompted(source, "ambiguity", templates, chat))
    study_of = partial(
        make_study, label_free=label_free, average_templates=average_templates, keep_overlap=keep_overlap
    )
    study = study_of(train, tune or train, test)
    if save:
        from ambiguity_nlu.probes import export

        export.detector_rate(study, base_rate)
        Path(save).expanduser().mkdir(parents=True, exist_ok=True)

    known = store.model(model)
    features = Features(store, known, study, pooling or known.default_pooling, Truncation.parse(truncate))
    probed = sorted(set(known.layers(layers, features.pooling)))
    if not 1 <= combine <= len(probed):
        raise BadInput(f"Cannot combine {combine} layers: give a number from 1 to {len(probed)}, the layers probed.")
    for dataset in loaded:
        store.snapshot(dataset)
    features.fill(probed)
    result, about = sweep(features, probed, settings, combine, entropy), None
    if save:
        detector = export.make_detector(result, base_rate)
        detector.save(save)
        about = detector.about
        note(f"Saved the detector in {save}. {probe_tables.detector_summary(about)}")
    if report:
        studies = [study_of([one], tune or [one], test) for one in train if len(train) > 1]
        alone = [sweep(replace(features, study=each), probed, settings, combine, entropy) for each in studies]
        probe_pages.write_probe(report, result, alone, about)
    return result


def _roles(given: list[list[Source]], opened: Callable[[Source], Data]) -> tuple[list[Data], ...]:
    """All the datasets as loaded, then those to train, tune and test on. Those trained on are tested on too."""
    if not given[0]:
        raise BadInput("Name at least one dataset to train on, such as snli.")
    loaded: dict[str, Data] = {}
    roles: list[dict[str, Source]] = [{}, {}, {}]
    for role, sources in zip(roles, given, strict=True):
        for source in sources:
            dataset = opened(source)
            if not loaded.setdefault(dataset.name, dataset).rows.equals(dataset.rows):
                raise BadInput(f"Two different datasets are named {dataset.name!r}. Rename one of the files.")
            role[dataset.name] = source
    as_loaded = list(loaded.values())
    # A user's file that only tunes, or only tests, has no use for the splits that loading drew for it.
    for split, role in zip(("validation", "test"), roles[1:], strict=True):
        for name, source in role.items():
            dataset, only_here = loaded[name], sum(name in other for other in roles) == 1
            if only_here and is_own(source) and not isinstance(source, Data) and not dataset.own_splits:
                audit = dataset.audit and dataset.audit | {"shortcuts": {}}  # They were scored on one of those splits.
                loaded[name] = replace(dataset, rows=dataset.rows.with_columns(split=pl.lit(split)), audit=audit)
    train, tune, test = roles
    tested = test | train if set(train) <= set(test) else train | test
    return as_loaded, *([loaded[name] for name in role] for role in (train, tune, tested))
