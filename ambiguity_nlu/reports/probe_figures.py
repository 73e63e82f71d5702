"""The figures of ambiguity probes."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from ambiguity_nlu.probes.sweep import ProbeResult
from ambiguity_nlu.probes.tsne import tsne
from ambiguity_nlu.reports.page import COLORS, Chart, figure
from ambiguity_nlu.stats.calibration import BINS

BASELINES = {
    "label entropy": (COLORS[2], "--"),
    "text only": (COLORS[1], "--"),
    "shuffled labels": (COLORS[3], ":"),
    "majority": (COLORS[6], ":"),
}
PANELS = 4


def layer_curve(result: ProbeResult, tested_on: str) -> Chart:
    from matplotlib.ticker import MaxNLocator

    table = result.table.filter(tested_on=tested_on)
    layers = table.drop_nulls("layer")
    titles = {"accuracy": "Test accuracy (%)", "auroc": "Test AUROC"}
    titles = {name: title for name, title in titles.items() if layers[name].count()}
    titles = titles or {"validation_score": "Validation loss"}
    with figure(8, 3.3) as drawn:
        for axes, (name, title) in zip(drawn.subplots(1, len(titles), squeeze=False)[0], titles.items(), strict=True):
            factor = {"accuracy": 100, "auroc": 1, "validation_score": -1}[name]
            axes.plot(layers["layer"], layers[name] * factor, marker="o", markersize=3, color=COLORS[0], label="probe")
            chosen = layers.filter("chosen")
            ring = {"s": 70, "facecolors": "none", "edgecolors": "black", "zorder": 3}
            axes.scatter(chosen["layer"], chosen[name] * factor, label="chosen on validation", **ring)
            if name != "validation_score":
                low, high = (layers[name + end].to_numpy() * factor for end in ("_low", "_high"))
                axes.fill_between(layers["layer"], low, high, color=COLORS[0], alpha=0.15, linewidth=0)
                lines = BASELINES | ({"chosen": ("black", "-")} if len(chosen) > 1 else {})
                for method, (color, style) in lines.items():
                    for value in table.filter(method=method)[name]:
                        label = "chosen layers together" if method == "chosen" else method
                        axes.axhline(value * factor, color=color, linestyle=style, linewidth=1.2, label=label)
            axes.set(xlabel="Layer", title=title)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 4, 5, 10], min_n_ticks=1))
        handles, labels = drawn.axes[0].get_legend_handles_labels()
        drawn.legend(handles, labels, loc="outside lower center", ncols=len(labels) if len(labels) < 7 else 4)
    band = " The band is a 95% interval that resamples groups of test rows." * ("auroc" in titles)
    return Chart(f"layers-{tested_on}", drawn, f"The probe at each layer, on {tested_on}.{band}")


def reliability(result: ProbeResult, tested_on: str) -> Chart:
    rows = result.predictions.filter(config=tested_on, split="test").sort("probability")
    count = max(2, min(BINS, len(rows) // 25))
    points = [
        [part.mean() for part in np.array_split(rows[name].to_numpy(), count)] for name in ("probability", "label")
    ]
    with figure(3.4, 3.2) as drawn:
        axes = drawn.subplots()
        axes.plot([0, 1], [0, 1], color=COLORS[6], linestyle=":", linewidth=1)
        axes.plot(*points, marker="o", markersize=4, clip_on=False)
        axes.set(xlabel="Probability of ambiguity", ylabel="Share that is ambiguous", xlim=(0, 1), ylim=(0, 1))
    caption = f"Calibration of the chosen probe on {tested_on}, in {count} bins with equally many rows."
    return Chart(f"calibration-{tested_on}", drawn, caption)


def transfer_matrix(results: Sequence[ProbeResult]) -> Chart:
    """Each result's chosen probe on each test set. All have the same test sets."""
    rows = [result.table.filter(method="chosen").drop_nulls("auroc") for result in results]
    tested, trained = rows[0]["tested_on"].to_list(), [part["trained_on"][0].replace(" + ", " +\n") for part in rows]
    titles = {"accuracy": "Accuracy (%)", "auroc": "AUROC"}
    titles = {name: title for name, title in titles.items() if all(part[name].count() for part in rows)}
    with figure(min(10, 2.2 + 2.3 * len(tested)), 1.1 + 0.55 * len(rows)) as drawn:
        panels = drawn.subplots(1, len(titles), sharey=True, squeeze=False)[0]
        for axes, (name, title) in zip(panels, titles.items(), strict=True):
            values = np.array([part[name].to_numpy() for part in rows])
            axes.imshow(values, cmap="Blues", vmin=0.5, vmax=1, aspect="auto")
            for (y, x), value in np.ndenumerate(values):
                text = f"{100 * value:.1f}" if name == "accuracy" else f"{value:.3f}"
                text += " (constant)" * (name == "accuracy" and rows[y]["constant"][x])
                axes.text(x, y, text, ha="center", va="center", color="white" if value > 0.8 else "black")
            axes.set_xticks(range(len(tested)), tested, fontsize=8)
            axes.set_yticks(range(len(trained)), trained, fontsize=8)
            axes.set(title=title, xlabel="Tested on")
            axes.tick_params(length=0)
            axes.spines[:].set_visible(False)
        panels[0].set_ylabel("Trained on")
    caption = "The layer and the threshold come from validation rows, never from the test set of a column."
    return Chart("transfer", drawn, caption)


def tsne_panels(result: ProbeResult) -> Chart:
    """The chosen layer, the deepest, and others spread over the rest."""
    probed = result.table["layer"].drop_nulls().unique().sort().to_list()
    probed = [layer for layer in probed if layer] or probed
    shown = {result.layers[0], probed[-1]}
    while len(shown) < min(PANELS, len(probed)):
        shown.add(max(probed, key=lambda layer: min(abs(layer - other) for other in {*shown, -1})))
    points = tsne(result.features, sorted(shown))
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
    caption = f"t-SNE of the standardised states of {len(points) // len(shown)} rows of {name}, coloured by task label."
    return Chart("tsne", drawn, caption)
