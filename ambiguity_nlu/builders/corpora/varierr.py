"""VariErr NLI: four annotators' labels for MultiNLI pairs, and which of them each upheld in a second round."""

from dataclasses import replace
from typing import Any

import polars as pl

from ambiguity_nlu.builders.assembly import task_data
from ambiguity_nlu.builders.labels import from_sets
from ambiguity_nlu.builders.record import with_record
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.builders.sources import Row, Sources
from ambiguity_nlu.catalog.templates import NLI_LABELS
from ambiguity_nlu.data import Data


def varierr(name: str, sources: Sources, rules: Rules) -> Data:
    return _round(name, sources, upheld_only=True)


def first_round(name: str, sources: Sources, rules: Rules) -> Data:
    return _round(name, sources, upheld_only=False)


def _round(name: str, sources: Sources, upheld_only: bool) -> Data:
    items = sources.json_lines("varierr/varierr.json", _pair).with_row_index("item")
    given = items.select("item", "given").explode("given").drop_nulls().unnest("given")
    given = given.filter("upheld") if upheld_only else given
    labels = pl.col("label").cast(pl.Enum(NLI_LABELS)).unique().sort()
    record = given.group_by("item", "annotator").agg(labels=labels).sort("item", "annotator")
    items = items.join(given.group_by("item").agg(label_set="label"), "item", "left", maintain_order="left")
    data = with_record(task_data(name, from_sets(items, NLI_LABELS), "nli"), record)
    withdrawn = items["given"].list.len().sum() - given.height
    return replace(data, left_out={"labels that their annotator withdrew": int(withdrawn)} if withdrawn else {})


def _pair(record: dict[str, Any]) -> Row:
    given = [
        {"annotator": str(each["annotator"]), "label": label, "upheld": not each["self_corrected"]}
        for label in NLI_LABELS
        for each in record[label]
    ]
    texts = {"premise": record["context"].strip(), "hypothesis": record["statement"].strip()}
    return {"id": record["id"], "given": given, "source": "mnli"} | texts
