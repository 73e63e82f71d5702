"""DATA, as every command takes it: a config's name or the user's own file."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ambiguity_nlu.builders.audit_checks import audit
from ambiguity_nlu.builders.built_folder import intact_configs, read_config
from ambiguity_nlu.builders.config_building import build_config
from ambiguity_nlu.builders.manifest import read_manifest
from ambiguity_nlu.builders.own.own_table import is_own, own_data
from ambiguity_nlu.builders.rendering import under_templates
from ambiguity_nlu.catalog import generation
from ambiguity_nlu.catalog.configs import CONFIGS, DEFAULT_FOLDER
from ambiguity_nlu.catalog.resolve import resolve
from ambiguity_nlu.catalog.templates import named_templates
from ambiguity_nlu.data import Data, Kind
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.template import Template

if TYPE_CHECKING:
    import polars as pl

    from ambiguity_nlu.builders.own.roles import Columns
    from ambiguity_nlu.featurestore.store import FeatureStore

_RELEASED = {"nli": "paper-snli", "sentiment": "paper-goemotions"}
"""The config whose prompts hold each task's `paper-*` templates."""
_PLAIN = {"productions": generation.TEMPLATES["plain"], "psychometric": Template("utterance", "{utterance}")}


def load_data(
    data: Any,
    *,
    store: FeatureStore | str | Path | None = None,
    sources: str | Path | None = None,
    kind: Kind | None = None,
    templates: Sequence[str | Path | Template] = (),
    chat: bool = False,
    columns: Columns | None = None,
    prompted: bool = False,
    folder: str | Path = DEFAULT_FOLDER,
) -> Data:
    """Load a config by name, or the user's own data: a path, `hf:NAME`, a polars frame, a Dataset or a list.

    A config comes from the built `folder` if that has it, else from the store's latest snapshot, else it is built from
    its sources. `kind` is what the caller needs; any kind can serve as "prompts". With `templates`, each row is
    repeated under each. `prompted` gives prompts even to data that has none: its contexts, or its utterances.
    """
    templates = [templates] if isinstance(templates, str | Path | Template) else templates
    loaded = data if isinstance(data, Data) else _by_name(data, store, sources, folder)
    if loaded is None:
        loaded = own_data(data, kind=kind, columns=columns, templated=bool(templates), prompts_first=True)
    if kind not in (None, "prompts", loaded.kind):
        example = next(name for name, entry in CONFIGS.items() if entry.kind == kind)
        raise BadInput(f"{loaded.name} is {loaded.kind} data, and this needs {kind} data, such as {example}.")
    if not templates and "prompt" not in loaded.rows.columns and (prompted or chat or kind == "prompts"):
        templates = [_PLAIN[loaded.kind]]
    if not templates:
        return under_templates(loaded, (), chat) if chat else loaded
    loaded = loaded.base or loaded
    named = named_templates(loaded.info.get("task"))
    named |= loaded.templates or _prompting_templates(loaded)
    release = _RELEASED.get(loaded.info.get("task", ""))
    if release and any(str(value).startswith("paper-") and value not in named for value in templates):
        named |= load_data(release, store=store, sources=sources, folder=folder).templates
    return under_templates(loaded, resolve(templates, named), chat)


def audit_data(
    data: Sequence[Any],
    *,
    sources: str | Path | None = None,
    columns: Columns | None = None,
    folder: str | Path = DEFAULT_FOLDER,
) -> pl.DataFrame:
    """Audit configs or the user's own data, each alone, against each other, and against what is built in `folder`."""
    datasets = [
        one if isinstance(one, Data) else _by_name(one, None, sources, folder) or own_data(one, columns=columns)
        for one in ([data] if isinstance(data, str | Path | Data) else data)
    ]
    return audit(datasets, intact_configs(folder))


def _prompting_templates(data: Data) -> dict[str, Template]:
    """For data that has no prompts: its bare text, and the prompts that a generator is given for its contexts."""
    templates = [_PLAIN[data.kind]] if data.kind in _PLAIN else []
    language = generation.LANGUAGES.get(data.info.get("language", ""), "{language}")
    for name in generation.TASKS.get(data.info.get("task", ""), ())[:2] if data.kind == "productions" else ():
        templates.append(Template(name, generation.TEMPLATES[name].text.replace("{language}", language)))
    return {template.name: template for template in templates}


def _by_name(
    name: Any, store: FeatureStore | str | Path | None, sources: str | Path | None, folder: str | Path
) -> Data | None:
    """The config of that name, or None where it is no name but the user's own data."""
    if not isinstance(name, str) or (name not in CONFIGS and os.path.isfile(name)):  # noqa: PTH113
        return None
    if built := read_manifest(folder).get(name):
        return read_config(folder, name, built)
    if is_own(name):
        return None
    if store is not None:
        from ambiguity_nlu.featurestore.store import FeatureStore

        if (snapshot := FeatureStore.of(store).dataset(name)) is not None:
            return snapshot
    return build_config(name, sources)
