"""Log-probabilities of utterances and labels: compute those that the store lacks, and read them back."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.compute.row_writer import stored, writing
from ambiguity_nlu.featurestore.compute.sampling import language_model
from ambiguity_nlu.featurestore.models.runtime import Counts
from ambiguity_nlu.featurestore.storage.tables.declaration import Table
from ambiguity_nlu.featurestore.storage.tables.model_outputs import LABEL_SCORES, SURPRISAL
from ambiguity_nlu.progress import progress
from ambiguity_nlu.template import RAW, Template, text_hash

if TYPE_CHECKING:
    from ambiguity_nlu.featurestore.models.model import Model
    from ambiguity_nlu.featurestore.store import FeatureStore, ModelName, Templates

JOINS = ("space", "newline", "none", "separate")
"""What stands between a context and its utterance. `separate` is nothing, with each of the two tokenised alone."""


def surprisal(
    store: FeatureStore,
    contexts: Sequence[str],
    utterances: Sequence[str],
    model: ModelName,
    join: str = "space",
    truncate: bool = False,
) -> pl.DataFrame:
    """A row of the `surprisal` table, in nats, for each utterance after its context, in the order asked."""
    if join not in JOINS:
        raise BadInput(f"Unknown join {join!r}. Choose from: {', '.join(JOINS)}.")
    model = language_model(store, model)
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
    if (lacking := _lacking(store, SURPRISAL, wanted, keys, truncate)).height:
        _score_utterances(store, model, lacking.to_dicts(), join, truncate)
    return _in_order(store, SURPRISAL, keys, truncate)


def label_logprobs(
    store: FeatureStore,
    prompts: Sequence[str],
    labels: Sequence[str],
    model: ModelName,
    template: Templates = RAW,
    truncate: bool | str | None = False,
) -> np.ndarray:
    """[prompts, labels]: the log-probability of each whole label as the answer to each rendered prompt."""
    model, truncate = language_model(store, model), bool(truncate)
    templates = [template] * len(prompts) if isinstance(template, Template) else list(template)
    if not len(prompts) or not len(labels):
        return np.empty((len(prompts), len(labels)))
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
    if (lacking := _lacking(store, LABEL_SCORES, wanted, keys, truncate)).height:
        store.remember_templates(templates)
        for (chat,), rows in lacking.group_by("chat"):
            _score_labels(store, model, rows, bool(chat), truncate)
    return _in_order(store, LABEL_SCORES, keys, truncate)["logprob"].to_numpy().reshape(len(prompts), -1).copy()


def _lacking(
    store: FeatureStore, table: Table, wanted: pl.DataFrame, keys: pl.DataFrame, truncate: bool
) -> pl.DataFrame:
    distinct = wanted.unique(keys.columns, maintain_order=True)
    lacking = distinct.join(stored(store, table, keys, truncate), on=keys.columns, how="anti", maintain_order="left")
    if lacking.height:
        store.folder.create()
    store.counts += Counts(lacking.height, distinct.height - lacking.height)
    return lacking


def _in_order(store: FeatureStore, table: Table, keys: pl.DataFrame, truncate: bool) -> pl.DataFrame:
    # Beside longer labels a prompt may have been cut, where beside these it need not be.
    rows = stored(store, table, keys, truncate).sort("truncated").unique(keys.columns, keep="first")
    return keys.join(rows, on=keys.columns, how="left", maintain_order="left")


def _score_utterances(store: FeatureStore, model: Model, rows: list[dict[str, Any]], join: str, truncate: bool) -> None:
    from ambiguity_nlu.featurestore.engine import scorer, utterances, vocabulary

    loaded = model.load(head=True)
    inputs = utterances.tokenise(loaded, [(row["context"], row["utterance"]) for row in rows], join, truncate)
    boundaries = vocabulary.boundaries(loaded)
    piece = cache(lambda token: loaded.tokenizer.decode([token], clean_up_tokenization_spaces=False))

    with progress("Scoring", len(rows), "utterances") as advance, writing(store, SURPRISAL, advance) as add:

        def emit(number: int, scores: scorer.TokenScores) -> None:
            tokens, words = inputs[number].tokens, re.findall(r"\S+", rows[number]["utterance"], re.ASCII)
            pieces = list(map(piece, tokens))
            by_word = utterances.word_surprisal(pieces, boundaries[tokens], scores)
            # Some tokenizers mark a word's end instead of its start, or drop whole words.
            word_level = {"words": words, "word_surprisal": by_word if len(by_word) == len(words) else None}
            token_level = {"tokens": pieces, "token_surprisal": np.abs(scores.tokens).tolist()}
            add(rows[number] | token_level | word_level | {"truncated": inputs[number].truncated})

        scorer.score(loaded, [(each.prompt, each.tokens) for each in inputs], emit, boundaries)


def _score_labels(store: FeatureStore, model: Model, lacking: pl.DataFrame, chat: bool, truncate: bool) -> None:
    from ambiguity_nlu.featurestore.engine import scorer, utterances

    loaded = model.load(head=True)
    prompts, labels = (lacking[name].unique(maintain_order=True).to_list() for name in ("prompt", "label"))
    answers = dict(zip(prompts, utterances.tokenise_labels(loaded, prompts, labels, chat, truncate), strict=True))
    inputs = [answers[prompt][labels.index(label)] for prompt, label in lacking.select("prompt", "label").iter_rows()]
    rows = lacking.drop("prompt", "chat").to_dicts()

    with progress("Scoring", len(rows), "labels") as advance, writing(store, LABEL_SCORES, advance) as add:

        def emit(number: int, scores: scorer.TokenScores) -> None:
            add(rows[number] | {"logprob": float(scores.tokens.sum()), "truncated": inputs[number].truncated})

        scorer.score(loaded, [(each.prompt, each.tokens) for each in inputs], emit)
