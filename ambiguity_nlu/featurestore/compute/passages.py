"""Scores of texts of any length: compute the windows that the store lacks, and put each text together again."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from ambiguity_nlu.checks import check_range
from ambiguity_nlu.featurestore.compute.counts import Counts
from ambiguity_nlu.featurestore.compute.prompt_inputs import check_sizes
from ambiguity_nlu.featurestore.compute.row_writer import writing
from ambiguity_nlu.featurestore.compute.runner import Runner
from ambiguity_nlu.featurestore.compute.scoring import Join
from ambiguity_nlu.featurestore.models.model import Model
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables.passage_scores import PASSAGE_SCORES
from ambiguity_nlu.progress import progress
from ambiguity_nlu.template import text_hash

METHOD = 1
USUAL_WINDOW = 4096
"""A model's own window can be so long that its memory would grow with any text that a user has."""
TEXT = ("model_id", "context_hash", "utterance_hash", "joined", "bos", "method")
BY_TOKEN = ("tokens", "token_surprisal", "token_entropy", "begins_word", "correction")


@dataclass(frozen=True)
class Window:
    tokens: int
    """The most that the model reads at once, BOS included."""
    least_context: int
    """Once the window slides, every token is scored after at least this many."""

    @classmethod
    def of(cls, model: Model, tokens: int | None = None, least_context: int | None = None) -> "Window":
        check_range("window", tokens, 3, model.max_tokens)
        tokens = tokens or min(model.max_tokens, USUAL_WINDOW)
        check_range("least_context", least_context, 1, tokens - 2)
        return cls(tokens, least_context or tokens // 2)


def score_passages(
    runner: Runner, model: Model, contexts: Sequence[str], texts: Sequence[str], join: Join, window: Window
) -> tuple[pl.DataFrame, Counts]:
    """For each text after its context, in order, a row like those of the `surprisal` table, and whether it `slid`."""
    check_sizes(contexts, "context")
    check_sizes(texts, "text")
    wanted = pl.DataFrame({"context": contexts, "utterance": texts}).with_columns(
        model_id=pl.lit(model.id),
        context_hash=pl.Series(map(text_hash, contexts)),
        utterance_hash=pl.Series(map(text_hash, texts)),
        joined=pl.Series([join if context else "separate" for context in contexts]),
        bos=runner.runtime.bos,
        method=pl.lit(METHOD, pl.Int32),
    )
    distinct = wanted.unique(TEXT, maintain_order=True)
    held = _held(runner.store, distinct, window)
    lacking = distinct.join(held.filter(pl.len().over(TEXT) == pl.col("parts")), on=TEXT, how="anti")
    if lacking.height:
        runner.store.folder.create()
        done = set(held.select("context_hash", "utterance_hash", "part").iter_rows())
        _run(runner, model, lacking.sort(TEXT).to_dicts(), done, join, window)
        held = _held(runner.store, distinct, window)
    slid = pl.col("window_tokens").first() > 0
    whole = held.sort("part").group_by(TEXT).agg(pl.col(BY_TOKEN).explode(), slid=slid)
    rows = wanted.join(whole, on=TEXT, maintain_order="left")
    words = pl.DataFrame(
        [_by_word(row) for row in rows.drop("tokens", "token_entropy").iter_rows(named=True)],
        schema={"words": pl.List(pl.String), "word_surprisal": pl.List(pl.Float64), "word_tokens": pl.List(pl.Int32)},
    )
    counts = Counts(lacking.height, distinct.height - lacking.height, "passages")
    rows = rows.select("tokens", "token_surprisal", "token_entropy", "slid").hstack(words)
    return rows.with_columns(pl.col(pl.List(pl.Float64)).list.eval(pl.element().fill_nan(None))), counts


def _held(store: Storage, texts: pl.DataFrame, window: Window) -> pl.DataFrame:
    same = (pl.col("window_tokens") == window.tokens) & (pl.col("least_context") == window.least_context)
    fits = (pl.col("window_tokens") == 0) & (pl.col("length") <= window.tokens)
    return store.lookup(PASSAGE_SCORES, texts.select(TEXT)).filter(same | fits)


def _by_word(row: dict[str, Any]) -> dict[str, Any]:
    words, firsts = re.findall(r"\S+", row["utterance"], re.ASCII), np.flatnonzero(row["begins_word"])
    # Some tokenizers mark a word's end instead of its start, or drop whole words.
    if len(firsts) != len(words):
        return {"words": words}
    corrected = np.array(row["token_surprisal"], float) + np.array(row["correction"], float)
    sizes = np.diff(firsts, append=len(corrected))
    return {
        "words": words,
        "word_surprisal": np.add.reduceat(corrected, firsts).tolist(),
        "word_tokens": sizes.tolist(),
    }


def _run(
    runner: Runner, model: Model, texts: list[dict[str, Any]], done: set[tuple[Any, ...]], join: Join, window: Window
) -> None:
    bos = runner.runtime.bos
    with runner.running(model, head=True) as loaded:
        from ambiguity_nlu.featurestore.engine import windows

        pairs = [(text["context"], text["utterance"]) for text in texts]
        passages = windows.plan(loaded, pairs, join, window.tokens, window.least_context, bos)
        jobs, keys = [], []
        for text, passage in zip(texts, passages, strict=True):
            slid = passage.length > window.tokens
            key = {name: text[name] for name in TEXT} | {"parts": len(passage.spans), "length": passage.length}
            key |= {"window_tokens": window.tokens * slid, "least_context": window.least_context * slid}
            for part, span in enumerate(passage.spans):
                if (text["context_hash"], text["utterance_hash"], part) not in done:
                    jobs.append((passage, span))
                    written = {name: None if part else text[name] for name in ("context", "utterance")}
                    keys.append(key | written | {"part": part})

        with (
            progress("Scoring", len(jobs), "windows") as advance,
            writing(runner.store, PASSAGE_SCORES, advance) as add,
        ):
            windows.score_spans(loaded, jobs, bos, lambda number, scores: add(keys[number] | vars(scores)))
