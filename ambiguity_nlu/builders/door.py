"""The one door for DATA: whatever names or holds a dataset becomes `Data` here."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from ambiguity_nlu.builders.audit_checks import audited
from ambiguity_nlu.builders.built_folder import read_config, read_whole
from ambiguity_nlu.builders.config_building import build_config, config_items
from ambiguity_nlu.builders.labels import labelled, with_counts
from ambiguity_nlu.builders.manifest import read_manifest
from ambiguity_nlu.builders.own.own_annotations import EVIDENCE
from ambiguity_nlu.builders.own.own_kinds import own_data, own_items
from ambiguity_nlu.builders.own.own_table import Frame, is_frame, is_own
from ambiguity_nlu.builders.own.reading import Reading
from ambiguity_nlu.builders.own.roles import Columns
from ambiguity_nlu.builders.own.split_files import SplitFiles, grouped
from ambiguity_nlu.builders.record import with_record
from ambiguity_nlu.builders.rendering import under_templates
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.builders.scheme import Scheme
from ambiguity_nlu.catalog import generation
from ambiguity_nlu.catalog.configs import CONFIGS, DEFAULT_FOLDER, whole_name
from ambiguity_nlu.catalog.resolve import resolve
from ambiguity_nlu.catalog.templates import named_templates
from ambiguity_nlu.data import Data, Kind
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.progress import note
from ambiguity_nlu.template import RAW, Chat, Template, Templates

Source = str | Path | Data | Frame | SplitFiles | Mapping[str, Any] | Iterable[Any]
"""A config's name, a path, `hf:NAME`, a frame, a Dataset, records, a dict of columns, texts, or several of these."""
TemplateName = str | Path | Template

_Build = Callable[[str, str | Path | None, Rules], Data]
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
    scheme: Scheme = field(default_factory=Scheme)
    rules: Rules = field(default_factory=Rules)
    every_item: bool = False
    """Open a config with the items that it leaves out too, under a name that ends in `-all`."""
    target: str | None = None
    """A column of the user's table to predict, which the rows then have as `target`."""

    @property
    def reading(self) -> Reading:
        return Reading(self.columns or {}, self.encoding, self.scheme, self.rules, self.target, not self.labels_first)

    def open(self, source: Source, kind: Kind | None = None, templated: bool = False) -> Data:
        """One dataset, of which any kind can serve as "prompts". Here a list of strings holds texts."""

        def own(part: Source) -> Data:
            data = own_data(part, kind, self.reading, templated)
            return audited(data) if data.kind == "ambiguity" else data

        return self._one(source, kind, own, build_config)

    def annotated(self, source: Source) -> Data:
        """Every item with its annotations. Nothing is split, rendered or audited, and no text is needed."""
        door = replace(self, every_item=True)
        data = door._one(source, "ambiguity", lambda part: own_items(part, "ambiguity", self.reading), config_items)
        if data.annotations is None or data.annotations.is_empty():
            raise BadInput(
                f"{data.name} says which items are ambiguous, but does not have the annotations behind that."
            )
        annotations, data = data.annotations, replace(data, rules=data.rules or asdict(self.rules))
        if self.scheme.scale in (None, data.scale):
            return data
        numbered = data.rows.select("id").with_row_index("item")
        record = annotations.select("id", "labels").join(numbered, "id", maintain_order="left")
        data = replace(data, scale=self.scheme.scale or data.scale)
        return with_counts(replace(data, rows=labelled(data, record, self.rules)))

    def as_given(self, source: Source) -> Data:
        """Every row of the user's table in order, blank or not, with the table itself. A config is as it always is."""
        columns = {role: names for role, names in (self.columns or {}).items() if role not in EVIDENCE}
        return replace(self, columns=columns).open(source, "prompts", templated=True)

    def _one(self, source: Source, kind: Kind | None, own: Callable[[Source], Data], build: _Build) -> Data:
        parts = several(source)
        if holds_texts(source) and not any(isinstance(part, SplitFiles) for part in parts):
            parts = [source]
        if len(parts) > 1:
            return _joined(_distinct([self._one(part, kind, own, build) for part in parts]))
        data = parts[0] if isinstance(parts[0], Data) else self._config(parts[0], build) or own(parts[0])
        if kind not in (None, "prompts", data.kind):
            example = next(name for name, entry in CONFIGS.items() if entry.kind == kind)
            raise BadInput(f"{data.name} is {data.kind} data, and this needs {kind} data, such as {example}.")
        return with_record(data)

    def open_each(self, sources: Source, kind: Kind | None = None, templated: bool = False) -> list[Data]:
        """One or more datasets. Here a list of strings holds names and paths."""
        return _distinct([self.open(source, kind, templated) for source in several(sources)])

    def prompted(
        self,
        source: Source,
        kind: Kind | None,
        templates: TemplateName | Sequence[TemplateName] = (),
        chat: bool | Chat = False,
    ) -> Data:
        """Each row under each of `templates`, or under its own. Data with none gives its contexts or utterances."""
        templates = [templates] if isinstance(templates, str | Path | Template) else list(templates)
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

    def _config(self, name: object, build: _Build) -> Data | None:
        """The config of that name, or None where it is no name but the user's own data."""
        if not isinstance(name, str) or (name not in CONFIGS and os.path.isfile(name)):  # noqa: PTH113
            return None
        configs, rules = read_manifest(self.folder), self.rules
        if self.every_item and whole_name(name) != name:
            rules = Rules(**configs[name]["info"]["rules"]) if name in configs else rules
            name = whole_name(name)
        if built := configs.get(name):
            data = (read_whole if self.every_item else read_config)(self.folder, name, built)
            place = f"the built folder {self.folder}"
        elif is_own(name) and (os.path.exists(name) or ":" in name):  # noqa: PTH110
            return None
        elif self.snapshot and not (self.every_item and name in CONFIGS) and (stored := self.snapshot(name)):
            data, place = stored, "the store's latest copy"
        elif is_own(name):
            return None
        else:
            data = build(name, self.sources, rules)
            place = f"its sources, with {'the default' if rules == Rules() else 'your'} options"
        note(f"{data.name}: {data.rows.height:,} rows, from {place}.")
        if self.scheme.labels or self.scheme.question or (self.scheme.scale and build is build_config):
            note(f"{data.name} keeps its own labels, scale and question: those options describe a file of your own.")
        return data


