"""Probe each layer of one study, and choose among them on validation. Each step is kept in the store."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace

import polars as pl

from ambiguity_nlu.featurestore.storage.tables.probe_results import PROBE_SCORES
from ambiguity_nlu.probes import baselines
from ambiguity_nlu.probes.features import Features
from ambiguity_nlu.probes.scores import Scores, combined
from ambiguity_nlu.probes.settings import Settings


@dataclass(frozen=True)
class Choice:
    features: Features
    layers: list[int]
    """Those chosen, best first."""
    methods: dict[str, Scores]
    """Each layer, the chosen probe, the baselines and the control, by their names in the results."""


def choose(features: Features, layers: Sequence[int], settings: Settings, combine: int) -> Choice:
    """`combine` is how many of the best layers make the chosen probe."""
    study, kept = features.study, KeptScores(features, settings)
    if missing := [layer for layer in layers if f"layer {layer}" not in kept.known]:
        for layer, fitted in features.fit(missing, settings):
            kept.keep(f"layer {layer}", fitted.scores)
    methods = {f"layer {layer}": kept.known[f"layer {layer}"] for layer in layers}
    chosen = sorted(layers, key=lambda layer: -(methods[f"layer {layer}"].validation_score or 0))[:combine]
    best = [methods[f"layer {layer}"] for layer in chosen]
    control = replace(settings, lambdas=(best[0].lambda_,)) if settings.label_free and best[0].lambda_ else settings
    methods["chosen"] = combined(best, study, settings.select)
    methods |= baselines.untrained(study)
    methods["text only"] = kept.get("text only", lambda: baselines.text_only(study, settings.select))
    methods["shuffled labels"] = kept.get(
        f"shuffled layer {chosen[0]}", lambda: dict(features.fit(chosen[:1], control, True))[chosen[0]].scores
    )
    return Choice(features, chosen, methods)


class KeptScores:
    """The scores of one study, model and settings, by method. Each is stored as soon as it is known."""

    def __init__(self, features: Features, settings: Settings) -> None:
        self._store, self._sweep = features.store, features.id_with(asdict(settings))
        self._about = {"sweep_id": self._sweep, "model_id": features.model.id}
        self._snapshots = list(features.snapshots.values())
        rows = self._store.lookup(PROBE_SCORES, pl.DataFrame({"sweep_id": [self._sweep]}))
        self.known = {
            row["method"]: Scores(
                values.to_numpy().reshape(row["seeds"], len(features.study.examples), -1),
                row["validation_score"],
                row["epoch"],
                row["loss_weight"],
            )
            for row, values in zip(rows.drop("log_odds").iter_rows(named=True), rows["log_odds"], strict=True)
        }

    def get(self, method: str, compute: Callable[[], Scores]) -> Scores:
        if method not in self.known:
            self.keep(method, compute())
        return self.known[method]

    def keep(self, method: str, scores: Scores) -> None:
        self.known[method] = scores
        if self._store.writable:
            row = self._about | {"method": method, "seeds": len(scores.answers), "snapshots": self._snapshots}
            row |= {"validation_score": scores.validation_score, "epoch": scores.epoch, "loss_weight": scores.lambda_}
            values = pl.Series([scores.answers.ravel()])
            self._store.append(PROBE_SCORES, pl.DataFrame([row]).with_columns(log_odds=values))
