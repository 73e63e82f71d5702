"""CLASP: each Wikipedia sentence, and its round trips through four languages, rated with and without its context."""

from ambiguity_nlu.builders.language_data import psychometric_data
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.builders.sources import Row, Sources
from ambiguity_nlu.data import Data


def clasp(name: str, sources: Sources, rules: Rules) -> Data:
    return psychometric_data(name, sources.csv("clasp/processed_ratings.csv", _item), "acceptability", 86)


def _item(record: dict[str, str]) -> Row:
    return {
        "id": f"{record['ID']}_{record['Language']}",
        "context_id": record["ID"],
        "context": record["Pre-Context"].strip(),
        "utterance": record["Sentence"].strip(),
        "judgements": [float(rating) for rating in record["With-Context Ratings"].split(",")],
        "judgements_without_context": [float(rating) for rating in record["Without-Context Ratings"].split(",")],
        "translated_through": record["Language"],
    }
