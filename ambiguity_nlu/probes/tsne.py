"""Figure 1 of the paper: where ambiguous rows lie among the clear ones, layer by layer."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from ambiguity_nlu.featurestore.storage.tables.probe_results import PROBE_TSNE
from ambiguity_nlu.probes.features import Features
from ambiguity_nlu.progress import progress

MAX_POINTS = 600
MAX_CLASSES = 5


def tsne(features: Features, layers: Sequence[int]) -> pl.DataFrame:
    """`layer`, `kind`, `ambiguous`, `x` and `y` for a sample of the first dataset's rows.

    Clear rows are named by their task label. Where that is NLI's, the ambiguous rows are those labelled entailment.
    For another column, rows are named by their class, or by the third of the numbers that they fall in.
    """
    store, points = features.store, _points(features.study.examples)
    key = {"points_id": features.id_with("tsne", MAX_POINTS), "model_id": features.model.id}
    known = {row["layer"]: row for row in store.lookup(PROBE_TSNE, pl.DataFrame([key])).iter_rows(named=True)}
    missing = [layer for layer in layers if layer not in known]
    with progress("t-SNE", len(missing), "layers") as advance:
        for layer in missing:
            x, y = _embed(features, layer, points["index"].to_list()).T.tolist()
            known[layer] = key | {"layer": layer, "x": x, "y": y, "snapshots": list(features.snapshots.values())}
            advance(1)
    if store.writable:
        store.append(PROBE_TSNE, [known[layer] for layer in missing])
    return pl.concat(
        points.select("kind", "ambiguous", layer=layer, x=pl.Series(known[layer]["x"]), y=pl.Series(known[layer]["y"]))
        for layer in layers
    )


def _points(examples: pl.DataFrame) -> pl.DataFrame:
    rows = examples.with_row_index().filter(config=examples["config"][0])
    if "target" in rows.columns:
        rows = rows.with_columns(
            label=None, gold=_thirds(rows["target"]) if rows["target"].dtype.is_float() else "target"
        )
    ambiguous, gold = pl.col("label").eq_missing(1), pl.col("gold")
    if rows.filter(ambiguous, gold == "entailment").height:
        rows = rows.filter(~ambiguous | (gold == "entailment"))
        name = "ambiguous, labelled entailment"
    else:
        name = "ambiguous"
    counts = rows["gold"].drop_nulls().value_counts().sort("count", "gold", descending=True)
    task_label = pl.when(gold.is_in(counts["gold"].head(MAX_CLASSES).implode())).then(gold)
    kind = pl.when(ambiguous).then(pl.lit(name)).otherwise(task_label.fill_null("other" if len(counts) else "clear"))
    picked = np.sort(np.random.default_rng(0).permutation(len(rows))[:MAX_POINTS])
    return rows[picked].select("index", kind=kind, ambiguous=ambiguous)


def _thirds(values: pl.Series) -> pl.Series:
    third = ((values.rank() - 0.5) * 3 / len(values)).cast(pl.Int64)
    return third.replace_strict({0: "1: lowest third", 1: "2: middle third", 2: "3: highest third"})


def _embed(features: Features, layer: int, rows: list[int]) -> np.ndarray:
    from sklearn.manifold import TSNE

    from ambiguity_nlu.probes.fitting import standardise

    x = standardise(features.read(layer), features.study)[0][rows].numpy()
    if not np.ptp(x, axis=0).any():
        return np.zeros((len(rows), 2))
    embedding = TSNE(perplexity=min(30, (len(rows) - 1) / 3), max_iter=500, random_state=0)
    return np.asarray(embedding.fit_transform(x))
