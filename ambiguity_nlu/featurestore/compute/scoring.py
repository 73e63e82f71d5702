"""The surprisal of utterances: compute those that the store lacks, and read them back."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import polars as pl

from ambiguity_nlu.featurestore.compute.counts import Counts
from ambiguity_nlu.featurestore.compute.prompt_inputs import check_sizes
from ambiguity_nlu.featurestore.compute.row_writer import writing
from ambiguity_nlu.featurestore.compute.runner import Runner
from ambiguity_nlu.featurestore.models.model import Model
from ambiguity_nlu.featurestore.storage.tables.model_outputs import SURPRISAL
from ambiguity_nlu.progress import progress
from ambiguity_nlu.template import text_hash
from ambiguity_nlu.truncation import Truncation

if TYPE_CHECKING:
    from ambiguity_nlu.featurestore.engine.loaded import Loaded
    from ambiguity_nlu.featurestore.engine.scorer import TokenScores

SCORING_METHOD = 2
"""The first stored no entropy. Its surprisal still serves, unless the model's traits mark it outdated."""
Join = Literal["space", "newline", "none", "separate"]
"""What stands between a context and its utterance. `separate` is nothing, with each of the two tokenised alone."""


def score_utterances(
    runner: Runner,
    model: Model,
    contexts: Sequence[str],
    utterances: Sequence[str],
    join: Join,
    truncation: Truncation,
    entropy: bool = False,
) -> tuple[pl.DataFrame, Counts]:
    """A row of the `surprisal` table, in nats, for each utterance after its context, in the order asked."""
    check_sizes(contexts, "context")
    check_sizes(utterances, "utterance")
    hashed, decoder = cache(text_hash), model.kind == "decoder"
    columns = {
        "context_hash": map(hashed, contexts),
        "utterance_hash": map(hashed, utterances),
        "joined": (join if context and decoder else "separate" for context in contexts),
        "context": contexts,
        "utterance": utterances,
    }
    wanted = pl.DataFrame({name: pl.Series(list(values), dtype=pl.String) for name, values in columns.items()})
    wanted = wanted.with_columns(model_id=pl.lit(model.id), bos=pl.lit(runner.runtime.bos or not decoder))
    keys = wanted.drop("context", "utterance")
    distinct = wanted.unique(keys.columns, maintain_order=True)
    earliest = SCORING_METHOD if entropy or model.outdated("scores") else 1

    def stored() -> tuple[pl.DataFrame, pl.DataFrame]:
        """The rows that will do, and the utterances that have none."""
        rows = runner.store.lookup(SURPRISAL, keys if truncation else keys.with_columns(truncated=False))
        rows = rows.filter(pl.col("method") >= earliest).sort("truncated", "method").unique(keys.columns, keep="first")
        return rows, distinct.join(rows, on=keys.columns, how="anti", maintain_order="left")

    rows, lacking = stored()
    if lacking.height:
        runner.store.folder.create()
        with runner.running(model, head=True) as loaded:
            if (lacking := stored()[1]).height:  # Another thread may have come first.
                _run(runner, loaded, lacking.to_dicts(), join, bool(truncation))
        rows = stored()[0]
    counts = Counts(lacking.height, distinct.height - lacking.height, "utterances")
    return keys.join(rows, on=keys.columns, how="left", maintain_order="left"), counts


def _run(runner: Runner, loaded: Loaded, rows: list[dict[str, Any]], join: str, truncate: bool) -> None:
    from ambiguity_nlu.featurestore.engine import scorer, utterances, vocabulary

    texts = [(row["context"], row["utterance"]) for row in rows]
    inputs = utterances.tokenise(loaded, texts, join, truncate, runner.runtime.bos)
    boundaries = vocabulary.boundaries(loaded)
    piece = cache(lambda token: loaded.tokenizer.decode([token], clean_up_tokenization_spaces=False))

    with progress("Scoring", len(rows), "utterances") as advance, writing(runner.store, SURPRISAL, advance) as add:

        def emit(number: int, scores: TokenScores) -> None:
            tokens, words = inputs[number].tokens, re.findall(r"\S+", rows[number]["utterance"], re.ASCII)
            scores = scores if inputs[number].prompt else _from_the_second(scores, len(tokens))
            pieces, starts = list(map(piece, tokens)), boundaries[tokens]
            row: dict[str, Any] = {"tokens": pieces, "token_surprisal": _nulled(np.abs(scores.tokens))}
            row |= {"token_entropy": _nulled(scores.entropies), "words": words}
            sizes = np.diff(utterances.word_edges(pieces, starts)).tolist()
            # Some tokenizers mark a word's end instead of its start, or drop whole words.
            by_word = {
                "word_tokens": sizes,
                "word_surprisal": _nulled(utterances.word_surprisal(pieces, starts, scores)),
            }
            row |= by_word if len(sizes) == len(words) else dict.fromkeys(by_word)
            add(rows[number] | row | {"truncated": inputs[number].truncated, "method": SCORING_METHOD})

        # With nothing before it, the first token is the prompt. Any token stands in where no other follows.
        pairs = [
            (each.prompt, each.tokens) if each.prompt else (each.tokens[:1], each.tokens[1:] or [0]) for each in inputs
        ]
        scorer.score(loaded, pairs, emit, boundaries)


def _from_the_second(scores: TokenScores, tokens: int) -> TokenScores:
    """The scores of a text whose first token nothing predicts."""

    def shifted(values: np.ndarray, size: int) -> np.ndarray:
        return np.concatenate([[np.nan], values])[:size]

    return replace(
        scores,
        tokens=shifted(scores.tokens, tokens),
        entropies=shifted(scores.entropies, tokens),
        boundaries=shifted(scores.boundaries, tokens + 1),
    )


def _nulled(values: Any) -> list[Any]:
    return [None if value != value else value for value in np.asarray(values).tolist()]
