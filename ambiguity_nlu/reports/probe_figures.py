"""The figures of probes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from ambiguity_nlu.featurestore.storage.tables.probe_results import DISTANCES
from ambiguity_nlu.probes.results import ProbeResult
from ambiguity_nlu.probes.together import short_names
from ambiguity_nlu.probes.tsne import tsne
from ambiguity_nlu.reports import probe_words as words
from ambiguity_nlu.reports.page import COLORS, Chart, figure
from ambiguity_nlu.stats.calibration import BINS

LINES = {
    **dict.fromkeys(("label entropy", "own confidence", "own probabilities, scaled", "own samples"), (COLORS[2], "--")),
    "text only": (COLORS[1], "--"),
    "length": (COLORS[4], "-."),
    "human split-half": (COLORS[4], "-."),
    "shuffled labels": (COLORS[3], ":"),
    **dict.fromkeys(("majority", "training prior", "training mean"), (COLORS[6], ":")),
}
PANELS = 4
MOST_CURVES = 6


def layer_curve(result: ProbeResult, tested_on: str) -> Chart:
    table = result.table.filter(tested_on=tested_on)
    metrics = [name for name in words.headline(result, tested_on) if table[name].count()]
    with figure(8, 3.3) as drawn:
        panels = drawn.subplots(1, len(metrics) or 1, squeeze=False)[0]
        for axes, metric in zip(panels, metrics or ["validation_score"], strict=True):
            _by_layer(axes, table, metric, joint=len(result.layers) > 1)
        handles, labels = drawn.axes[0].get_legend_handles_labels()
        drawn.legend(handles, labels, loc="outside lower center", ncols=4)
    title = f"Predicting {words.subject(result)} from each layer of {result.features.model.name}"
    caption = (
        f"A probe for each layer, on {words.tested_rows(result, tested_on)}. Layer 0 is the embedding. The band is a "
        "95% interval that resamples groups of rows, and the level lines are baselines and controls."
    )
    untested = f"A probe for each layer, by its loss on the validation rows of {tested_on}. Layer 0 is the embedding."
    return Chart(f"layers-{tested_on}", drawn, title, caption if metrics else untested)


def _by_layer(axes: Any, table: pl.DataFrame, metric: str, joint: bool) -> None:
    from matplotlib.ticker import MaxNLocator

    layers, factor = (
        table.drop_nulls("layer"),
        (dict.fromkeys(words.PERCENTS, 100) | {"validation_score": -1}).get(metric, 1),
    )
    axes.plot(layers["layer"], layers[metric] * factor, marker="o", markersize=3, color=COLORS[0], label="probe")
    chosen = layers.filter("chosen")
    ring = {"s": 70, "facecolors": "none", "edgecolors": "black", "zorder": 3}
    axes.scatter(chosen["layer"], chosen[metric] * factor, label="chosen on validation", **ring)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 4, 5, 10], min_n_ticks=1))
    if metric == "validation_score":
        axes.set(xlabel="Layer", title="Validation loss (lower is better)")
        return
    low, high = (layers[metric + end].to_numpy() * factor for end in ("_low", "_high"))
    axes.fill_between(layers["layer"], low, high, color=COLORS[0], alpha=0.15, linewidth=0)
    for method, (color, style) in (LINES | ({"chosen": ("black", "-")} if joint else {})).items():
        for value in table.filter(method=method)[metric].drop_nulls():
            label = "chosen probe" if method == "chosen" else method
            axes.axhline(value * factor, color=color, linestyle=style, linewidth=1.2, label=label)
    axes.set(xlabel="Layer", title=f"Test {words.heading(metric)}{' (lower is better)' * (metric in DISTANCES)}")


def model_intervals(result: ProbeResult, tested_on: str) -> Chart:
    """Each model's probe and its own baseline, above the joint probe."""
    rows = []
    for name, member in zip(short_names(result.members), result.members, strict=True):
        for row in member.table.filter(tested_on=tested_on).to_dicts():
            if row["method"] == "chosen":
                rows.append((f"{name}: probe", COLORS[0], row))
            elif LINES.get(row["method"]) == LINES["own confidence"]:
                rows.append((f"{name}: {row['method']}", COLORS[2], row))
    rows.append(("together", "black", result.row(tested_on=tested_on)))
    target = result.features.study.target
    derived = target.kind == "votes" and rows[-1][2]["auroc"] is not None
    metrics = ("jsd", "auroc") if derived else words.headline(result, tested_on)
    with figure(8, 0.9 + 0.32 * len(rows)) as drawn:
        for axes, metric in zip(drawn.subplots(1, 2, sharey=True), metrics, strict=True):
            for place, (_, color, row) in enumerate(rows):
                found = np.array([row[metric + end] for end in ("", "_low", "_high")], dtype=float)
                found *= 100 if metric in words.PERCENTS else 1
                axes.plot(found[1:], [place, place], color=color, linewidth=1.2)
                axes.plot(found[0], place, color=color, marker="o", markersize=4)
            axes.set(title=f"Test {words.heading(metric)}{' (lower is better)' * (metric in DISTANCES)}")
            axes.set_yticks(range(len(rows)), [name for name, _, _ in rows])
            axes.set_ylim(len(rows) - 0.5, -0.5)
    caption = (
        f"On {words.tested_rows(result, tested_on)}, with 95% intervals. All are tested on the same rows, so two "
        "can differ reliably even where their intervals overlap."
    )
    return Chart(f"models-{tested_on}", drawn, f"Predicting {words.subject(result)}, model by model", caption)


