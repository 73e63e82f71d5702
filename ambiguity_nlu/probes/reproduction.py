"""Run the paper's experiments on three datasets, and put its numbers beside ours."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from ambiguity_nlu.data import Data
from ambiguity_nlu.probes.paper import (
    EXPERIMENTS,
    PUBLISHED,
    RELEASED,
    SHAPES,
    TITLES,
    Experiment,
    best_published,
)
from ambiguity_nlu.probes.results import ProbeResult
from ambiguity_nlu.progress import note


@dataclass(frozen=True)
class Reproduction:
    results: dict[Experiment, ProbeResult]
    table: pl.DataFrame
    """The rows of each result that the paper's tables show, with `table`, `best_shortcut`, `paper` and `paper_from`.

    On the released configs the chosen probe stands beside the paper's best. Each layer stands beside the paper's
    same layer, where the model has the shape of one of the paper's.
    """

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(text for result in self.results.values() for text in result.notes))

    def _repr_html_(self) -> str:
        with pl.Config(tbl_rows=-1, float_precision=3):
            chosen = self.table.filter(method="chosen")
            return chosen.select("table", "trained_on", "tested_on", "accuracy", "best_shortcut", "paper")._repr_html_()


def reproduce(
    datasets: Sequence[Data], run: Callable[[Sequence[Data], Sequence[Data], bool], ProbeResult]
) -> Reproduction:
    """`run` probes, given the datasets to train on, those to test on, and whether without ambiguity labels."""
    results, parts = {}, []
    for experiment in EXPERIMENTS:
        train = [datasets[task] for task in experiment.train]
        note(f"{TITLES[experiment.table]} ({' + '.join(data.name for data in train)})")
        # Testing on all three costs no more training, and fills the transfer matrix.
        results[experiment] = result = run(train, train if experiment.label_free else datasets, experiment.label_free)
        parts += [_beside_paper(result, experiment.table, task, datasets[task]) for task in experiment.reported]
    return Reproduction(results, pl.concat(parts))


def _beside_paper(result: ProbeResult, table: int, task: int, data: Data) -> pl.DataFrame:
    features, published = result.features, {}
    if data.name == RELEASED[task]:
        shape = features.model.architecture, features.final_layer, features.model.widths(features.pooling)[0]
        model = SHAPES.get(shape, "")
        for layer, row in PUBLISHED.get((table, model), {}).items():
            published[f"layer {layer}"] = round(row[task] / 100, 4), f"{model}, layer {layer}"
        published["chosen"] = best_published(table, task)
    rows = result.table.filter(tested_on=data.name)
    values, origins = zip(*(published.get(method, (None, None)) for method in rows["method"]), strict=True)
    shortcut, accuracy = features.study.best_shortcut(data.name)
    return rows.select(
        pl.lit(table).alias("table"),
        pl.all(),
        best_shortcut=pl.lit(accuracy, pl.Float64),
        best_shortcut_from=pl.lit(shortcut, pl.String),
        paper=pl.Series(values, dtype=pl.Float64),
        paper_from=pl.Series(origins, dtype=pl.String),
    )
