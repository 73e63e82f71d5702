"""The variability report: distances by task, D_mu by task and decoder, and one context close up."""

import math
from typing import Any

import numpy as np
import polars as pl

from ambiguity_nlu.metrics.production_variability import CONTROL, Variability
from ambiguity_nlu.reports import page
from ambiguity_nlu.reports.intervals import split_by, with_texts_on_lines
from ambiguity_nlu.reports.page import COLORS, Block, Chart, Section

SETS = {"H": "H: human pairs", "M": "M: sample pairs", "C": "C: sample and human"}
PANELS_ACROSS = 4


def variability_sections(
    result: Variability, context: str | None, summary: pl.DataFrame, comparison: pl.DataFrame, worst: pl.DataFrame
) -> list[Section]:
    contexts = result.contexts
    overview: list[Block] = [
        "For each context, H holds the distances between human productions, M those between a model's samples, and C "
        "those between a sample and a human production. D_mu is the mean of M or C minus that of H, so above zero the "
        "model varies too much. D_W1 is their Wasserstein-1 distance. The human control compares two disjoint halves "
        "of the speakers. Halves differ more by chance than wholes, so beyond_control gives a model's D_W1 on sets of "
        "the control's sizes, minus the control's: zero for a perfect model. Figures are means over contexts, with 95% "
        "intervals, and capped is the share of samples that were cut off at the cap on length.",
        *split_by(summary, "dataset", "distance"),
    ]
    sections = [Section("Human variability", [_by_task(contexts)])]
    if contexts["d_mu"].count():
        blocks: list[Block] = [_d_mu(contexts, name) for name in "MC" if contexts.filter(set=name)["d_mu"].count()]
        if comparison.height:
            blocks += [
                "Paired by context. Below zero, a producer is closer to the humans.",
                *split_by(comparison, "dataset"),
            ]
        sections.append(Section("Models against humans", blocks))
    sections += [Section("One context", _close_up(result, context)), Section("Summary", overview)]
    if worst.height:
        shown = worst.filter(set="M") if "M" in worst["set"] else worst
        blocks = []
        for row in with_texts_on_lines(shown).iter_rows(named=True):
            blocks += [
                "{producer} {estimate}estimates {distance} by {size:.3f} in {dataset}, {id}: {context}".format(
                    **row, size=abs(row["d_mu"])
                ),
                pl.DataFrame({name: [row[name]] for name in ("humans", "samples")}),
            ]
        sections.append(Section("Most over- and underestimated", blocks))
    return sections


def panels(figure: Any, titles: list[str], **shared: Any) -> list[Any]:
    """One titled panel for each title, in rows of at most PANELS_ACROSS."""
    down = math.ceil(len(titles) / PANELS_ACROSS)
    across = math.ceil(len(titles) / down)
    figure.set_figheight(figure.get_figheight() * down)
    grid = list(figure.subplots(down, across, squeeze=False, **shared).flat)
    for axes in grid[len(titles) :]:
        axes.remove()
    for axes, title in zip(grid, titles, strict=False):
        axes.set_title(title)
    return grid[: len(titles)]


def legend(figure: Any, across: int = 3) -> None:
    """One legend above all panels, each label once."""
    handles = {handle.get_label(): handle for axes in figure.axes for handle in axes.get_legend_handles_labels()[0]}
    figure.legend(handles.values(), handles.keys(), loc="outside upper center", ncols=across)


def histograms(axes: Any, sets: dict[str, pl.Series], bins: int, span: tuple[float, ...] = (0, 1)) -> None:
    """Overlaid densities on shared bins, which cover `span` too."""
    values = {label: own.drop_nulls().to_numpy() for label, own in sets.items()}
    edges = np.histogram_bin_edges(np.concatenate([span, *values.values()]), bins)
    for number, (label, own) in enumerate(values.items()):
        if len(own):
            color, density = COLORS[number % len(COLORS)], np.histogram(own, edges, density=True)[0]
            axes.stairs(density, edges, fill=True, facecolor=f"{color}40", edgecolor=color, linewidth=1.2, label=label)
    axes.set_xlabel("distance")


def distinct(frame: pl.DataFrame, column: str) -> list[Any]:
    return frame[column].unique(maintain_order=True).to_list()


def _pooled(rows: pl.DataFrame) -> pl.Series:
    return rows["distances"].explode()


