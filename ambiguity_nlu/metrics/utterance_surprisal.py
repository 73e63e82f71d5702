"""Surprisal, -log p(token | all before it), by token, word and utterance, in and out of context."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.compute.scoring import Join
from ambiguity_nlu.featurestore.models.model import Model
from ambiguity_nlu.featurestore.store import FeatureStore
from ambiguity_nlu.progress import note
from ambiguity_nlu.truncation import UNCUT, Truncation

POWERS = (0.5, 1.5, 2.0, 2.5, 3.0, 3.5, 4.0)
MOST_POWER = 20
UNITS = {"nats": 1.0, "bits": math.log(2)}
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
class Scored:
    ids: pl.Series
    conditions: dict[str, pl.DataFrame]
    """Rows of the `surprisal` table in the order of `ids`, by the suffix of their columns: none, or ALONE."""

    def utterances(self, powers: Sequence[float] = POWERS) -> pl.DataFrame:
        summaries = {"tokens": pl.col("token_surprisal")} | aggregates(pl.col("token_surprisal"), powers)
        parts = [
            rows.select(**summaries).select(pl.all().name.suffix(suffix)) for suffix, rows in self.conditions.items()
        ]
        return self.ids.to_frame().with_columns(column for part in parts for column in part)

    def words(self) -> pl.DataFrame:
        """A word is what stands between spaces."""
        values = {f"surprisal{suffix}": rows["word_surprisal"] for suffix, rows in self.conditions.items()}
        rows = self.ids.to_frame().with_columns(word=self.conditions[""]["words"], **values)
        if (unaligned := rows.filter(pl.any_horizontal(pl.col(*values).is_null()))).height:
            note(
                f"The tokens of {unaligned.height:,} utterances, such as {unaligned['id'][0]!r}, do not part at their "
                "spaces, so their words have no values. The token and utterance levels have them."
            )
        nulls = pl.lit(None, pl.Float64).repeat_by(pl.col("word").list.len())
        return _numbered(rows.with_columns(pl.col(*values).fill_null(nulls)))

    def tokens(self) -> pl.DataFrame:
        """Each condition has rows of its own, as a space before the utterance can change its tokens."""
        return pl.concat(
            _numbered(rows.select(self.ids, token="tokens", surprisal="token_surprisal")).insert_column(
                1, pl.lit(not suffix).alias("in_context")
            )
            for suffix, rows in self.conditions.items()
        )


def _numbered(rows: pl.DataFrame) -> pl.DataFrame:
    position = pl.int_ranges(pl.nth(1).list.len())
    return rows.select("id", position.alias("position"), pl.exclude("id")).explode("position", *rows.columns[1:])


def score(
    store: FeatureStore,
    data: Data,
    model: Model,
    join: Join | None = None,
    truncation: Truncation = UNCUT,
    out_of_context: bool = True,
    unit: str = "nats",
) -> Scored:
    """Score each utterance of psychometric data. `join` defaults to a line break in dialogue, and else a space."""
    join = join or ("newline" if data.task == "dialogue" else "space")
    contexts, utterances, size = data.rows["context"].to_list(), data.rows["utterance"].to_list(), data.rows.height
    suffixes = ["", ALONE][: 1 + out_of_context]
    contexts += [""] * size * out_of_context
    rows = store.surprisal(model, contexts, utterances * len(suffixes), join, truncation)
    if cut := rows["truncated"].sum():
        note(f"{data.name}: the contexts of {cut:,} utterances were cut from the left to fit the model's window.")
    rows = rows.with_columns(pl.col("token_surprisal", "word_surprisal") / UNITS[unit])
    return Scored(data.rows["id"], {suffix: rows.slice(part * size, size) for part, suffix in enumerate(suffixes)})
