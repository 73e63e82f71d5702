"""GoEmotions, with its 28 emotions mapped to three sentiments."""

import json

import polars as pl

from ambiguity_nlu.builders.assembly import task_data
from ambiguity_nlu.builders.labels import from_sets
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.builders.sources import Row, Sources, reading
from ambiguity_nlu.catalog.templates import TASK_LABELS
from ambiguity_nlu.data import Data


def goemotions(name: str, sources: Sources, rules: Rules) -> Data:
    items = labelled(comments(sources).unique("text", keep="last", maintain_order=True))
    return task_data(name, items, "sentiment")


def comments(sources: Sources) -> pl.DataFrame:
    emotions = sources.lines("goemotions/emotions.txt")
    with reading(path := sources.path("goemotions/sentiment_mapping.json")):
        groups = json.loads(path.read_bytes()) | {"neutral": ["neutral"]}
    sentiments = {emotion: sentiment for sentiment, members in groups.items() for emotion in members}

    def comment(record: dict[str, str]) -> Row:
        labels = [sentiments[emotions[int(number)]] for number in record["emotions"].split(",")]
        return {"id": record["id"], "text": record["text"].strip(), "label_set": labels, "source": "goemotions"}

    return pl.concat(
        sources.csv(f"goemotions/{split}.tsv", comment, delimiter="\t", fieldnames=["text", "emotions", "id"])
        for split in ("train", "dev", "test")
    )


def labelled(items: pl.DataFrame) -> pl.DataFrame:
    # The map's "ambiguous" group is four emotions, such as surprise, that have no sentiment. It is not disagreement.
    return from_sets(items.filter(~pl.col("label_set").list.contains("ambiguous")), TASK_LABELS["sentiment"])