def _by_task(contexts: pl.DataFrame) -> Chart:
    human, distances = contexts.filter(set="H"), distinct(contexts, "distance")
    with page.figure(9, 2.9) as figure:
        for axes, distance in zip(panels(figure, distances), distances, strict=True):
            rows = human.filter(distance=distance)
            histograms(axes, {name: _pooled(rows.filter(dataset=name)) for name in distinct(human, "dataset")}, 25)
        figure.axes[0].set_ylabel("density")
        legend(figure, 4)
    caption = "Distances between two human productions for the same context, where 0 means that they are alike."
    if human.n_unique(["distance", "measured_with"]) > len(distances):
        caption += " The datasets differ in tagger or embedder, which also moves the distances."
    return Chart("distances-by-task", figure, "How much people vary", caption)


def _d_mu(contexts: pl.DataFrame, name: str) -> Chart:
    rows = contexts.filter(set=name)
    models = rows.filter(pl.col("d_mu").is_not_null())
    distances, datasets, producers = (distinct(models, column) for column in ("distance", "dataset", "producer"))
    step = 0.8 / len(producers)
    with page.figure(9, 1.3 + len(datasets) * (0.3 + 0.22 * len(producers))) as figure:
        for axes, distance in zip(panels(figure, distances, sharey=True), distances, strict=True):
            axes.use_sticky_edges = False
            for place, dataset in enumerate(datasets):
                own = rows.filter(distance=distance, dataset=dataset)
                if size := own.filter(producer=CONTROL).select(pl.mean("abs_d_mu")).item():
                    axes.barh(place, 2 * size, 0.9, -size, color="#e3e6e9", label="human control: mean size of D_mu")
                for number, producer in enumerate(producers):
                    color = COLORS[number % len(COLORS)]
                    axes.boxplot(
                        own.filter(producer=producer)["d_mu"].drop_nulls().to_numpy(),
                        positions=[place - 0.4 + step * (number + 0.5)],
                        widths=step * 0.7,
                        whis=(5, 95),
                        orientation="horizontal",
                        showfliers=False,
                        patch_artist=True,
                        manage_ticks=False,
                        boxprops={"facecolor": color, "edgecolor": color},
                        medianprops={"color": "white"},
                        label=producer,
                    )
            axes.axvline(0, color="black", linewidth=0.8)
            axes.set(yticks=range(len(datasets)), yticklabels=datasets, ylim=(len(datasets) - 0.5, -0.5))
            axes.set_xlabel(f"D_mu({name}, H)")
        legend(figure, 2)
    pair = "two samples" if name == "M" else "a sample and a human production"
    caption = (
        f"D_mu is the mean distance between {pair} minus that between two human productions, so zero is human-like. "
        "Boxes give the quartiles over contexts, and whiskers the 5th and 95th percentiles."
    )
    title = "Do the models vary as much as people?" if name == "M" else "Do the models say what people say?"
    return Chart(f"d-mu-{name.lower()}", figure, title, caption)


def _close_up(result: Variability, context: str | None) -> list[Block]:
    """The context asked for, or else the one where the first distance shows a model furthest from the humans."""
    rows = result.contexts.filter(pl.col("producer") != CONTROL)
    candidates = rows.filter(distance=rows["distance"][0]) if context is None else rows.filter(id=context)
    chosen = candidates.sort(pl.col("set") == "M", "abs_d_mu", descending=True, nulls_last=True, maintain_order=True)
    dataset, item, producer = chosen.select("dataset", "id", "producer").row(0)
    texts = result.texts.filter(dataset=dataset, id=item)
    shown = pl.col("producer").is_in([texts["producer"][0], producer])
    rows, distances = rows.filter(shown, dataset=dataset, id=item), distinct(rows, "distance")
    with page.figure(9, 2.7) as figure:
        for axes, distance in zip(panels(figure, distances), distances, strict=True):
            own = rows.filter(distance=distance)
            histograms(axes, {label: _pooled(own.filter(set=name)) for name, label in SETS.items()}, 20)
        figure.axes[0].set_ylabel("density")
        legend(figure)
    caption = f"The distances between all pairs of productions for this one context, with those by {producer}."
    return [
        f"{dataset}, {item}: {texts['context'][0]}",
        Chart("one-context", figure, f"Context {item} of {dataset}, close up", caption),
        with_texts_on_lines(texts.filter(shown).select("producer", "productions")),
    ]
