"""Wallbridge et al.'s acceptability ratings of dialogue responses. Their lists are Python literals, not JSON."""

from ast import literal_eval

from ambiguity_nlu.builders.language_data import psychometric_data
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.builders.sources import Row, Sources
from ambiguity_nlu.data import Data


def switchboard(name: str, sources: Sources, rules: Rules) -> Data:
    return psychometric_data(name, sources.csv("switchboard/switchboard_results_is.csv", _item), "acceptability", 49)


def dailydialog(name: str, sources: Sources, rules: Rules) -> Data:
    return psychometric_data(name, sources.csv("dailydialog/dailydialog_results_is.csv", _item), "acceptability", 41)


def _item(record: dict[str, str]) -> Row:
    return {
        "id": record["q_id"],
        "context_id": record["q_id"].rsplit("_", 2)[0],
        "context": "\n".join(turn.strip() for turn in literal_eval(record["context_text"])),
        "utterance": record["response_text"].strip(),
        "judgements": [float(score) for score in literal_eval(record["all_score"])],
        "true_continuation": bool(float(record["target"])),
    }
