"""The catalog beside what is built, as plain rows. Light enough for `ambi catalog` and `ambi sql`."""

from pathlib import Path
from typing import NamedTuple

from ambiguity_nlu.builders.manifest import Built, read_manifest
from ambiguity_nlu.catalog import generation
from ambiguity_nlu.catalog.configs import CONFIGS, config
from ambiguity_nlu.catalog.corpora import CORPORA
from ambiguity_nlu.catalog.templates import TASK_FIELDS, TRAINING_TEMPLATES, named_templates


class Entry(NamedTuple):
    config: str
    kind: str
    task: str | None
    rows: int | None
    """As built; for a config that is not built, under the default options."""
    built: bool
    licence: str
    sources: list[str]
    citations: list[str]
    templates: list[str]
    description: str


def licence_text(corpora: list[str], own: str | None = None) -> str:
    return "; ".join(dict.fromkeys(CORPORA[name].licence for name in corpora)) or own or "none stated"


def entries(folder: str | Path) -> list[Entry]:
    """Every config of the catalog, then the user's own in the folder."""
    configs = read_manifest(folder)
    return [_entry(name, configs.get(name)) for name in dict.fromkeys([*CONFIGS, *configs])]


def details(name: str, folder: str | Path) -> list[tuple[str, str]]:
    """All that is known of one config, as (property, value)."""
    built = read_manifest(folder).get(name)
    entry = _entry(name, built)
    size = "not counted" if entry.rows is None else f"{entry.rows:,}"
    if built:
        size += f" ({', '.join(f'{split} {rows:,}' for split, rows in built['rows'].items())})"
    rows = [("config", name), ("description", entry.description), ("kind", entry.kind), ("task", entry.task or "")]
    rows += [("rows", size), ("built", f"yes, in {folder}" if built else f"no; run `ambi build {name}`")]
    rows += [("note", note) for note in (built["info"].get("notes", ()) if built else CONFIGS[name].notes)]
    if built and (audit := built["info"].get("audit")):
        rows += [("audit", finding) for finding in audit["findings"] or ["passed"]]
    rows.append(("licence", entry.licence))
    for source in entry.sources:
        corpus = CORPORA[source]
        rows += [("source", f"{corpus.title} ({corpus.licence})"), ("citation", corpus.citation)]
        rows += [("copy", corpus.copy)] if corpus.copy else []
        rows += [("file", f"{source}/{path} from {file.urls[0]}") for path, file in corpus.files.items()]
    return rows + [(f"template {template}", text) for template, text in _templates(entry.task, built).items()]


def all_templates(folder: str | Path) -> list[tuple[str, str, str, str]]:
    """Every named template, as (name, task, use, text)."""
    rows = {}
    for task in TASK_FIELDS:
        for number, template in enumerate(named_templates(task).values()):
            rows[template.name] = (task, "train" if number < TRAINING_TEMPLATES else "validation, test", template.text)
    for name, template in generation.TEMPLATES.items():
        tasks = [task for task in generation.TASKS if name in _sampling_templates(task)]
        rows[name] = (", ".join(tasks), "sampling", template.text)
    for name, built in read_manifest(folder).items():
        for own, text in built["templates"].items():
            rows.setdefault(own, (built["info"].get("task", ""), f"in {name}", text))
    return [(name, *row) for name, row in rows.items()]


def _sampling_templates(task: str | None) -> tuple[str, ...]:
    return generation.TASKS.get(task or "", ())[:2]


def _templates(task: str | None, built: Built | None) -> dict[str, str]:
    sampling = {name: generation.TEMPLATES[name] for name in _sampling_templates(task)}
    named = {name: each.text for name, each in (named_templates(task) | sampling).items()}
    return named | (built["templates"] if built else {})


def _entry(name: str, built: Built | None) -> Entry:
    rows: int | None
    if built:
        info = built["info"]
        kind, task, corpora = built["kind"], info.get("task"), list(info.get("corpora", ()))
        rows = sum(built["rows"].values())
        description, licence = info.get("description", ""), licence_text(corpora, info.get("licence"))
    else:
        known = config(name)
        kind, task, rows, corpora = known.kind, known.task, known.rows, list(known.corpora)
        description, licence = known.description, licence_text(corpora)
    citations = [CORPORA[corpus].citation for corpus in corpora]
    return Entry(
        name, kind, task, rows, bool(built), licence, corpora, citations, list(_templates(task, built)), description
    )
