"""MultiNLI's development sets: with their five votes from the official archive, or with gold labels alone."""

import io
import zipfile

import polars as pl

from ambiguity_nlu.builders.assembly import task_data
from ambiguity_nlu.builders.corpora import chaosnli, snli
from ambiguity_nlu.builders.labels import from_votes, pooled
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.builders.sources import Row, Sources, frame_of, reading
from ambiguity_nlu.catalog.templates import NLI_LABELS
from ambiguity_nlu.data import Data
from ambiguity_nlu.readers.records import json_lines

PARTS = ("matched", "mismatched")


def mnli(name: str, sources: Sources, rules: Rules) -> Data:
    path, parts = sources.path("mnli/multinli_1.0.zip"), []
    for part in PARTS:
        member = f"multinli_1.0/multinli_1.0_dev_{part}.jsonl"
        with reading(f"{path}, {member}"), zipfile.ZipFile(path) as archive, archive.open(member) as file:
            parts.append(frame_of(json_lines(io.TextIOWrapper(file, encoding="utf-8")), snli.pair))
    items = _with_unique_ids(pooled(pl.concat(parts), ["premise", "hypothesis"])).with_columns(source=pl.lit("mnli"))
    items = chaosnli.overriding(items, chaosnli.pairs(sources, "mnli"))
    return task_data(name, from_votes(items, NLI_LABELS, rules), "nli")


def gold_pairs(sources: Sources) -> pl.DataFrame:
    def pair(record: dict[str, str]) -> Row:
        gold = record["label"] if record["label"] in NLI_LABELS else None
        return {"premise": record["sentence1"].strip(), "hypothesis": record["sentence2"].strip(), "gold": gold}

    return pl.concat(sources.csv(f"mnli-gold/multinli_1.0_dev_{part}.csv", pair) for part in PARTS)


def _with_unique_ids(items: pl.DataFrame) -> pl.DataFrame:
    """The mismatched set reuses some of its pairIDs."""
    repeat = pl.int_range(pl.len()).over("id")
    return items.with_columns(id=pl.when(repeat > 0).then(pl.format("{}-{}", "id", repeat + 1)).otherwise("id"))
