"""The psychometrics report: the correlation table, and the gains in log-likelihood."""

from typing import Any

import polars as pl

from ambiguity_nlu.metrics.predictive_power import Psychometrics
from ambiguity_nlu.reports import page
from ambiguity_nlu.reports.intervals import split_by
from ambiguity_nlu.reports.page import COLORS, Chart, Section
from ambiguity_nlu.reports.variability_page import distinct, legend, panels

STRONGEST = 15
"""Correlations listed for each response."""
TARGET = ("dataset", "response")


def psychometrics_sections(result: Psychometrics) -> list[Section]:
    sections = []
    if result.deltas.height:
        text = (
            "Each model is compared with one that has only the controls, on one observation for each rating or "
            "reading. delta_loglik and delta_r2 are the gains in log-likelihood and in R squared on all items. The "
            "held-out gains choose predictors and fit their weights on other contexts or passages than they score, so "
            "a useless predictor loses. A joint model has surprisal too, and over_surprisal is its held-out gain over "
            "surprisal alone."
        )
        charts = [_gains(result.deltas)]
        if (joint := result.deltas.drop_nulls("over_surprisal")).height:
            charts.append(_over_surprisal(joint))
        sections.append(Section("Gains", [text, *charts, *split_by(result.deltas, *TARGET)]))
    if result.best.height:
        text = (
            "The Spearman correlation of each dimension's best predictor with the items' mean response, with no "
            "controls, and a 95% interval that resamples contexts or passages. The best of several flatters itself: "
            "rho_held_out chooses on half of them and correlates on the other half."
        )
        drawn = [_correlation_table(result.best)] if result.best.height > 1 else []
        sections.append(Section("Correlations", [text, *drawn, *split_by(result.best, *TARGET)]))
    if result.correlations.height > result.best.height:
        rank = pl.col("rho").abs().rank("ordinal", descending=True).over(TARGET)
        strongest = result.correlations.filter(rank <= STRONGEST).sort(pl.struct(TARGET).rle_id(), rank)
        sections.append(Section("Strongest predictors", list(split_by(strongest, *TARGET))))
    return sections


def _labelled(rows: pl.DataFrame) -> pl.DataFrame:
    """With `target`: the response, and its dataset where there are several."""
    return rows.with_columns(
        target=pl.concat_str(TARGET if rows["dataset"].n_unique() > 1 else "response", separator=": ")
    )


def _correlation_table(best: pl.DataFrame) -> Chart:
    best = _labelled(best)
    datasets, dimensions = distinct(best, "target"), distinct(best, "dimension")
    with page.figure(2.2 + 1.75 * len(dimensions), 0.5 + 0.75 * len(datasets)) as figure:
        axes = figure.subplots()
        for row in best.iter_rows(named=True):
            x, y, rho = dimensions.index(row["dimension"]), datasets.index(row["target"]), row["rho"]
            axes.barh(y, 0.97, 0.94, x - 0.485, color=COLORS[rho > 0], alpha=0.7 * abs(rho))
            held_out = "" if row["rho_held_out"] is None else f"\nheld out {row['rho_held_out']:z.3f}"
            axes.text(x, y - 0.22, f"{rho:z.3f}", ha="center", va="center", size=12, weight="bold")
            axes.text(x, y + 0.18, f"{row['predictor']}{held_out}", ha="center", va="center", size=8)
        axes.set(xticks=range(len(dimensions)), xticklabels=dimensions, xlim=(-0.5, len(dimensions) - 0.5))
        axes.set(yticks=range(len(datasets)), yticklabels=datasets, ylim=(len(datasets) - 0.5, -0.5))
        axes.tick_params(length=0, labeltop=True, labelbottom=False)
        axes.spines[:].set_visible(False)
    caption = (
        "Spearman's rho between each response and the best predictor of each dimension, with no controls. Blue is "
        "negative and orange positive. The held-out value chooses the predictor on other contexts than it correlates."
    )
    return Chart("correlations", figure, "Correlation with the human responses", caption)


def _gains(deltas: pl.DataFrame) -> Chart:
    controls = "; ".join(distinct(deltas, "controls"))
    caption = (
        f"The gain in log-likelihood over a mixed model with only the controls ({controls}). "
        "Bars are fitted to all items. Points are held out, with 95% intervals. A joint model has surprisal too."
    )
    figure = _forest(deltas, "held_out", "gain in log-likelihood")
    return Chart("log-likelihood", figure, "What each predictor adds to the baseline", caption)


def _over_surprisal(joint: pl.DataFrame) -> Chart:
    caption = (
        "The held-out gain in log-likelihood from adding predictors to a model that has the controls and surprisal, "
        "with 95% intervals. An interval to the right of zero means that they add something."
    )
    figure = _forest(joint, "over_surprisal", "gain over surprisal")
    return Chart("over-surprisal", figure, "What the other predictors add to surprisal", caption)


def _forest(deltas: pl.DataFrame, value: str, label: str) -> Any:
    groups, models = _labelled(deltas).partition_by("target"), distinct(deltas, "model")
    with page.figure(min(9, 3 + 3 * len(groups)), 1.2 + 0.2 * len(models)) as figure:
        grid = panels(figure, [rows["target"][0] for rows in groups], sharey=True)
        for axes, rows in zip(grid, groups, strict=True):
            places = [models.index(model) for model in rows["model"]]
            if value == "held_out":
                axes.barh(places, rows["delta_loglik"], 0.65, color=COLORS[5], label="on all items")
            points, low, high = (rows[value + end].cast(pl.Float64).to_numpy() for end in ("", "_low", "_high"))
            axes.hlines(places, low, high, "black", lw=1)
            axes.plot(points, places, "o", color="black", ms=4, label="held out, 95% interval")
            axes.axvline(0, color="black", linewidth=0.8)
            axes.set(yticks=range(len(models)), yticklabels=models, ylim=(len(models) - 0.5, -0.5), xlabel=label)
        legend(figure)
    return figure
