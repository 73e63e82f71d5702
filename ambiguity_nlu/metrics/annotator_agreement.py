"""How far annotators agree: over the whole dataset, item by item, and annotator by annotator. See docs/agreement.md."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from ambiguity_nlu.data import Data
from ambiguity_nlu.metrics.vote_tallies import Tallies
from ambiguity_nlu.stats import reliability
from ambiguity_nlu.stats.bootstrap import Statistic

COEFFICIENTS = ("alpha_nominal", "alpha_ordinal", "alpha_interval", "fleiss_kappa")
MOST_VOTE_COLUMNS = 30
_NOT_THE_ITEMS_OWN = ("votes", "label", "gold", "why_undecided", "spread", "template", "prompt_hash")


@dataclass(frozen=True)
class Agreement:
    """Each table is made when it is first asked for."""

    data: Data
    seed: int = 0

    @cached_property
    def tallies(self) -> Tallies:
        assert self.data.annotations is not None
        return Tallies(self.data, self.data.annotations)

    @property
    def level(self) -> str:
        """The level of measurement that `alpha` and the order of the items follow."""
        return "nominal" if self.tallies.has_sets else self.data.scale

    @cached_property
    def summary(self) -> pl.DataFrame:
        """One row. A coefficient that does not apply is null."""
        patterns, given, labels = self.tallies.patterns(), self.tallies.annotations, self.data.rows["label"]
        found: dict[str, Any] = {}
        for name in COEFFICIENTS:
            statistic = self._statistics(patterns).get(name) if patterns else None
            bounded = patterns.interval(statistic, self.seed) if patterns and statistic else [np.nan] * 3
            found |= {name + end: float(value) for end, value in zip(("", "_low", "_high"), bounded, strict=True)}
        alpha = {f"alpha{end}": found[f"alpha_{self.level}{end}"] for end in ("", "_low", "_high")}
        counts = {
            "items": len(labels),
            "compared_items": int(patterns.items.sum()) if patterns else 0,
            "annotations": given.height,
            "annotators": given["annotator"].drop_nulls().n_unique() or None,
            "clear": (labels == 0).sum(),
            "ambiguous": (labels == 1).sum(),
            "undecided": labels.null_count(),
        }
        row = {"dataset": self.data.name, "scale": self.level} | alpha | counts | found
        return pl.DataFrame([row], schema_overrides={"annotators": pl.Int64}).fill_nan(None)

    def _statistics(self, patterns: reliability.VotePatterns) -> dict[str, Statistic]:
        statistics = {"alpha_nominal": reliability.nominal_alpha(patterns)}
        if self.tallies.values is not None:
            statistics["alpha_ordinal"] = reliability.ordinal_alpha(patterns, self.tallies.values)
            # The steps of a scale of words are not known to be equal, unless the user says so.
            if self.data.label_values or self.level == "interval":
                statistics["alpha_interval"] = reliability.interval_alpha(patterns, self.tallies.values)
        if self.level == "nominal" and np.ptp(patterns.sizes) == 0:
            statistics["fleiss_kappa"] = reliability.fleiss_kappa(patterns)
        return statistics

    @cached_property
    def items(self) -> pl.DataFrame:
        """Every item with its own columns, the most disputed first."""
        rows, tallies = self.data.rows, self.tallies
        name = pl.lit(pl.Series(tallies.answers)).gather(pl.col("answer"))
        # Between two numbers, a space alone would not show which is the count.
        form = "{} ×{}" if self.data.label_values else "{} {}"
        cells = tallies.cells.with_columns(text=pl.format(form, name, "votes"))
        if self.level == "nominal":
            cells = cells.sort("item", "votes", descending=[False, True], maintain_order=True)
        votes = pl.col("votes")
        cells = cells.with_columns(share=votes / votes.sum().over("item"))
        # Rounded, so that the same votes for other labels give the very same number, and tie.
        entropy = (pl.col("share") * (1 / pl.col("share")).log()).sum().round(12)
        counted = cells.group_by("item").agg(
            pl.col("text").str.join(", ").alias("votes"), annotations=votes.sum(), entropy=entropy
        )

        found = pl.select(item=pl.int_range(rows.height, dtype=pl.UInt32))
        found = found.join(counted, on="item", how="left", maintain_order="left").drop("item")
        found = found.with_columns(
            pl.col("annotations").fill_null(0),
            *([] if self.level == "nominal" else [rows["spread"]]),
            rows["label"].replace_strict({0: "clear", 1: "ambiguous"}, default=None, return_dtype=pl.String),
            *rows.select("gold", "why_undecided"),
        )
        if rows["votes"].count() and len(self.data.task_labels) <= MOST_VOTE_COLUMNS:
            by_label = enumerate(self.data.task_labels)
            found = found.with_columns(
                rows["votes"].list.get(place).alias(f"votes_{label}") for place, label in by_label
            )
        own = [column for column in rows if column.name not in _NOT_THE_ITEMS_OWN]
        own = [column.alias(f"file_{column.name}") if column.name in found.columns else column for column in own]
        dispute = "entropy" if self.level == "nominal" else "spread"
        order = [pl.col(dispute), pl.col("label") == "ambiguous"]
        return pl.DataFrame([*own, *found]).sort(order, descending=True, nulls_last=True, maintain_order=True)

    @cached_property
    def annotators(self) -> pl.DataFrame:
        """Each named annotator against the others on the same items, the lowest agreement first."""
        tallies = self.tallies
        others, same = pl.len().over("item").cast(pl.Int64) - 1, pl.len().over("item", "answer").cast(pl.Int64) - 1
        given = tallies.given.with_columns(agreement=pl.when(others > 0).then(same / others))
        given = given.with_columns(chance=pl.when(others > 0).then(pl.len().over("answer") / pl.len()))
        agreement, chance = pl.col("agreement").mean(), pl.col("chance").mean()
        measures = {
            "annotations": pl.len(),
            "compared": pl.col("agreement").count(),
            "agreement": agreement,
            "beyond_chance": (agreement - chance) / (1 - chance),
        }
        if self.level != "nominal":
            given = given.with_columns(value=tallies.value())
            theirs = (pl.col("value").sum().over("item") - pl.col("value")) / others
            given = given.with_columns(gap=pl.when(others > 0).then(pl.col("value") - theirs))
            measures |= {"distance": pl.col("gap").abs().mean(), "bias": pl.col("gap").mean()}
        found = given.drop_nulls("annotator").group_by("annotator").agg(**measures).fill_nan(None)
        worst_first = pl.col("agreement") if self.level == "nominal" else -pl.col("distance")
        return found.sort(worst_first.round(12), "annotator", nulls_last=True)
