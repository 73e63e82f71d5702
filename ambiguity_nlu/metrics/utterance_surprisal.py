"""Surprisal, -log p(token | all before it), by token, word and utterance, in and out of context."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from ambiguity_nlu.catalog.generation import NEXT_WORD
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.compute.passages import Window
from ambiguity_nlu.featurestore.compute.scoring import Join
from ambiguity_nlu.featurestore.models.model import Model
from ambiguity_nlu.featurestore.store import FeatureStore
from ambiguity_nlu.progress import note
from ambiguity_nlu.truncation import UNCUT, Truncation

POWERS = (0.5, 1.5, 2.0, 2.5, 3.0, 3.5, 4.0)
MOST_POWER = 20
UNITS = {"nats": 1.0, "bits": math.log(2)}
MOST_OPENING = 8
"""More tokens than any model reads before a text."""
IN_NATS = ("token_surprisal", "token_entropy", "word_surprisal")
ALONE = "_out_of_context"
"""The suffix of a column that was computed from the empty context."""


def aggregates(tokens: pl.Expr, powers: Sequence[float] = POWERS) -> dict[str, pl.Expr]:
    """Each summary of a list of token surprisals, by its column's name. The variance is the population's."""
    for power in powers:
        if not 0 < power <= MOST_POWER:
            raise BadInput(f"A power of surprisal is above 0 and at most {MOST_POWER}, not {power:g}.")
    plain = {"sum": tokens.list.sum(), "mean": tokens.list.mean(), "max": tokens.list.max()}
    raised = {f"power_{power:g}": tokens.list.eval(pl.element().pow(power)).list.sum() for power in powers}
    return plain | {"variance": tokens.list.var(ddof=0)} | raised


@dataclass(frozen=True)
class Scoring:
    """How utterances are scored."""

    join: Join | None = None
    """By default a line break in dialogue, and else a space."""
    truncation: Truncation = UNCUT
    out_of_context: bool = True
    unit: str = "nats"
    boundary_correction: bool = True
    window: int | None = None
    least_context: int | None = None


@dataclass(frozen=True)
class Scored:
    ids: pl.Series
    conditions: dict[str, pl.DataFrame]
    """Rows of the `surprisal` table in the order of `ids`, by the suffix of their columns: none, or ALONE."""
    boundary_correction: bool
    notes: list[str]

    def utterances(self, powers: Sequence[float] = POWERS) -> pl.DataFrame:
        scored = pl.col("token_surprisal").list.drop_nulls()
        summaries = {"tokens": scored.list.len()} | aggregates(scored, powers)
        parts = [
            rows.select(**summaries).select(pl.all().name.suffix(suffix)) for suffix, rows in self.conditions.items()
        ]
        return self.ids.to_frame().with_columns(column for part in parts for column in part)

    def words(self) -> pl.DataFrame:
        """A word is what stands between spaces. Its entropy is that of the distribution for its first token."""
        inside = self.conditions[""]
        if (unaligned := self.ids.filter(inside["word_tokens"].is_null())).len():
            note(
                f"The tokens of {len(unaligned):,} texts, such as {unaligned[0]!r}, do not part at their spaces, so "
                "their words have no values. The token and utterance levels have them."
            )
        words = _numbered(inside.select(self.ids, word="words")).hstack(self._by_word(inside))
        if ALONE in self.conditions:
            words = words.with_columns(self._by_word(self.conditions[ALONE])["surprisal"].alias(f"surprisal{ALONE}"))
        return words

    def tokens(self) -> pl.DataFrame:
        """Each condition has rows of its own, as a space before the utterance can change its tokens."""
        return pl.concat(
            _numbered(
                rows.select(self.ids, token="tokens", surprisal="token_surprisal", entropy="token_entropy")
            ).insert_column(1, pl.lit(not suffix).alias("in_context"))
            for suffix, rows in self.conditions.items()
        )

    def _by_word(self, rows: pl.DataFrame) -> pl.DataFrame:
        parted = rows["word_tokens"].is_not_null() & rows["word_surprisal"].is_not_null()
        values = np.full((2, int(rows["words"].list.len().sum())), np.nan)
        if parted.any():
            sizes, tokens, entropies, corrected = (
                rows[name].filter(parted).explode().to_numpy()
                for name in ("word_tokens", "token_surprisal", "token_entropy", "word_surprisal")
            )
            firsts = np.cumsum(sizes, dtype=np.int64) - sizes
            surprisal = corrected if self.boundary_correction else np.add.reduceat(tokens, firsts)
            values[:, np.repeat(parted.to_numpy(), rows["words"].list.len())] = surprisal, entropies[firsts]
        return pl.DataFrame({"surprisal": values[0], "entropy": values[1]}).fill_nan(None)


def _numbered(rows: pl.DataFrame) -> pl.DataFrame:
    position = pl.int_ranges(pl.nth(1).list.len())
    return rows.select("id", position.alias("position"), pl.exclude("id")).explode("position", *rows.columns[1:])


def score(store: FeatureStore, data: Data, model: Model, scoring: Scoring, entropy: bool = False) -> Scored:
    """Score each utterance of psychometric data. One that may not fit the window goes through a sliding one."""
    join = scoring.join or ("newline" if data.task == "dialogue" else "space")
    window = Window.of(model, scoring.window, scoring.least_context)
    suffixes, size = ["", ALONE] if scoring.out_of_context else [""], data.rows.height
    asked = data.rows.select("context", "utterance")
    if scoring.out_of_context:
        asked = pl.concat([asked, asked.with_columns(context=pl.lit(""))])
    # No text has more tokens than bytes, so this is known without a tokenizer.
    sliding = asked["utterance"].str.len_bytes() + MOST_OPENING > window.tokens
    always = bool(scoring.window or scoring.least_context) or data.task == NEXT_WORD
    sliding = (sliding | always) & (model.kind == "decoder")

    parts, notes = [], []
    for (slides,), own in asked.with_row_index("row").group_by(sliding.alias("sliding"), maintain_order=True):
        contexts, texts = own["context"].to_list(), own["utterance"].to_list()
        if slides:
            found = store.passages(model, contexts, texts, join, window)
            if slid := own.filter(found["slid"])["utterance"].n_unique():
                notes.append(
                    f"The window of {window.tokens:,} tokens slides over {slid:,} of the texts, so that each "
                    f"token beyond the first window is scored after at least {window.least_context:,} others."
                )
        else:
            found = store.surprisal(model, contexts, texts, join, scoring.truncation, entropy)
            if cut := found["truncated"].sum():
                notes.append(f"The contexts of {cut:,} utterances were cut from the left to fit the model's window.")
        parts.append(found.select(own["row"], "tokens", "words", "word_tokens", *IN_NATS))
    rows = pl.concat(parts, how="vertical_relaxed").sort("row").with_columns(pl.col(IN_NATS) / UNITS[scoring.unit])
    if rows["token_surprisal"].list.first().has_nulls():
        notes.append("Without BOS, the first token of a text that has no context is not scored, and counts nowhere.")
    conditions = {suffix: rows.slice(part * size, size) for part, suffix in enumerate(suffixes)}
    return Scored(data.rows["id"], conditions, scoring.boundary_correction, [f"{data.name}: {each}" for each in notes])
