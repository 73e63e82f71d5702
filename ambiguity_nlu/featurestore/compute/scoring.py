"""Log-probabilities of utterances and labels: compute those that the store lacks, and read them back."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any, Literal

import numpy as np
import polars as pl

from ambiguity_nlu.featurestore.compute.counts import Counts
from ambiguity_nlu.featurestore.compute.row_writer import stored, writing
from ambiguity_nlu.featurestore.compute.runner import Runner
from ambiguity_nlu.featurestore.models.model import Model
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables.declaration import Table
from ambiguity_nlu.featurestore.storage.tables.model_outputs import LABEL_SCORES, SURPRISAL
from ambiguity_nlu.progress import progress
from ambiguity_nlu.template import Template, Templates, text_hash
from ambiguity_nlu.truncation import Truncation

Join = Literal["space", "newline", "none", "separate"]
"""What stands between a context and its utterance. `separate` is nothing, with each of the two tokenised alone."""


def score_utterances(
    runner: Runner, model: Model, contexts: Sequence[str], utterances: Sequence[str], join: Join, truncation: Truncation
) -> tuple[pl.DataFrame, Counts]:
    """A row of the `surprisal` table, in nats, for each utterance after its context, in the order asked."""
    hashed = cache(text_hash)
    wanted = pl.DataFrame(
        {
            "model_id": [model.id] * len(contexts),
            "context_hash": list(map(hashed, contexts)),
            "utterance_hash": list(map(hashed, utterances)),
            "joined": [join if context and model.kind == "decoder" else "separate" for context in contexts],
            "context": list(contexts),
            "utterance": list(utterances),
        },
        schema_overrides=dict.fromkeys(("model_id", "context_hash", "utterance_hash", "joined"), pl.String),
    )
    keys = wanted.drop("context", "utterance")
    lacking, counts = _lacking(runner.store, SURPRISAL, wanted, keys, truncation)
    if lacking.height:
        _run_utterances(runner, model, lacking.to_dicts(), join, bool(truncation))
    return _in_order(runner.store, SURPRISAL, keys, truncation), counts


def score_labels(
    runner: Runner, model: Model, prompts: Sequence[str], labels: Sequence[str], template: Templates, cut: Truncation
) -> tuple[np.ndarray, Counts]:
    """[prompts, labels]: the log-probability of each whole label as the answer to each rendered prompt."""
    templates = [template] * len(prompts) if isinstance(template, Template) else list(template)
    if not len(prompts) or not len(labels):
        return np.empty((len(prompts), len(labels))), Counts()
    asked = pl.DataFrame(
        {
            "model_id": model.id,
            "prompt_hash": [text_hash(prompt) for prompt in prompts],
            "template": [each.name for each in templates],
            "template_hash": [each.hash for each in templates],
            "prompt": list(prompts),
            "chat": [each.chat for each in templates],
        }
    )
    wanted = asked.join(pl.DataFrame({"label": list(labels)}), how="cross", maintain_order="left_right")
    keys = wanted.drop("prompt", "chat")
    lacking, counts = _lacking(runner.store, LABEL_SCORES, wanted, keys, cut)
    for (chat,), rows in lacking.group_by("chat"):
        runner.store.remember_templates(templates)
        _run_labels(runner, model, rows, bool(chat), bool(cut))
    logprobs = _in_order(runner.store, LABEL_SCORES, keys, cut)["logprob"]
    return logprobs.to_numpy().reshape(len(prompts), -1).copy(), counts


def _lacking(
    store: Storage, table: Table, wanted: pl.DataFrame, keys: pl.DataFrame, truncation: Truncation
) -> tuple[pl.DataFrame, Counts]:
    distinct = wanted.unique(keys.columns, maintain_order=True)
    lacking = distinct.join(stored(store, table, keys, truncation), on=keys.columns, how="anti", maintain_order="left")
    if lacking.height:
        store.folder.create()
    return lacking, Counts(lacking.height, distinct.height - lacking.height)


def _in_order(store: Storage, table: Table, keys: pl.DataFrame, truncation: Truncation) -> pl.DataFrame:
    # Beside longer labels a prompt may have been cut, where beside these it need not be.
    rows = stored(store, table, keys, truncation).sort("truncated").unique(keys.columns, keep="first")
    return keys.join(rows, on=keys.columns, how="left", maintain_order="left")


def _run_utterances(runner: Runner, model: Model, rows: list[dict[str, Any]], join: str, truncate: bool) -> None:
    from ambiguity_nlu.featurestore.engine import scorer, utterances, vocabulary

    loaded = runner.load(model, head=True)
    inputs = utterances.tokenise(loaded, [(row["context"], row["utterance"]) for row in rows], join, truncate)
    boundaries = vocabulary.boundaries(loaded)
    piece = cache(lambda token: loaded.tokenizer.decode([token], clean_up_tokenization_spaces=False))

    with progress("Scoring", len(rows), "utterances") as advance, writing(runner.store, SURPRISAL, advance) as add:

        def emit(number: int, scores: scorer.TokenScores) -> None:
            tokens, words = inputs[number].tokens, re.findall(r"\S+", rows[number]["utterance"], re.ASCII)
            pieces = list(map(piece, tokens))
            by_word = utterances.word_surprisal(pieces, boundaries[tokens], scores)
            # Some tokenizers mark a word's end instead of its start, or drop whole words.
            word_level = {"words": words, "word_surprisal": by_word if len(by_word) == len(words) else None}
            token_level = {"tokens": pieces, "token_surprisal": np.abs(scores.tokens).tolist()}
            add(rows[number] | token_level | word_level | {"truncated": inputs[number].truncated})

        scorer.score(loaded, [(each.prompt, each.tokens) for each in inputs], emit, boundaries)


def _run_labels(runner: Runner, model: Model, lacking: pl.DataFrame, chat: bool, truncate: bool) -> None:
    from ambiguity_nlu.featurestore.engine import scorer, utterances

    loaded = runner.load(model, head=True)
    prompts, labels = (lacking[name].unique(maintain_order=True).to_list() for name in ("prompt", "label"))
    answers = dict(zip(prompts, utterances.tokenise_labels(loaded, prompts, labels, chat, truncate), strict=True))
    inputs = [answers[prompt][labels.index(label)] for prompt, label in lacking.select("prompt", "label").iter_rows()]
    rows = lacking.drop("prompt", "chat").to_dicts()

    with progress("Scoring", len(rows), "labels") as advance, writing(runner.store, LABEL_SCORES, advance) as add:

        def emit(number: int, scores: scorer.TokenScores) -> None:
            add(rows[number] | {"logprob": float(scores.tokens.sum()), "truncated": inputs[number].truncated})

        scorer.score(loaded, [(each.prompt, each.tokens) for each in inputs], emit)
