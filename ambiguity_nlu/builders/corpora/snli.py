"""SNLI's development and test sets, the only ones in which every pair has five votes."""

from typing import Any

import polars as pl

from ambiguity_nlu.builders.assembly import task_data
from ambiguity_nlu.builders.corpora import chaosnli
from ambiguity_nlu.builders.labels import from_votes, pooled
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.builders.sources import Row, Sources
from ambiguity_nlu.catalog.templates import NLI_LABELS
from ambiguity_nlu.data import Data


def snli(name: str, sources: Sources, rules: Rules) -> Data:
    return task_data(name, from_votes(pairs(sources), NLI_LABELS, rules), "nli")


def pairs(sources: Sources) -> pl.DataFrame:
    files = [sources.json_lines(f"snli/snli_1.0_{split}.jsonl.gz", pair) for split in ("dev", "test")]
    items = pooled(pl.concat(files), ["premise", "hypothesis"]).with_columns(source=pl.lit("snli"))
    return chaosnli.overriding(items, chaosnli.pairs(sources, "snli"))


def pair(record: dict[str, Any]) -> Row:
    """A record of SNLI or MultiNLI."""
    labels = record["annotator_labels"]
    if unknown := set(labels) - {*NLI_LABELS, ""}:
        raise ValueError(f"unknown label {min(unknown)!r}")
    return {
        "id": record["pairID"],
        "premise": record["sentence1"].strip(),
        "hypothesis": record["sentence2"].strip(),
        "votes": [labels.count(label) for label in NLI_LABELS],
        "gold": record["gold_label"] if record["gold_label"] in NLI_LABELS else None,
    }