def _distinct(datasets: list[Data]) -> list[Data]:
    names = [data.name for data in datasets]
    if not names or len(set(names)) < len(names):
        raise BadInput(f"Give one or more datasets with different names, not {names}.")
    return datasets


def several(given: Any) -> list[Any]:
    """One value or a list of them, as a list. A list of records is one value, as are a dataset's split files."""
    if not isinstance(given, list | tuple):
        return [given]
    first = given[0] if given else None
    is_record = isinstance(first, Mapping) and any(isinstance(cell, str | int | float) for cell in first.values())
    return [given] if is_record else grouped(given)


def holds_texts(source: object) -> bool:
    """Whether it is a list of texts, perhaps with gaps, and not of datasets or records."""
    if not isinstance(source, list | tuple):
        return False
    return all(issubclass(kind, str | float | int | None) for kind in set(map(type, source)))


def _joined(datasets: list[Data]) -> Data:
    """Several datasets of one kind as one, in which each id says where its row came from."""
    first = datasets[0]
    if len({(data.kind, data.task, data.scale, *data.task_labels) for data in datasets}) > 1:
        raise BadInput(f"{first.name} and the others differ in their kind, task or labels. Give one at a time.")
    parts = [data.rows.with_columns(id=f"{data.name}/" + pl.col("id")) for data in datasets]
    templates = resolve([template for data in datasets for template in data.templates.values()], {})
    name, rows = "+".join(data.name for data in datasets), pl.concat(parts, how="diagonal_relaxed")
    joined = replace(first, name=name, rows=rows, templates={each.name: each for each in templates})
    records = [
        data.annotations.with_columns(id=f"{data.name}/" + pl.col("id"))
        for data in datasets
        if data.annotations is not None
    ]
    counts, left_out = Counter[str](), Counter[str]()
    for data in datasets:
        counts.update(data.counts)
        left_out.update(data.left_out)
    own = list(dict.fromkeys(name for data in datasets for name in data.own_columns))
    annotations = pl.concat(records, how="diagonal_relaxed") if records else None
    joined = replace(joined, annotations=annotations, own_columns=own, counts=dict(counts), left_out=dict(left_out))
    origin = "+".join(data.origin for data in datasets)
    return replace(joined, base=None, table=None, origin=origin, base_rate=None, audit=None)


def _prompting_templates(data: Data) -> dict[str, Template]:
    """For data that has no prompts: its bare text, and the prompts that a generator is given for its contexts."""
    templates = [_PLAIN[data.kind]] if data.kind in _PLAIN else []
    language = generation.LANGUAGES.get(data.language or "", "{language}")
    for name in generation.TASKS.get(data.task or "", ())[:2] if data.kind == "productions" else ():
        templates.append(Template(name, generation.TEMPLATES[name].text.replace("{language}", language)))
    return {template.name: template for template in templates}
