"""The tables of the metric commands, cut to what a person reads in a terminal, and then their finding."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ambiguity_nlu.cli.output import show
from ambiguity_nlu.cli.terminal_table import show_finding

if TYPE_CHECKING:
    import polars as pl

TITLES = {
    "summary": "Means, with 95% intervals that resample contexts",
    "comparison": "Each producer minus the first, paired by context: below zero is closer to the humans",
    "best": "Spearman correlation with the mean response, without controls: the best of each dimension",
    "deltas": "Gains in log-likelihood and R squared over the mixed model with only the controls",
}
APART = {
    "summary": ("dataset", "producer"),
    "comparison": ("dataset", "producer"),
    "best": ("dataset", "response"),
    "deltas": ("dataset", "response"),
}
"""Each value of these columns gets a table of its own."""
WITHOUT_INTERVAL = {
    "summary": ("abs_d_mu", "d_w1", "min", "deviation", "out_mean", "out_min"),
    "deltas": ("held_out_r2",),
}
ITEM_COLUMNS = (
    "dataset",
    "producer",
    "id",
    "word",
    "utterance",
    "distance",
    "mean",
    "min",
    "informativeness",
    "capped",
)


def print_tables(
    run: Callable[..., Any], names: Sequence[str], findings: Mapping[str, Callable[..., list[str]]], format_: str
) -> None:
    """`findings` make sentences of the tables that they name. A file, CSV or JSON gets the first table alone, whole."""
    if format_ != "table":
        show(run(table=names[0]), format_)
        return
    from ambiguity_nlu.reports.intervals import narrowed, readable, with_texts_on_lines

    wanted = list(dict.fromkeys([*names, *findings]))
    frames = dict(zip(wanted, run(table=wanted), strict=True))
    said: set[str] = set()
    for name in (name for name in names if frames[name].height):
        frame, title = frames[name], TITLES.get(name)
        for part in frame.partition_by(APART[name]) if name in APART else [frame]:
            table, shared = narrowed(with_texts_on_lines(readable(_main_columns(name, part))))
            shared = [line for line in shared if line not in said]
            said.update(line for line in shared if line.startswith(("measured with", "source")))
            if "predictors" in table.columns:
                shared += _chosen(table)
            show(table.drop("predictors", strict=False), format_, "\n".join(filter(None, [title, *shared])))
            title = None
    show_finding([sentence for name, finding in findings.items() for sentence in finding(frames[name])])


def _main_columns(name: str, frame: pl.DataFrame) -> pl.DataFrame:
    if name == "items":
        return frame.select(column for column in ITEM_COLUMNS if column in frame.columns)
    bare = WITHOUT_INTERVAL.get(name, ())
    # Beside a model's intervals of D_mu there is no room for those of its mean.
    if name == "summary" and "d_mu" in frame.columns and frame["d_mu"].count():
        bare = (*bare, "mean")
    return frame.drop([f"{column}_{end}" for column in bare for end in ("low", "high")], strict=False)


def _chosen(table: pl.DataFrame) -> list[str]:
    """The predictor that stands for each dimension, where the row's name does not say it."""
    own = [chosen for model, chosen in table.select("model", "predictors").iter_rows() if model != chosen]
    single = [chosen for chosen in own if " + " not in chosen]
    return [f"chosen: {', '.join(single)}"] if single else []