def reliability(result: ProbeResult, tested_on: str) -> Chart:
    """What was predicted against what was found, in bins of equally many rows."""
    target = result.features.study.target
    rows = result.predictions.filter(config=tested_on, split="test").drop_nulls(target.column)
    truth, count = target.truth(rows[target.column]), max(2, min(BINS, len(rows) // 25))
    columns = [f"p_{label}" for label in target.labels] or ["prediction" if target.kind == "number" else "probability"]
    with figure(4.2, 3.6) as drawn:
        axes = drawn.subplots()
        if target.kind == "number":
            axes.scatter(rows["prediction"], truth[:, 0], s=6, alpha=0.3, linewidths=0, color=COLORS[5])
        commonest = np.sort(np.argsort(-truth.sum(0))[:MOST_CURVES])
        for at in commonest.tolist():
            bins = np.array_split(np.argsort(predicted := rows[columns[at]].to_numpy()), count)
            points = [[values[part].mean() for part in bins] for values in (predicted, truth[:, at])]
            axes.plot(*points, marker="o", markersize=4, clip_on=False)
        if target.kind == "number":
            axes.axline((truth.mean(), truth.mean()), slope=1, color=COLORS[6], linestyle=":", linewidth=1)
            axes.set(xlabel=f"Predicted {target.name}", ylabel=f"True {target.name}")
        else:
            axes.plot([0, 1], [0, 1], color=COLORS[6], linestyle=":", linewidth=1)
            observed = {"ambiguity": "Share that is ambiguous", "votes": "Share of people's votes"}
            axes.set(xlabel="Predicted probability", ylabel=observed.get(target.kind, "Share in the class"))
            axes.set(xlim=(0, 1), ylim=(0, 1))
        if target.labels:
            axes.legend(axes.lines[: len(commonest)], [target.labels[at][:30] for at in commonest], loc="upper left")
    caption = (
        f"The probe on {words.tested_rows(result, tested_on)}. A marker on a line is the mean of one of {count} bins "
        "with equally many rows. A well calibrated probe follows the dotted line."
    )
    return Chart(f"calibration-{tested_on}", drawn, f"Calibration for {target.name}", caption)


def transfer_matrix(results: Sequence[ProbeResult]) -> Chart:
    """Each result's chosen probe on each test set. All have the same test sets."""
    headlines = {words.headline(results[0], name) for name in results[0].features.study.names("test")}
    headline = max(headlines)  # Balanced accuracy, if any test set calls for it.
    rows = [result.table.filter(method=result.method).drop_nulls(headline[0]) for result in results]
    tested, trained = rows[0]["tested_on"].to_list(), [part["trained_on"][0].replace(" + ", " +\n") for part in rows]
    metrics = [name for name in headline if all(part[name].count() for part in rows)]
    with figure(min(10, 2.2 + 2.3 * len(tested)), 1.1 + 0.55 * len(rows)) as drawn:
        panels = drawn.subplots(1, len(metrics), sharey=True, squeeze=False)[0]
        for axes, metric in zip(panels, metrics, strict=True):
            values = np.array([part[metric].to_numpy() for part in rows])
            shades = 2 * values - 1 if metric in ("auroc", *words.PERCENTS) else values
            shades = 1 - values / np.nanmax(values) if metric in DISTANCES else shades
            axes.imshow(shades, cmap="Blues", vmin=0, vmax=1, aspect="auto")
            for (y, x), value in np.ndenumerate(values):
                constant = metric in words.PERCENTS and bool(rows[y]["constant"][x])
                text = f"{words.number(value, metric)}{' (constant)' * constant}"
                axes.text(x, y, text, ha="center", va="center", color="white" if shades[y, x] > 0.6 else "black")
            axes.set_xticks(range(len(tested)), tested, fontsize=8)
            axes.set_yticks(range(len(trained)), trained, fontsize=8)
            axes.set(title=words.heading(metric), xlabel="Tested on")
            axes.tick_params(length=0)
            axes.spines[:].set_visible(False)
        panels[0].set_ylabel("Trained on")
    caption = "Darker is better. Every choice comes from validation rows, never from the test set of a column."
    return Chart("transfer", drawn, f"Predicting {words.subject(results[0])} across datasets", caption)


def tsne_panels(result: ProbeResult) -> Chart:
    """The chosen layer, the deepest, and others spread over the rest."""
    probed = result.table["layer"].drop_nulls().unique().sort().to_list()
    probed = [layer for layer in probed if layer] or probed
    shown = {result.layers[0], probed[-1]}
    while len(shown) < min(PANELS, len(probed)):
        shown.add(max(probed, key=lambda layer: min(abs(layer - other) for other in {*shown, -1})))
    points = tsne(result.choices[0].features, sorted(shown))
    kinds = points.select("ambiguous", "kind").unique().sort(pl.all())
    with figure(max(5, 2.2 * len(shown)), 2.7) as drawn:
        for axes, layer in zip(drawn.subplots(1, len(shown), squeeze=False)[0], sorted(shown), strict=True):
            for number, (ambiguous, kind) in enumerate(kinds.iter_rows()):
                part = points.filter(layer=layer, ambiguous=ambiguous, kind=kind)
                style = {"color": "black", "marker": "x", "linewidths": 0.7}
                style = style if ambiguous else {"color": COLORS[number], "linewidths": 0, "alpha": 0.7}
                axes.scatter(part["x"], part["y"], s=10, **style)
            axes.set(title=f"Layer {layer}{' (chosen)' * (layer in result.layers)}", xticks=[], yticks=[])
            axes.spines[:].set_visible(False)
        names = [kind[:40] for kind in kinds["kind"]]
        drawn.legend(drawn.axes[0].collections, names, loc="outside lower center", ncols=4, markerscale=1.6)
    name = result.features.study.names("train")[0]
    caption = (
        f"t-SNE of the standardised states of {len(points) // len(shown)} rows of {name}. Rows with like states lie "
        "near each other, and the axes have no meaning."
    )
    return Chart("tsne", drawn, f"The states of {result.features.model.name}, layer by layer", caption)
