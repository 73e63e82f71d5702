"""The pairs in sample.txt. A language model wrote and labelled them, so they have label sets and no votes."""

from pathlib import Path

import polars as pl

from ambiguity_nlu.builders.assembly import task_data
from ambiguity_nlu.builders.labels import from_sets
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.builders.sources import Sources
from ambiguity_nlu.catalog.templates import NLI_LABELS
from ambiguity_nlu.data import Data


def sample(name: str, sources: Sources, rules: Rules) -> Data:
    labels = {label[0]: label for label in NLI_LABELS}
    rows: list[tuple[str, str, str, list[str]]] = []
    premise = ""
    for line in Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines():
        if line.startswith(" "):
            letters, hypothesis = line.split(maxsplit=1)
            rows.append((f"sample-{len(rows) + 1}", premise, hypothesis, [labels[letter] for letter in letters]))
        elif not line.startswith("#"):
            premise = line
    items = pl.DataFrame(rows, schema=["id", "premise", "hypothesis", "label_set"], orient="row")
    items = from_sets(items, NLI_LABELS).with_columns(source=pl.lit("model-labelled"))
    return task_data(name, items, "nli")
