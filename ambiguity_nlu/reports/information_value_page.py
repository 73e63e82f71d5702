"""The information value report: its distribution, how it settles, and the utterances at both ends."""

import polars as pl

from ambiguity_nlu.metrics.alternatives import InformationValue
from ambiguity_nlu.reports import page
from ambiguity_nlu.reports.intervals import readable, split_by
from ambiguity_nlu.reports.page import COLORS, Chart, Section
from ambiguity_nlu.reports.variability_page import histograms, legend, panels

SHOWN = {"mean": "mean", "min": "minimum", "out_mean": "mean out of context"}
EXTREMES = 5


def information_value_sections(result: InformationValue, summary: pl.DataFrame) -> list[Section]:
    introduction = (
        "An utterance's information value is the mean or the minimum of its distances from a model's alternatives. "
        "The expected value is the mean distance between two alternatives, and the deviation how far the utterance's "
        "mean lies from it. A context is informative by as much as it lowers the mean. Figures are means over "
        "utterances, with 95% intervals that resample contexts."
    )
    sections = [
        Section(
            "Summary",
            [introduction, *split_by(summary, "dataset", "producer")],
        )
    ]
    for (dataset, producer), items in result.items.group_by("dataset", "producer", maintain_order=True):
        convergence = result.convergence.filter(dataset=dataset, producer=producer)
        distance = "cosine" if "cosine" in items["distance"] else items["distance"][0]
        ranked = items.filter(distance=distance).drop_nulls("mean").sort("mean", maintain_order=True)
        ends = pl.concat([ranked.head(EXTREMES), ranked.slice(EXTREMES).tail(EXTREMES)])
        blocks: list[page.Block] = [
            _distributions(items, f"{dataset}, {producer}"),
            *([_settling(convergence, f"{dataset}, {producer}")] if convergence["rho_with_final"].count() else []),
            f"The most and the least predictable items, by {distance}:",
            readable(ends.select("id", "utterance", "mean", "min", "informativeness", "capped")),
        ]
        sections.append(Section(f"{dataset}, {producer}", blocks))
    return sections


def _distributions(items: pl.DataFrame, source: str) -> Chart:
    groups = items.partition_by("distance")
    with page.figure(9, 2.5) as figure:
        for axes, rows in zip(panels(figure, [rows["distance"][0] for rows in groups]), groups, strict=True):
            histograms(axes, {label: rows[name] for name, label in SHOWN.items()}, 25, span=())
        figure.axes[0].set_ylabel("density")
        legend(figure)
    caption = (
        "Each item's mean and minimum distance from the alternatives sampled in its context, and its mean distance "
        "from those sampled with no context. Further to the right is less predictable."
    )
    return Chart("information-value", figure, f"Information value: {source}", caption)


def _settling(convergence: pl.DataFrame, source: str) -> Chart:
    groups, sizes = convergence.partition_by("distance"), convergence["n"].unique().sort()
    with page.figure(9, 2.5) as figure:
        grid = panels(figure, [rows["distance"][0] for rows in groups], sharex=True, sharey=True)
        for axes, rows in zip(grid, groups, strict=True):
            for color, name in zip(COLORS, ("mean", "min"), strict=False):
                own, label = rows.filter(summary=name), SHOWN[name]
                axes.plot(own["n"], own["rho_with_final"], "o-", color=color, ms=3, label=f"{label}, with all")
                axes.plot(own["n"], own["rho_with_next"], "o--", color=color, ms=3, label=f"{label}, with the next n")
            ticks = [size for size in sizes if len(sizes) <= 5 or size in (1, 10, 100, 1000, sizes[-1])]
            axes.set(xscale="log", xlabel="first n alternatives")
            axes.set_xticks(ticks, map(str, ticks))
            axes.minorticks_off()
        grid[0].set_ylabel("Spearman correlation")
        legend(figure, 4)
    caption = (
        "How the ranking of the items settles: the estimate from the first n alternatives against that from all of "
        "them, which include those n, and against that from n others."
    )
    return Chart("convergence", figure, f"How many alternatives are enough: {source}", caption)
