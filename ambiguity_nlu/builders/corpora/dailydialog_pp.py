"""DailyDialog++: five relevant responses to each context."""

from typing import Any

import polars as pl

from ambiguity_nlu.builders.language_data import productions_data
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.builders.sources import Row, Sources
from ambiguity_nlu.data import Data


def dailydialog_pp(name: str, sources: Sources, rules: Rules) -> Data:
    rows = pl.concat(
        # Its ids restart in each split.
        sources.json_lines(f"dailydialog-pp/{stem}.json", _context).with_columns(
            id=f"{split}-" + pl.col("id"), split=pl.lit(split)
        )
        for split, stem in (("validation", "dev"), ("test", "test"))
    )
    return productions_data(name, rows)


def _context(record: dict[str, Any]) -> Row:
    return {
        "id": str(record["id"]),
        "context": "\n".join(turn.strip() for turn in record["context"]),
        "productions": [response.strip() for response in record["positive_responses"]],
    }
