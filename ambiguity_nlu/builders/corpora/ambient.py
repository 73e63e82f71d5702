"""AmbiEnt: NLI pairs with one label for each reading."""

from typing import Any

import polars as pl

from ambiguity_nlu.builders.assembly import task_data
from ambiguity_nlu.builders.labels import from_sets
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.builders.sources import Row, Sources
from ambiguity_nlu.catalog.templates import NLI_LABELS
from ambiguity_nlu.data import Data


def ambient(name: str, sources: Sources, rules: Rules) -> Data:
    items = pl.concat(sources.json_lines(f"ambient/{split}.jsonl", _pair) for split in ("dev", "test"))
    return task_data(name, from_sets(items, NLI_LABELS), "nli")


def _pair(record: dict[str, Any]) -> Row:
    labels = [label.strip() for label in record["labels"].split(",")]
    if unknown := set(labels) - set(NLI_LABELS):
        raise ValueError(f"unknown label {min(unknown)!r}")
    texts = {field: record[field].strip() for field in ("premise", "hypothesis")}
    return {"id": str(record["id"]), "label_set": labels, "source": "ambient"} | texts
