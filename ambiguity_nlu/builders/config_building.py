"""A config of the catalog, from its source files."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

from ambiguity_nlu.builders.audit_checks import audited
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.builders.sources import Sources
from ambiguity_nlu.builders.splits import in_split_order
from ambiguity_nlu.catalog.configs import config
from ambiguity_nlu.data import Data


def build_config(name: str, sources: Sources | str | Path | None = None, rules: Rules | None = None) -> Data:
    """A config's rows with their audit, in memory."""
    entry, sources = config(name), Sources.of(sources)
    module, _, function = entry.builder.partition(".")
    builder = getattr(import_module(f"ambiguity_nlu.builders.corpora.{module}"), function)
    data: Data = builder(name, sources, rules or Rules())
    notes = [*entry.notes, *data.notes]
    if not sources.checked:
        notes.append("Built with checksums skipped, so its source files may differ from the published corpora.")
    data = replace(data, task=entry.task, corpora=list(entry.corpora), description=entry.description, notes=notes)
    return audited(replace(data, rows=in_split_order(data.rows)))
