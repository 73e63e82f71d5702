"""Provo and Brown by sentence. The fields that end in `_NO` have their outlier readings removed."""

from typing import Any

from ambiguity_nlu.builders.language_data import psychometric_data
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.builders.sources import Row, Sources
from ambiguity_nlu.data import Data


def provo(name: str, sources: Sources, rules: Rules) -> Data:
    return psychometric_data(name, sources.json_lines("provo/provo_rt.jsonl", _sentence), "reading-time", 60)


def brown(name: str, sources: Sources, rules: Rules) -> Data:
    return psychometric_data(name, sources.json_lines("brown/brown_rt.jsonl", _sentence), "reading-time", 63)


def _sentence(record: dict[str, Any]) -> Row:
    return {
        "id": record["id"],
        "context_id": str(record["text_id_"]),
        "context": record["context"],
        "utterance": record["target"],
        "judgements": [float(time) for time in record["time_sum_list_NO"]],
        "response": float(record["time_mean_NO"]),
        "controls": [float(words) for words in record["time_count_nonzero_list_NO"]],
    }
