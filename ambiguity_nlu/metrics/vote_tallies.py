"""A record of annotations as numbers: who gave which answer to which item, and how many gave each."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ambiguity_nlu.data import Data
from ambiguity_nlu.stats.reliability import VotePatterns


@dataclass(frozen=True)
class Tallies:
    """An answer is one label, or the whole set where an annotator gave several."""

    given: pl.DataFrame
    """`item` (a row number), `annotator` and `answer` (a position in `answers`), for each annotation."""
    cells: pl.DataFrame
    """`item`, `answer` and its `votes`, in that order."""
    answers: list[str]
    values: np.ndarray | None
    """Each answer's place on the scale, where answers have an order."""
    has_sets: bool

    @classmethod
    def of(cls, data: Data) -> "Tallies":
        assert data.annotations is not None
        labels, answers = data.annotations["labels"], list(data.task_labels)
        values = None
        if has_sets := bool((labels.list.len() > 1).any()):
            sets = labels.list.sort().cast(pl.List(pl.String)).list.join(" + ")
            answers += sorted(set(sets.unique()) - set(answers))
            answer = sets.cast(pl.Enum(answers))
        else:
            answer = labels.explode()
            if data.label_values or data.scale != "nominal":
                values = np.array(data.label_values or range(len(answers)), dtype=np.float64)
        item = pl.col("id").cast(pl.Enum(data.rows["id"])).to_physical().cast(pl.UInt32)
        given = data.annotations.select("annotator", item=item, answer=answer.to_physical().cast(pl.Int64))
        cells = given.group_by("item", "answer").agg(votes=pl.len().cast(pl.Int64)).sort("item", "answer")
        return cls(given, cells, answers, values, has_sets)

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
