"""The psychometrics report: the correlation table, and the gains in log-likelihood."""

import polars as pl

from ambiguity_nlu.metrics.predictive_power import Psychometrics
from ambiguity_nlu.reports import page
from ambiguity_nlu.reports.intervals import split_by
from ambiguity_nlu.reports.page import COLORS, Caution, Chart, Section
from ambiguity_nlu.reports.variability_page import distinct, legend, panels

STRONGEST = 60
"""Correlations listed for each dataset."""


def psychometrics_sections(result: Psychometrics) -> list[Section]:
    sections = [Section("Notes", [Caution(text) for text in result.notes])] if result.notes else []
    if result.best.height:
        text = (
            "The Spearman correlation of each dimension's best predictor with the items' mean response, with a 95% "
            "interval that resamples contexts. The best of several flatters itself: rho_held_out chooses on half the "
            "contexts and correlates on the other half."
        )
        sections.append(
            Section("Correlations", [text, _correlation_table(result.best), *split_by(result.best, "dataset")])
        )
    if result.deltas.height:
        text = (
            "The gain in log-likelihood over a mixed model without the predictors, on one observation for each rating "
            "or reading. A joint model has surprisal too. The held-out gain chooses predictors and fits their weights "
            "on other contexts than it scores, so a useless predictor loses."
        )
        sections.append(
            Section("Log-likelihood", [text, _gains(result.deltas), *split_by(result.deltas, "dataset", digits=1)])
        )
    rank = pl.col("rho").abs().rank("ordinal", descending=True).over("dataset")
    strongest = result.correlations.filter(rank <= STRONGEST).sort(pl.col("dataset").rle_id(), rank)
    return [*sections, Section("Strongest predictors", list(split_by(strongest, "dataset")))]


def _correlation_table(best: pl.DataFrame) -> Chart:
    datasets, dimensions = distinct(best, "dataset"), distinct(best, "dimension")
    with page.figure(1.6 + 1.75 * len(dimensions), 0.5 + 0.75 * len(datasets)) as figure:
        axes = figure.subplots()
        for row in best.iter_rows(named=True):
            x, y, rho = dimensions.index(row["dimension"]), datasets.index(row["dataset"]), row["rho"]
            axes.barh(y, 0.97, 0.94, x - 0.485, color=COLORS[rho > 0], alpha=0.7 * abs(rho))
            held_out = "" if row["rho_held_out"] is None else f"\nheld out {row['rho_held_out']:z.3f}"
            axes.text(x, y - 0.22, f"{rho:z.3f}", ha="center", va="center", size=12, weight="bold")
            axes.text(x, y + 0.18, f"{row['predictor']}{held_out}", ha="center", va="center", size=8)
        axes.set(xticks=range(len(dimensions)), xticklabels=dimensions, xlim=(-0.5, len(dimensions) - 0.5))
        axes.set(yticks=range(len(datasets)), yticklabels=datasets, ylim=(len(datasets) - 0.5, -0.5))
        axes.tick_params(length=0, labeltop=True, labelbottom=False)
        axes.spines[:].set_visible(False)
    return Chart("correlations", figure, "Spearman correlation with the human response: the best of each dimension.")


def _gains(deltas: pl.DataFrame) -> Chart:
    groups, models = deltas.partition_by("dataset"), distinct(deltas, "model")
    with page.figure(min(9, 3 + 3 * len(groups)), 1.2 + 0.27 * len(models)) as figure:
        grid = panels(figure, [rows["dataset"][0] for rows in groups], sharey=True)
        for axes, rows in zip(grid, groups, strict=True):
            places = [models.index(model) for model in rows["model"]]
            axes.barh(places, rows["delta_loglik"], 0.65, color=COLORS[5], label="on all items")
            axes.hlines(places, rows["held_out_low"].to_numpy(), rows["held_out_high"].to_numpy(), "black", lw=1)
            axes.plot(rows["held_out"].to_numpy(), places, "o", color="black", ms=4, label="held out, 95% interval")
            axes.axvline(0, color="black", linewidth=0.8)
            axes.set(yticks=range(len(models)), yticklabels=models, ylim=(len(models) - 0.5, -0.5))
            axes.set_xlabel("gain in log-likelihood")
        legend(figure)
    return Chart("log-likelihood", figure, "Gain in log-likelihood over the model without predictors.")
