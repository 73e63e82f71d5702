"""The one door for DATA: whatever names or holds a dataset becomes `Data` here."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from ambiguity_nlu.builders.built_folder import read_config
from ambiguity_nlu.builders.config_building import build_config
from ambiguity_nlu.builders.manifest import read_manifest
from ambiguity_nlu.builders.own.own_table import Frame, is_frame, is_own, own_data
from ambiguity_nlu.builders.own.roles import Columns
from ambiguity_nlu.builders.rendering import under_templates
from ambiguity_nlu.catalog import generation
from ambiguity_nlu.catalog.configs import CONFIGS, DEFAULT_FOLDER
from ambiguity_nlu.catalog.resolve import resolve
from ambiguity_nlu.catalog.templates import named_templates
from ambiguity_nlu.data import Data, Kind
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.progress import note
from ambiguity_nlu.template import RAW, Template, Templates

Source = str | Path | Data | Frame | Mapping[str, Any] | Iterable[Any]
"""A config's name, a path, `hf:NAME`, a frame, a Dataset, records, a dict of columns, texts, or several of these."""
TemplateName = str | Path | Template

_RELEASED = {"nli": "paper-snli", "sentiment": "paper-goemotions"}
"""The config whose prompts hold each task's `paper-*` templates."""
_PLAIN = {"productions": generation.TEMPLATES["plain"], "psychometric": Template("utterance", "{utterance}")}


@dataclass(frozen=True)
class Door:
    """Where configs are looked for, and how the user's own tables are read."""

    sources: str | Path | None = None
    columns: Columns | None = None
    folder: str | Path = DEFAULT_FOLDER
    snapshot: Callable[[str], Data | None] | None = None
    """Gives a store's copy of a config."""
    encoding: str | None = None
    labels_first: bool = False
    """Take a table with both labels and prompts for its labels."""

    def open(self, source: Source, kind: Kind | None = None, templated: bool = False) -> Data:
        """One dataset, of which any kind can serve as "prompts". Here a list of strings holds texts."""
        if len(parts := several(source)) > 1 and not holds_texts(source):
            return _joined(self.open_each(parts, kind, templated))
        source = source if holds_texts(source) else parts[0]
        data = source if isinstance(source, Data) else self._config(source)
        data = data or own_data(
            source,
            kind=kind,
            columns=self.columns,
            encoding=self.encoding,
            templated=templated,
            prompts_first=not self.labels_first,
        )
        if kind not in (None, "prompts", data.kind):
            example = next(name for name, entry in CONFIGS.items() if entry.kind == kind)
            raise BadInput(f"{data.name} is {data.kind} data, and this needs {kind} data, such as {example}.")
        return data

    def open_each(self, sources: Source, kind: Kind | None = None, templated: bool = False) -> list[Data]:
        """One or more datasets. Here a list of strings holds names and paths."""
        datasets = [self.open(source, kind, templated) for source in several(sources)]
        names = [data.name for data in datasets]
        if not names or len(set(names)) < len(names):
            raise BadInput(f"Give one or more datasets with different names, not {names}.")
        return datasets

    def prompted(
        self,
        source: Source,
        kind: Kind | None,
        templates: TemplateName | Sequence[TemplateName] = (),
        chat: bool = False,
    ) -> Data:
        """Each row under each of `templates`, or under its own. Data with none gives its contexts or utterances."""
        templates = several(templates)
        data = self.open(source, kind, templated=bool(templates))
        if not templates and "prompt" in data.rows.columns:
            return under_templates(data, (), chat) if chat else data
        data, templates = data.base or data, templates or [_PLAIN[data.kind]]
        named = named_templates(data.task) | (data.templates or _prompting_templates(data))
        release = _RELEASED.get(data.task or "")
        if release and any(str(value).startswith("paper-") and value not in named for value in templates):
            named |= self.open(release).templates
        return under_templates(data, resolve(templates, named), chat)

    def prompts(self, source: Source) -> tuple[Sequence[str], Templates]:
        """Just the prompts, and the templates that made them. Texts are taken as they are, with no table made."""
        if isinstance(source, str) and not os.path.exists(source) and " " in source:  # noqa: PTH110
            raise BadInput(f"{source[:60]!r} is not a file. For one prompt, pass a list of one.")
        if isinstance(source, Iterable) and not isinstance(source, str | Mapping) and not is_frame(source):
            source = list(source)
        if isinstance(source, list) and holds_texts(source):
            return source, RAW
        data = self.prompted(source, "prompts")
        return data.rows["prompt"].to_list(), [data.templates[name] for name in data.rows["template"]]

    def _config(self, name: object) -> Data | None:
        """The config of that name, or None where it is no name but the user's own data."""
        if not isinstance(name, str) or (name not in CONFIGS and os.path.isfile(name)):  # noqa: PTH113
            return None
        if built := read_manifest(self.folder).get(name):
            data, origin = read_config(self.folder, name, built), f"the built folder {self.folder}"
        elif is_own(name):
            return None
        elif self.snapshot and (stored := self.snapshot(name)):
            data, origin = stored, "the store's latest copy"
        else:
            data, origin = build_config(name, self.sources), "its sources, with the default options"
        note(f"{name}: {data.rows.height:,} rows, from {origin}.")
        return data


def several(given: Any) -> list[Any]:
    """One value or a list of them, as a list. A list of records is one value."""
    if not isinstance(given, list | tuple):
        return [given]
    first = given[0] if given else None
    is_record = isinstance(first, Mapping) and any(isinstance(cell, str | int | float) for cell in first.values())
    return [given] if is_record else list(given)


def holds_texts(source: object) -> bool:
    """Whether it is a list of texts, perhaps with gaps, and not of datasets or records."""
    return isinstance(source, list | tuple) and all(isinstance(item, str | float | int | None) for item in source)


def _joined(datasets: list[Data]) -> Data:
    """Several datasets of one kind as one, in which each id says where its row came from."""
    first = datasets[0]
    if len({(data.kind, data.task, *data.task_labels) for data in datasets}) > 1:
        raise BadInput(f"{first.name} and the others differ in their kind, task or labels. Give one at a time.")
    parts = [data.rows.with_columns(id=f"{data.name}/" + pl.col("id")) for data in datasets]
    templates = resolve([template for data in datasets for template in data.templates.values()], {})
    name, rows = "+".join(data.name for data in datasets), pl.concat(parts, how="diagonal_relaxed")
    joined = replace(first, name=name, rows=rows, templates={each.name: each for each in templates})
    return replace(joined, base=None, base_rate=None, counts={}, audit=None)


def _prompting_templates(data: Data) -> dict[str, Template]:
    """For data that has no prompts: its bare text, and the prompts that a generator is given for its contexts."""
    templates = [_PLAIN[data.kind]] if data.kind in _PLAIN else []
    language = generation.LANGUAGES.get(data.language or "", "{language}")
    for name in generation.TASKS.get(data.task or "", ())[:2] if data.kind == "productions" else ():
        templates.append(Template(name, generation.TEMPLATES[name].text.replace("{language}", language)))
    return {template.name: template for template in templates}
