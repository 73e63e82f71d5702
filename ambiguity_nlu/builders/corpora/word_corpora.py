"""UCL and Natural Stories, a word a row."""

import csv
from dataclasses import replace

import polars as pl

from ambiguity_nlu.builders.language_data import word_data
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.builders.sources import Row, Sources
from ambiguity_nlu.data import Data

UCL_RESPONSES = ("rating_mean", "cloze_p_smoothed", "N400", "RTfirstpass", "self_paced_reading_time")
_UCL_MEASURES = (
    *UCL_RESPONSES,
    *("rating_sd", "cloze_s", "competition", "ELAN", "LAN", "EPNP", "P600", "PNP"),
    *("RTfirstfix", "RTrightbound", "RTgopast", "is_start_end", "Subtlex_log10"),
)
"""The models' surprisals are not taken: those of the transformers are wrong for words of several tokens."""


def ucl(name: str, sources: Sources, rules: Rules) -> Data:
    """The source lacks each sentence's first word, which has no measures, so the words come from the sentences.

    The published surprisals leave out the last word's full stop, so that stands apart, in `closing`.
    """
    measured = sources.csv("ucl/all_measures.csv", _ucl_word)
    sentences = measured.unique("passage").sort(pl.col("passage").cast(pl.Int64))
    written = pl.col("sentence").str.split(" ")
    words = sentences.select("passage", position=pl.int_ranges(written.list.len()), written=written)
    words = words.explode("position", "written")
    last = pl.col("position") == pl.col("position").max().over("passage")
    rows = words.select(
        "passage",
        "position",
        word=pl.when(last).then(pl.col("written").str.strip_suffix(".")).otherwise("written"),
        closing=pl.when(last).then(pl.lit(".")).otherwise(pl.lit("")),
        context_length="position",
        length=pl.col("written").str.len_chars().cast(pl.Int64),
    ).join(measured.drop("sentence"), on=["passage", "position"], how="left", maintain_order="left")
    return replace(
        word_data(name, rows), language="en", roles={"response": list(UCL_RESPONSES), "closing": ["closing"]}
    )


def natural_stories(name: str, sources: Sources, rules: Rules) -> Data:
    rows = sources.csv("natural-stories/all_stories.tok", _story_word, delimiter="\t", quoting=csv.QUOTE_NONE)
    return replace(word_data(name, rows), language="en")


def _ucl_word(record: dict[str, str]) -> Row:
    place = {"passage": record["sent_id"], "position": int(record["context_length"]), "sentence": record["sentence"]}
    measures = {name: float(record[name]) if record[name] not in ("", "NA") else None for name in _UCL_MEASURES}
    return place | measures | {"cloze_entropy": float(record["entropy"])}


def _story_word(record: dict[str, str]) -> Row:
    return {"passage": record["item"], "position": int(record["zone"]), "word": record["word"]}
