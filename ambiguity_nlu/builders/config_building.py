"""Build configs of the catalog, or the user's files, into a folder."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from ambiguity_nlu.builders.audit_checks import audited
from ambiguity_nlu.builders.built_folder import check_folder, record_overlaps, write_config
from ambiguity_nlu.builders.manifest import Built
from ambiguity_nlu.builders.own.own_table import is_own, own_data, summary
from ambiguity_nlu.builders.own.roles import Columns
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.builders.sources import Sources
from ambiguity_nlu.builders.splits import in_split_order
from ambiguity_nlu.catalog.configs import CONFIGS, DEFAULT_FOLDER, config
from ambiguity_nlu.data import Data, Kind
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.progress import note


def build_config(name: str, sources: Sources | str | Path | None = None, rules: Rules | None = None) -> Data:
    """A config's rows with their audit, in memory."""
    entry, sources = config(name), Sources.of(sources)
    module, _, function = entry.builder.partition(".")
    builder = getattr(import_module(f"ambiguity_nlu.builders.corpora.{module}"), function)
    data: Data = builder(name, sources, rules or Rules())
    notes = [*entry.notes, *data.info.get("notes", ())]
    if not sources.checked:
        notes.append("Built with checksums skipped, so its source files may differ from the published corpora.")
    info = data.info | {"task": entry.task, "corpora": list(entry.corpora), "description": entry.description}
    return audited(replace(data, rows=in_split_order(data.rows), info=info | {"notes": notes}))


def build(
    targets: Sequence[str | Path] = (),
    folder: str | Path = DEFAULT_FOLDER,
    *,
    sources: Sources | str | Path | None = None,
    rules: Rules | None = None,
    kind: Kind | None = None,
    columns: Columns | None = None,
    name: str | None = None,
    info: dict[str, str] | None = None,
) -> dict[str, Built]:
    """Write configs, or the user's own files, into `folder`. No target means every config with small sources.

    `kind`, `columns`, `name` and `info` (`task`, `language`, `licence`) describe the user's files.
    """
    targets = list(dict.fromkeys(targets)) or [known for known, entry in CONFIGS.items() if not entry.large]
    for target in targets:
        if not is_own(target):
            config(str(target))
    if (kind or columns or info) and not any(map(is_own, targets)):
        raise BadInput("--kind, --column, --task, --language and --licence describe a file of your own. Name one.")
    if name and (len(targets) > 1 or name in CONFIGS):
        raise BadInput("--name takes one dataset, and a name that no config of the catalog has.")
    check_folder(Path(folder))
    sources = Sources.of(sources)

    def one(target: str | Path) -> Data:
        if not is_own(target):
            data = build_config(str(target), sources, rules)
            if data.kind == "ambiguity":
                note(f"{target}: {summary(data)}")
            return replace(data, name=name or data.name)
        data = own_data(target, kind=kind, columns=columns, rules=rules, name=name)
        data = replace(data, name=name or _config_name(data))
        data = replace(data, info=data.info | {"description": "The user's own data."} | (info or {}))
        return data if "audit" in data.info else audited(data)

    return write_configs(map(one, targets), folder)


def write_configs(datasets: Iterable[Data], folder: str | Path) -> dict[str, Built]:
    """Write each as it comes, so that one failing leaves those before it built."""
    written = {}
    for data in datasets:
        if data.name in written:
            raise BadInput(f"Two datasets are named {data.name!r}. Build the second on its own, with --name.")
        written[data.name] = write_config(data, folder)
    record_overlaps(folder)
    return written


def as_samples_of(human: Data, samples: Data) -> Data:
    """A model's productions as a config, which the licence of their contexts binds too."""
    inherited = {key: human.info[key] for key in ("corpora", "licence") if key in human.info}
    description = f"Written by a language model, not by people: samples for the contexts of {human.name}."
    return audited(
        replace(samples, name=_config_name(samples), info=samples.info | inherited | {"description": description})
    )


def _config_name(data: Data) -> str:
    return re.sub(r"[^\w.+-]+", "-", data.name).strip("-.+")[:100]
