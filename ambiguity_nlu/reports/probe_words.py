"""How the probes' metrics, layers and methods are named and written."""

from collections.abc import Mapping
from typing import Any

from ambiguity_nlu.probes.results import ProbeResult

Row = Mapping[str, Any]
METRIC_NAMES = {
    "auroc": "AUROC",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "ece": "ECE",
    "vote_spearman": "vote ρ",
    "jsd": "JSD",
    "kl": "KL",
    "total_variation": "total variation",
    "cross_entropy": "cross-entropy",
    "wasserstein": "Wasserstein",
    "spearman": "Spearman",
    "r2": "R²",
}
PERCENTS = ("accuracy", "balanced_accuracy")


def heading(metric: str) -> str:
    return METRIC_NAMES[metric] + " %" * (metric in PERCENTS)


def number(value: float | None, metric: str = "", sign: str = "") -> str | None:
    if value is None:
        return None
    # A bound of -0.000 keeps its sign, which says on which side of zero it lies.
    return f"{100 * value:{sign}.1f}" if metric in PERCENTS else f"{value:{sign}.3f}"


def with_interval(row: Row, metric: str) -> str | None:
    value, low, high = (row[metric + end] for end in ("", "_low", "_high"))
    text = number(value, metric, "+" if " - " in row["method"] else "")
    if row["method"] == "shuffled labels":
        # Here the shuffle is the main source of chance, and resampling test rows would understate it.
        spread = row["accuracy_sd"] if metric == "accuracy" else None
        return f"{text} (sd {number(spread, metric)})" if spread else text
    return text if value is None or low is None else f"{text} [{number(low, metric)}, {number(high, metric)}]"


def accuracy_metric(result: ProbeResult, tested_on: str) -> str:
    """Where one side is much the commoner, plain accuracy mostly measures that."""
    labels = result.predictions.filter(config=tested_on, split="test")["label"].drop_nulls().to_numpy()
    return "balanced_accuracy" if len(labels) and abs(labels.mean() - 0.5) > 0.02 else "accuracy"


def headline(result: ProbeResult, tested_on: str) -> tuple[str, str]:
    target = result.features.study.target
    if target.kind == "class":
        sizes = result.predictions.filter(config=tested_on, split="test")["target"].unique_counts().to_numpy()
        # A probe can know much about a rare class, and still never find it the likeliest.
        if sizes.max() > 3 * sizes.min():
            return "cross_entropy", "balanced_accuracy"
    return ("auroc", accuracy_metric(result, tested_on)) if target.kind == "ambiguity" else target.headline


def chosen_layers(result: ProbeResult) -> str:
    layers = f"layer{'s' * (len(result.layers) > 1)} {', '.join(map(str, sorted(result.layers)))}"
    return "layers chosen in each fold" if len({frozenset(choice.layers) for choice in result.choices}) > 1 else layers


def subject(result: ProbeResult) -> str:
    """What the probe predicts."""
    target = result.features.study.target
    return {"ambiguity": "whether people disagree", "votes": "people's votes"}.get(target.kind, target.name)


def tested_rows(result: ProbeResult, name: str) -> str:
    count, folds = result.row(tested_on=name)["test_rows"], len(result.features.study.folds)
    return f"all {count:,} rows of {name}, in {folds} folds" if folds else f"{count:,} test rows of {name}"


def criterion(result: ProbeResult) -> tuple[str, int]:
    """The name of the validation score, and the sign with which it is shown."""
    study = result.features.study
    if study.target.kind == "number":
        return "Pearson correlation", 1
    if study.target.labels:
        return "cross-entropy", -1
    return (METRIC_NAMES[result.settings.select], 1) if study.tuned else ("loss", -1)
