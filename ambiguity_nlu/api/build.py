"""`ambi build`."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ambiguity_nlu.builders.assembly import balanced_for_training
from ambiguity_nlu.builders.audit_checks import audited
from ambiguity_nlu.builders.built_folder import check_folder, record_overlaps, write_config
from ambiguity_nlu.builders.config_building import build_config
from ambiguity_nlu.builders.door import Door, Source, several
from ambiguity_nlu.builders.manifest import Built
from ambiguity_nlu.builders.own.account import left_out, summary
from ambiguity_nlu.builders.own.own_kinds import own_data
from ambiguity_nlu.builders.own.own_table import is_own
from ambiguity_nlu.builders.own.reading import Reading
from ambiguity_nlu.builders.own.roles import Columns
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.builders.scheme import Labels, Scheme
from ambiguity_nlu.builders.sources import Sources
from ambiguity_nlu.catalog.configs import CONFIGS, DEFAULT_FOLDER, WHOLE, config, whole_name
from ambiguity_nlu.checks import checked
from ambiguity_nlu.data import Data, Kind, Scale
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
    scale: Scale | None = None,
    labels: Labels | None = None,
    question: str | None = None,
    name: str | None = None,
    task: str | None = None,
    language: str | None = None,
    licence: str | None = None,
) -> dict[str, Built]:
    """Write configs, or your own data, into `folder`. No target means every config with small sources.

    `kind`, `columns`, `scale`, `labels`, `question`, `task`, `language` and `licence` describe your own data. Of your
    own annotations only the training rows are balanced, and `Rules(balance=False)` keeps them all.
    """
    targets = several(targets) or [known for known, entry in CONFIGS.items() if not entry.large and known not in WHOLE]
    for target in targets:
        if not is_own(target):
            config(target)
    if any((kind, columns, scale, labels, question, task, language, licence)) and not any(map(is_own, targets)):
        raise BadInput(
            "--kind, --column, --scale, --labels, --question, --task, --language and --licence describe a file "
            "of your own. Name one."
        )
    if name and (len(targets) > 1 or name in CONFIGS):
        raise BadInput("--name takes one dataset, and a name that no config of the catalog has.")
    check_folder(Path(folder))
    sources, rules = Sources.of(sources), rules or Rules()
    reading = Reading(columns or {}, encoding, Scheme(scale, labels, question), rules, name=name)

    def one(target: Source) -> tuple[Data, Data]:
        """The config, and its data before any item was left out."""
        if not is_own(target):
            data = build_config(str(target), sources, rules)
            if data.kind == "ambiguity":
                how = ", balanced in each split" if data.rules.get("balance") else ""
                note(f"{target}: {summary(data)} {data.rows.height:,} rows are kept{how}.")
            # Under another name, nothing else would say where the other items are.
            renamed = name and whole_name(data.name) != data.name
            whole = build_config(whole_name(data.name), sources, rules) if renamed else data
            return replace(data, name=name or data.name), whole
        whole = target if isinstance(target, Data) else own_data(target, kind, reading)
        whole = replace(whole, name=name or _config_name(whole), description="The user's own data.", licence=licence)
        data = whole = replace(whole, task=task or whole.task, language=language or whole.language)
        if whole.kind == "ambiguity" and rules.balance:
            data = balanced_for_training(whole, rules.seed)
        if data.rows.height < whole.rows.height:
            note(f"{data.name}: the training rows are balanced, which --no-balance turns off. {left_out(data)[0]}")
        return data if data.audit and data.rows.height == whole.rows.height else audited(data), whole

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
    return _write(((data, data) for data in configs), door.folder)


def _write(datasets: Iterable[tuple[Data, Data]], folder: str | Path) -> dict[str, Built]:
    """Write each as it comes, so that one failing leaves those before it built."""
    written = {}
    for data, whole in datasets:
        if data.name in written:
            raise BadInput(f"Two datasets are named {data.name!r}. Build the second on its own, with --name.")
        written[data.name] = write_config(data, folder, whole)
    record_overlaps(folder)
    return written


def _config_name(data: Data) -> str:
    return re.sub(r"[^\w.+-]+", "-", data.name).strip("-.+")[:100]
