"""A config of the catalog, from its source files."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

from ambiguity_nlu.builders.assembly import assemble, decided
from ambiguity_nlu.builders.audit_checks import audited
from ambiguity_nlu.builders.record import with_rows
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.builders.sources import Sources
from ambiguity_nlu.builders.splits import balanced, content_ids, draws, in_split_order
from ambiguity_nlu.catalog.configs import Config, config
from ambiguity_nlu.data import Data


def build_config(name: str, sources: Sources | str | Path | None = None, rules: Rules | None = None) -> Data:
    """A config's rows with their audit, in memory."""
    data = config_items(name, sources, rules)
    if data.kind == "ambiguity" and not data.templates:
        data = _assembled(data, config(name), rules or Rules())
    return audited(replace(data, rows=in_split_order(data.rows)))


def config_items(name: str, sources: Sources | str | Path | None = None, rules: Rules | None = None) -> Data:
    """Every item behind a config, as its corpus's reader gives them."""
    entry, sources = config(name), Sources.of(sources)
    module, _, function = entry.builder.partition(".")
    builder = getattr(import_module(f"ambiguity_nlu.builders.corpora.{module}"), function)
    data: Data = builder(name, sources, rules or Rules())
    notes = [*entry.notes, *data.notes]
    if not sources.checked:
        notes.append("Built with checksums skipped, so its source files may differ from the published corpora.")
    data = replace(data, task=entry.task, corpora=list(entry.corpora), description=entry.description, notes=notes)
    return replace(data, origin=f"catalog:{name}")


def _assembled(data: Data, entry: Config, rules: Rules) -> Data:
    """The items that the config keeps, in an order that says nothing of their labels or source."""
    if entry.keeps == "decided":
        data = decided(data)
    elif entry.keeps == "gold":
        data = with_rows(data, data.rows.drop_nulls("gold"))
    rows = data.rows.sort(draws(content_ids(data.rows, data.fields), "order", rules.seed))
    rows = rows if entry.keeps == "all" else rows.drop("why_undecided")
    data = assemble(replace(data, rows=rows), rules, entry.validation_share)
    if entry.keeps != "decided" or not rules.balance:
        return data
    return replace(with_rows(data, balanced(data.rows, data.fields, rules.seed)), rules={**data.rules, "balance": True})
