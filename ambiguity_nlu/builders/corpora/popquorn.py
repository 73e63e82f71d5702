"""POPQUORN's ratings of offensiveness. Its annotators' demographics are never read into a config."""

import polars as pl

from ambiguity_nlu.builders.own.own_annotations import published_annotations
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.builders.scheme import Scheme
from ambiguity_nlu.builders.sources import Sources
from ambiguity_nlu.data import Data
from ambiguity_nlu.readers import read_table

_SCHEME = Scheme("ordinal", "1..5", "How offensive is this comment, from 1 (not at all) to 5 (very)?")


def popquorn(name: str, sources: Sources, rules: Rules) -> Data:
    table = read_table(sources.path("popquorn/raw_data.csv")).select("instance_id", "user_id", "text", "offensiveness")
    columns = {"label": "offensiveness", "annotator": "user_id"}
    return published_annotations(name, table.with_columns(source=pl.lit("popquorn")), columns, _SCHEME, rules)
