"""ChaosNLI: a hundred votes on items of SNLI, MultiNLI and abductive NLI."""

from typing import Any

import polars as pl

from ambiguity_nlu.builders.assembly import task_data
from ambiguity_nlu.builders.labels import from_votes, pooled
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.builders.sources import Row, Sources
from ambiguity_nlu.catalog.templates import NLI_LABELS, TASK_FIELDS, TASK_LABELS
from ambiguity_nlu.data import Data


def snli(name: str, sources: Sources, rules: Rules) -> Data:
    return task_data(name, from_votes(pairs(sources, "snli"), NLI_LABELS, rules), "nli")


def mnli(name: str, sources: Sources, rules: Rules) -> Data:
    return task_data(name, from_votes(pairs(sources, "mnli"), NLI_LABELS, rules), "nli")


def alphanli(name: str, sources: Sources, rules: Rules) -> Data:
    fields = dict(zip(TASK_FIELDS["abduction"], ("obs1", "obs2", "hyp1", "hyp2"), strict=True))
    items = sources.json_lines("chaosnli/chaosNLI_alphanli.jsonl", lambda record: _item(record, fields, 2))
    items = pooled(items, list(fields)).with_columns(source=pl.lit("alphanli"))
    return task_data(name, from_votes(items, TASK_LABELS["abduction"], rules), "abduction")


def pairs(sources: Sources, corpus: str) -> pl.DataFrame:
    path = f"chaosnli/chaosNLI_{'snli' if corpus == 'snli' else 'mnli_m'}.jsonl"
    fields = {field: field for field in TASK_FIELDS["nli"]}
    return sources.json_lines(path, lambda record: _item(record, fields, 3)).with_columns(source=pl.lit(corpus))


def overriding(items: pl.DataFrame, chaos: pl.DataFrame) -> pl.DataFrame:
    """NLI pairs, with ChaosNLI's votes in place of their own where it has them."""
    chaos = chaos.select("premise", "hypothesis", hundred="votes")
    joined = items.join(chaos, on=["premise", "hypothesis"], how="left", maintain_order="left")
    return joined.with_columns(votes=pl.coalesce("hundred", "votes")).drop("hundred")


def _item(record: dict[str, Any], fields: dict[str, str], labels: int) -> Row:
    votes = [int(count) for count in record["label_count"]]
    if len(votes) != labels:
        raise ValueError(f"label_count needs {labels} counts")
    return {"id": record["uid"], "votes": votes} | {
        ours: record["example"][key].strip() for ours, key in fields.items()
    }
