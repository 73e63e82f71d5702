"""`ambi build`."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ambiguity_nlu.builders.audit_checks import audited
from ambiguity_nlu.builders.built_folder import check_folder, record_overlaps, write_config
from ambiguity_nlu.builders.config_building import build_config
from ambiguity_nlu.builders.door import Door, Source, several
from ambiguity_nlu.builders.manifest import Built
from ambiguity_nlu.builders.own.own_table import is_own, own_data, summary
from ambiguity_nlu.builders.own.roles import Columns
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.builders.sources import Sources
from ambiguity_nlu.catalog.configs import CONFIGS, DEFAULT_FOLDER, config
from ambiguity_nlu.checks import checked
from ambiguity_nlu.data import Data, Kind
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.store import FeatureStore
from ambiguity_nlu.metrics.sample_sets import stored_sets
from ambiguity_nlu.progress import note


@checked
def build(
    targets: Source = (),
    folder: str | Path = DEFAULT_FOLDER,
    *,
    sources: Sources | str | Path | None = None,
    rules: Rules | None = None,
    kind: Kind | None = None,
    columns: Columns | None = None,
    encoding: str | None = None,
    name: str | None = None,
    task: str | None = None,
    language: str | None = None,
    licence: str | None = None,
) -> dict[str, Built]:
    """Write configs, or your own data, into `folder`. No target means every config with small sources.

    `kind`, `columns`, `task`, `language` and `licence` describe your own data.
    """
    targets = several(targets) or [known for known, entry in CONFIGS.items() if not entry.large]
    for target in targets:
        if not is_own(target):
            config(target)
    if (kind or columns or task or language or licence) and not any(map(is_own, targets)):
        raise BadInput("--kind, --column, --task, --language and --licence describe a file of your own. Name one.")
    if name and (len(targets) > 1 or name in CONFIGS):
        raise BadInput("--name takes one dataset, and a name that no config of the catalog has.")
    check_folder(Path(folder))
    sources = Sources.of(sources)

    def one(target: Source) -> Data:
        if not is_own(target):
            data = build_config(str(target), sources, rules)
            if data.kind == "ambiguity":
                note(f"{target}: {summary(data)}")
            return replace(data, name=name or data.name)
        data = (
            target
            if isinstance(target, Data)
            else own_data(target, kind=kind, columns=columns, rules=rules, name=name, encoding=encoding)
        )
        data = replace(data, name=name or _config_name(data), description="The user's own data.", licence=licence)
        data = replace(data, task=task or data.task, language=language or data.language)
        return data if data.audit else audited(data)

    return _write(map(one, targets), folder)


def build_samples(data: Source, model: str | None, door: Door, store: FeatureStore) -> dict[str, Built]:
    """Write a config for each set of samples that the store holds for the contexts of `data`. Runs no model."""
    if not data:
        raise BadInput("Name the data whose samples to build, as in `ambi build asset --samples`.")
    configs = []
    for human in door.open_each(data):
        if not (sets := stored_sets(store, human, model)):
            raise BadInput(
                f"The store has no samples{f' from {model}' * bool(model)} for {human.name}. "
                f"Draw them with `ambi generate {human.name} --model {model or 'MODEL'}`."
            )
        description = f"Written by a language model, not by people: samples for the contexts of {human.name}."
        for samples in sets:
            # The licence of the contexts binds them too.
            samples = replace(samples, corpora=human.corpora, licence=human.licence, description=description)
            configs.append(audited(replace(samples, name=_config_name(samples))))
    return _write(configs, door.folder)


def _write(datasets: Iterable[Data], folder: str | Path) -> dict[str, Built]:
    """Write each as it comes, so that one failing leaves those before it built."""
    written = {}
    for data in datasets:
        if data.name in written:
            raise BadInput(f"Two datasets are named {data.name!r}. Build the second on its own, with --name.")
        written[data.name] = write_config(data, folder)
    record_overlaps(folder)
    return written


def _config_name(data: Data) -> str:
    return re.sub(r"[^\w.+-]+", "-", data.name).strip("-.+")[:100]
