"""`probe`, `reproduce` and `detect`, for DATA by name."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from ambiguity_nlu.builders.door import load_data
from ambiguity_nlu.builders.own.own_table import is_own
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.store import FeatureStore
from ambiguity_nlu.probes import paper, reproduction
from ambiguity_nlu.probes.features import Features
from ambiguity_nlu.probes.settings import Settings
from ambiguity_nlu.probes.study import make_study
from ambiguity_nlu.probes.sweep import Result, sweep
from ambiguity_nlu.progress import note
from ambiguity_nlu.reports import page, probe_pages, probe_tables

if TYPE_CHECKING:
    from ambiguity_nlu.builders.own.roles import Columns
    from ambiguity_nlu.featurestore.models.model import Layers
    from ambiguity_nlu.featurestore.store import ModelName
    from ambiguity_nlu.template import Template

Store = FeatureStore | str | Path | None


def probe(
    data: Any,
    model: ModelName,
    *,
    test_on: Any = (),
    tune_on: Any = (),
    layers: Layers = None,
    combine: int = 1,
    pooling: str | None = None,
    templates: Sequence[str | Path | Template] = (),
    average_templates: bool = False,
    chat: bool = False,
    truncate: bool = False,
    entropy: bool = True,
    keep_overlap: bool = False,
    report: str | Path | None = None,
    save: str | Path | None = None,
    base_rate: float | None = None,
    store: Store = None,
    sources: str | Path | None = None,
    columns: Columns | None = None,
    command: str | None = None,
    **training: Any,
) -> Result:
    """Probe each layer of `model` for ambiguity, as `ambi probe` does. `training` are the fields of `Settings`.

    `data`, `test_on` and `tune_on` each take one dataset or a list. `command` is shown in the report.
    """
    settings, store = Settings(**training), FeatureStore.of(store)
    if report:
        page.check_path(report)
    if pooling == "none":
        raise BadInput("A probe needs one vector for each prompt. Choose another pooling than none.")
    if base_rate is not None and not save:
        raise BadInput("A base rate calibrates a saved detector. Add --save DIR.")
    reading = {"store": store, "sources": sources, "columns": columns, "templates": templates, "chat": chat}
    loaded, train, tune, test = _roles(_listed(data), _listed(tune_on), _listed(test_on), reading)
    rows = {"label_free": settings.label_free, "average_templates": average_templates, "keep_overlap": keep_overlap}
    study = make_study(train, tune or train, test, **rows)
    if save:
        from ambiguity_nlu.probes import export

        export.detector_rate(study, base_rate)
        Path(save).expanduser().mkdir(parents=True, exist_ok=True)

    known = store.model(model)
    features = Features(store, known, study, pooling or known.default_pooling, "end" if truncate else None)
    probed = known.layers(layers, features.pooling)
    for dataset in loaded:
        store.snapshot(dataset)
    result, about = sweep(features, probed, settings, combine, entropy), None
    if save:
        detector = export.make_detector(result, base_rate)
        detector.save(save)
        about = detector.about
        note(f"Saved the detector in {save}. {probe_tables.detector_summary(about)}")
    if report:
        alone, counts = [], store.counts
        for one in train if len(train) > 1 else ():
            by_itself = replace(features, study=make_study([one], tune or [one], test, **rows))
            alone.append(sweep(by_itself, probed, settings, combine, entropy))
        store.counts = replace(store.counts, reused=counts.reused)  # The same prompts again.
        _wrote(probe_pages.write_probe(report, result, alone, about, command))
    return result


def reproduce(
    model: ModelName,
    *,
    rebuilt: bool = False,
    report: str | Path | None = None,
    store: Store = None,
    sources: str | Path | None = None,
    chat: bool = False,
    command: str | None = None,
    **options: Any,
) -> reproduction.Reproduction:
    """Run Tables 4 to 7 of Park and Kim (2025), as `ambi reproduce` does. `options` go to `probe`."""
    store = FeatureStore.of(store)
    if report:
        page.check_path(report)
    names = paper.REBUILT if rebuilt else paper.RELEASED
    datasets = [load_data(name, store=store, sources=sources, chat=chat) for name in names]
    # On the release, as in the paper: accuracy makes the choices, and pairs that two of its sets share stay in both.
    if not rebuilt:
        options = {"select": "accuracy", "keep_overlap": True, **options}

    def run(train: Sequence[Data], test: Sequence[Data], label_free: bool) -> Result:
        return probe(train, model, test_on=test, label_free=label_free, store=store, **options)

    found = reproduction.reproduce(datasets, run)
    if report:
        _wrote(probe_pages.write_reproduction(report, found, command))
    return found


def detect(
    folder: str | Path,
    data: Any,
    *,
    base_rate: float | None = None,
    model: str | Path | None = None,
    store: Store = None,
    **reading: Any,
) -> pl.DataFrame:
    """Apply the detector saved in `folder` to every row of a config or a file, as `ambi detect` does."""
    from ambiguity_nlu.probes.detector import Detector

    detector, store = Detector.load(folder), FeatureStore.of(store)
    rows = load_data(data, store=store, kind="prompts", templates=detector.templates[:1], **reading)
    return detector.predict(rows, base_rate=base_rate, model=model, store=store)


def _listed(data: Any) -> list[Any]:
    """A list of records is one dataset."""
    several = isinstance(data, list | tuple) and not any(isinstance(item, dict) for item in data)
    return list(data) if several else [data]


def _roles(data: list[Any], tune_on: list[Any], test_on: list[Any], reading: dict[str, Any]) -> tuple[list[Data], ...]:
    """All the datasets as loaded, then those to train, tune and test on. Those trained on are tested on too."""
    if not data:
        raise BadInput("Name at least one dataset to train on, such as snli.")
    loaded: dict[str, Data] = {}
    roles: list[dict[str, Any]] = [{}, {}, {}]
    for role, given in zip(roles, (data, tune_on, test_on), strict=True):
        for source in given:
            dataset = load_data(source, kind="ambiguity", **reading)
            if not loaded.setdefault(dataset.name, dataset).rows.equals(dataset.rows):
                raise BadInput(f"Two different datasets are named {dataset.name!r}. Rename one of the files.")
            role[dataset.name] = source
    as_loaded = list(loaded.values())
    # A user's file that only tunes, or only tests, has no use for the splits that loading drew for it.
    for split, role in zip(("validation", "test"), roles[1:], strict=True):
        for name, source in role.items():
            dataset, only_here = loaded[name], sum(name in other for other in roles) == 1
            if only_here and is_own(source) and not isinstance(source, Data) and not dataset.info.get("own_splits"):
                audit = dataset.info["audit"] | {"shortcuts": {}}  # They were scored on one of those splits.
                rows = dataset.rows.with_columns(split=pl.lit(split))
                loaded[name] = replace(dataset, rows=rows, info=dataset.info | {"audit": audit})
    train, tune, test = roles
    tested = test | train if set(train) <= set(test) else train | test
    return as_loaded, *([loaded[name] for name in role] for role in (train, tune, tested))


def _wrote(files: list[Path]) -> None:
    note(f"Wrote {', '.join(map(str, files))}.")
