"""ASSET: eleven line-aligned files a split."""

import polars as pl

from ambiguity_nlu.builders.language_data import productions_data
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.builders.sources import Sources
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput


def asset(name: str, sources: Sources, rules: Rules) -> Data:
    rows = []
    for split, stem in (("validation", "asset/asset.valid"), ("test", "asset/asset.test")):
        originals = sources.lines(f"{stem}.orig")
        versions = {file: sources.lines(file) for file in (f"{stem}.simp.{number}" for number in range(10))}
        for file, lines in versions.items():
            if len(lines) != len(originals):
                raise BadInput(
                    f"{sources.path(file)} has {len(lines):,} lines for {len(originals):,} sentences. "
                    "Download it again."
                )
        for number, (context, *productions) in enumerate(zip(originals, *versions.values(), strict=True)):
            rows.append({"id": f"{split}-{number}", "split": split, "context": context, "productions": productions})
    return productions_data(name, pl.DataFrame(rows))
