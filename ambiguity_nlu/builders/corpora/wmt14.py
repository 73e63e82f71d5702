"""WMT14 English-German: the source (S), the official reference (T), and ten more translations (R1 to R10)."""

import polars as pl

from ambiguity_nlu.builders.language_data import productions_data
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.builders.sources import Row, Sources, frame_of, reading
from ambiguity_nlu.data import Data

FILE = "wmt14/wmt14-en-de.extra_refs.gz"


def wmt14(name: str, sources: Sources, rules: Rules) -> Data:
    numbered = [(f"line {number}", line) for number, line in enumerate(sources.lines(FILE), 1) if line]
    with reading(sources.path(FILE)):
        lines = frame_of(numbered, _line)
        role, text = pl.col("role"), pl.col("text")
        rows = lines.group_by("id", maintain_order=True).agg(
            context=text.filter(role == "S").first(),
            productions=text.filter(role.str.starts_with("R")),
            reference=text.filter(role == "T").first(),
        )
        if rows["context"].has_nulls():
            raise ValueError(f"sentence {rows.filter(pl.col('context').is_null())['id'][0]} has no source line")
    return productions_data(name, rows.with_columns(split=pl.lit("test")), "de")


def _line(line: str) -> Row:
    tag, text = line.split("\t", 1)
    role, number = tag.split("-")
    return {"id": number, "role": role, "text": text.strip()}
