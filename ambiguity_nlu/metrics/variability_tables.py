"""What the per-context variability comes to: summaries, comparisons, and the contexts that a model gets most wrong."""

import numpy as np
import polars as pl

from ambiguity_nlu.metrics.production_variability import CONTROL, KEYS, STATISTICS, Variability
from ambiguity_nlu.stats import bootstrap


def summary(result: Variability, seed: int = 0) -> pl.DataFrame:
    """Means over contexts, with 95% intervals that resample contexts."""
    rows = []
    for keys, group in result.contexts.group_by(KEYS, maintain_order=True):
        defined = group.filter(pl.any_horizontal(pl.col(*STATISTICS).is_not_null()))
        rows.append(
            dict(zip(KEYS, keys, strict=True))
            | {"contexts": defined.height}
            | column_means(defined.select(STATISTICS), np.arange(defined.height), seed)
            | {"capped": group["capped"].mean(), "undefined": group["undefined"].sum()}
            | {"measured_with": group["measured_with"][0]}
        )
    return pl.DataFrame(rows).fill_nan(None)


def comparison(result: Variability, seed: int = 0) -> pl.DataFrame:
    """Each model and decoder minus the first one named, paired by context. Below zero it is closer to the humans."""
    rows = []
    models = result.contexts.filter(pl.col("d_w1").is_not_null(), pl.col("producer") != CONTROL)
    for (dataset, distance, name), group in models.group_by("dataset", "distance", "set", maintain_order=True):
        first, *others = group.partition_by("producer")
        for other in others:
            paired = other.join(first, on="id", suffix="_first", maintain_order="left")
            changes = paired.select(
                (pl.col(column) - pl.col(f"{column}_first")).alias(f"{column}_change")
                for column in ("abs_d_mu", "d_w1")
            )
            rows.append(
                dict(zip(KEYS, (dataset, distance, other["producer"][0], name), strict=True))
                | {"against": first["producer"][0], "contexts": paired.height}
                | column_means(changes, np.arange(changes.height), seed)
                | {"capped": other["capped"].mean(), "capped_against": first["capped"].mean()}
            )
    return pl.DataFrame(rows).fill_nan(None)


def worst(result: Variability, count: int = 3) -> pl.DataFrame:
    """For each of KEYS, the `count` contexts whose variability is most overestimated, and most underestimated."""
    ranked = (
        result.contexts.with_columns(group=pl.struct(KEYS).rle_id())
        .filter(pl.col("d_mu") != 0)
        .with_columns(estimate=pl.when(pl.col("d_mu") > 0).then(pl.lit("over")).otherwise(pl.lit("under")))
        .sort("group", "estimate", -pl.col("abs_d_mu"), maintain_order=True)
        .filter(pl.int_range(pl.len()).over("group", "estimate") < count)
    )
    humans = result.texts.unique(["dataset", "id"], keep="first").select("dataset", "id", humans="productions")
    return (
        ranked.join(result.texts, on=["dataset", "producer", "id"], maintain_order="left")
        .join(humans, on=["dataset", "id"], maintain_order="left")
        .select(*KEYS, "estimate", "id", "d_mu", "d_w1", "capped", "context", "humans", samples="productions")
    )


def pairs(result: Variability) -> pl.DataFrame:
    """Every pairwise distance, null where it is undefined."""
    measured = result.contexts.filter(pl.col("distances").list.len() > 0)
    return measured.select(*KEYS, "id", value="distances", capped="capped").explode("value")


def column_means(values: pl.DataFrame, groups: np.ndarray, seed: int) -> dict[str, float]:
    """Each column's mean, with COLUMN_low and COLUMN_high."""
    found = bootstrap.mean(values.to_numpy(), groups, seed=seed) if values.height else None
    return {
        f"{column}{suffix}": float(found[part][position]) if found else np.nan
        for position, column in enumerate(values.columns)
        for part, suffix in enumerate(("", "_low", "_high"))
    }
