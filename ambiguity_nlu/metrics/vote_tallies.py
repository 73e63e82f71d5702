"""A record of annotations as numbers: who gave which answer to which item, and how many gave each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from ambiguity_nlu.data import Data
from ambiguity_nlu.stats.reliability import VotePatterns


@dataclass(frozen=True)
class Tallies:
    """An answer is one label, or the whole set where an annotator gave several."""

    data: Data
    annotations: pl.DataFrame

    @cached_property
    def has_sets(self) -> bool:
        return bool((self.annotations["labels"].list.len() > 1).any())

    @cached_property
    def answers(self) -> list[str]:
        sets = set(self._as_text.unique()) if self.has_sets else set()
        return [*self.data.task_labels, *sorted(sets - set(self.data.task_labels))]

    @property
    def values(self) -> np.ndarray | None:
        """Each answer's place on the scale, where answers have an order."""
        if self.has_sets or not (self.data.label_values or self.data.scale != "nominal"):
            return None
        return np.array(self.data.label_values or range(len(self.answers)), dtype=np.float64)

    @cached_property
    def given(self) -> pl.DataFrame:
        """`item` (a row number), `annotator` and `answer` (a position in `answers`), for each annotation."""
        answer = self._as_text.cast(pl.Enum(self.answers)) if self.has_sets else self.annotations["labels"].explode()
        item = pl.col("id").cast(pl.Enum(self.data.rows["id"])).to_physical().cast(pl.UInt32)
        return self.annotations.select("annotator", item=item, answer=answer.to_physical().cast(pl.Int64))

    @cached_property
    def cells(self) -> pl.DataFrame:
        """`item`, `answer` and its `votes`, in that order."""
        if self.has_sets or self.data.rows["votes"].has_nulls():
            return self.given.group_by("item", "answer").agg(votes=pl.len().cast(pl.Int64)).sort("item", "answer")
        counts = self.data.rows["votes"].list.to_array(len(self.answers)).to_numpy()
        item, answer = np.nonzero(counts)
        return pl.DataFrame({"item": item.astype(np.uint32), "answer": answer, "votes": counts[item, answer]})

    @cached_property
    def _as_text(self) -> pl.Series:
        return self.annotations["labels"].list.sort().cast(pl.List(pl.String)).list.join(" + ")

    def patterns(self) -> VotePatterns | None:
        """Of the items that have two annotations or more. None where there is no such item."""
        paired = self.cells.filter(pl.col("votes").sum().over("item") > 1)
        if paired.is_empty():
            return None
        by_item = paired.group_by("item").agg("answer", "votes")
        distinct = by_item.group_by("answer", "votes").agg(items=pl.len()).sort("answer", "votes")
        cells = distinct.with_row_index("pattern").explode("answer", "votes")
        pattern, answer, votes = (cells[name].cast(pl.Int64).to_numpy() for name in ("pattern", "answer", "votes"))
        return VotePatterns(pattern, answer, votes, distinct["items"].to_numpy())

    def value(self) -> pl.Expr:
        """The number that `answer` stands for."""
        return pl.lit(pl.Series(self.values)).gather(pl.col("answer"))
