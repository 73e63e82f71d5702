"""Probe every layer, choose on validation, and test the choice beside the baselines. Each step is kept in the store."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from ambiguity_nlu.featurestore.storage.tables.probe_results import METRICS, PROBE_PREDICTIONS, PROBE_RESULTS
from ambiguity_nlu.probes import baselines
from ambiguity_nlu.probes.evaluation import Tested
from ambiguity_nlu.probes.features import Features
from ambiguity_nlu.probes.scores import Scores, combined, keep_scores, stored_scores
from ambiguity_nlu.probes.settings import Settings
from ambiguity_nlu.stats.calibration import sigmoid

FEW_VALIDATION_ROWS = 50
_TYPES = {"VARCHAR": pl.String(), "INTEGER": pl.Int32(), "DOUBLE": pl.Float64(), "BOOLEAN": pl.Boolean()}
_NEED_A_THRESHOLD = {name for name in METRICS if not name.startswith(("auroc", "vote"))} | {"constant"}


@dataclass(frozen=True, repr=False)
class ProbeResult:
    table: pl.DataFrame
    """A row for each tested dataset and method, as in the store's `probe_results`."""
    predictions: pl.DataFrame
    """The study's examples with the chosen probe's `probability`, a mean over seeds. Train rows' are in-sample."""
    layers: list[int]
    """Those chosen, best first."""
    notes: list[str]
    """What a reader of these numbers needs to know."""
    features: Features
    settings: Settings

    def row(self, method: str = "chosen", tested_on: str | None = None) -> dict[str, Any]:
        """One row of `table`, by default the chosen probe's on the first tested dataset."""
        return self.table.filter(method=method, tested_on=tested_on or self.table["tested_on"][0]).row(0, named=True)

    def __repr__(self) -> str:
        with pl.Config(tbl_rows=-1, float_precision=3):
            shown = str(self.table.select("tested_on", "method", "chosen", "validation_score", "accuracy", "auroc"))
        return "\n".join([shown, *self.notes])


def sweep(
    features: Features, layers: Sequence[int], settings: Settings, combine: int = 1, entropy: bool = True
) -> ProbeResult:
    """`combine` is how many of the best layers make the chosen probe. `entropy` asks for the label-entropy baseline."""
    store, study, layers = features.store, features.study, sorted(set(layers))
    sweep_id = features.id_with(asdict(settings))
    known = stored_scores(store, sweep_id)

    def kept(method: str, compute: Callable[[], Scores]) -> Scores:
        if method not in known:
            known[method] = compute()
            keep_scores(store, sweep_id, features.model.id, method, known[method])
        return known[method]

    # First, so that a model which cannot score the labels says so before the long part.
    notes, unaided = _notes(features), {}
    if entropy and (reason := baselines.why_no_label_entropy(features)):
        notes.append(f"There is no label-entropy baseline: {reason}.")
    elif entropy:
        unaided["label entropy"] = baselines.label_entropy(features, settings.select)

    if missing := [layer for layer in layers if f"layer {layer}" not in known]:
        for layer, fit in features.fit(missing, settings):
            kept(f"layer {layer}", partial(getattr, fit, "scores"))
    by_layer = {layer: known[f"layer {layer}"] for layer in layers}
    chosen = sorted(layers, key=lambda layer: -(by_layer[layer].validation_score or 0))[:combine]
    best = by_layer[chosen[0]]
    control = replace(settings, lambdas=(best.lambda_,) if best.lambda_ else ())
    methods = {
        "chosen": combined([by_layer[layer] for layer in chosen], study, settings.select),
        "majority": baselines.majority(study),
        "text only": kept("text only", lambda: baselines.text_only(study, settings.select)),
        "shuffled labels": kept(
            f"shuffled layer {chosen[0]}", lambda: dict(features.fit(chosen[:1], control, True))[chosen[0]].scores
        ),
        **unaided,
    }

    about = {
        "run_id": features.id_with(asdict(settings), layers, combine, list(methods)),
        "model_id": features.model.id,
    }
    probability = sigmoid(methods["chosen"].log_odds.astype(np.float64)).mean(0)
    predictions = study.examples.with_columns(probability=probability)
    table = store.lookup(PROBE_RESULTS, pl.DataFrame([about])).sort("position")
    if table.is_empty():
        table = _table(features, settings, by_layer, chosen, methods, about)
        if store.writable:
            rows = predictions.with_columns(**{name: pl.lit(value) for name, value in about.items()})
            store.append(PROBE_PREDICTIONS, rows.select(list(PROBE_PREDICTIONS.columns)))
            store.append(PROBE_RESULTS, table)
    for trained, name in table.filter(method="chosen", constant=True).select("trained_on", "tested_on").iter_rows():
        notes.append(f"Trained on {trained}, some seed gives all of {name} one class, so that accuracy says nothing.")
    return ProbeResult(table, predictions, chosen, notes, features, settings)


def _table(
    features: Features,
    settings: Settings,
    by_layer: dict[int, Scores],
    chosen: list[int],
    methods: dict[str, Scores],
    about: dict[str, str],
) -> pl.DataFrame:
    study, deepest = features.study, max(by_layer)
    described = asdict(settings) | {"epochs": settings.epoch_count, "learning_rate": settings.rate}
    described |= {"pooling": features.pooling, "truncate": features.truncate, "chosen_layers": chosen}
    described["prompts_per_row"] = round(len(study.prompts) / len(study.examples), 2)
    common = about | {"probe": settings.probe, "label_free": settings.label_free, "settings": json.dumps(described)}
    common |= {"trained_on": " + ".join(study.names("train")), "tuned_on": " + ".join(study.names("validation"))}
    entries: list[tuple[str, int | None, Scores]] = [(f"layer {n}", n, scores) for n, scores in by_layer.items()]
    entries += [(method, None, scores) for method, scores in methods.items()]
    rivals = {"final" if deepest == features.final_layer else f"layer {deepest}": by_layer[deepest]}
    rivals |= {method: methods[method] for method in ("text only", "label entropy") if method in methods}

    rows = []
    for name in study.names("test"):
        tested = Tested(study.examples, name)
        found = [
            {"method": method, "layer": layer, "chosen": layer in chosen or method == "chosen"}
            | {"validation_score": scores.validation_score, "epoch": scores.epoch, "loss_weight": scores.lambda_}
            | tested.metrics(scores.log_odds, vote_interval=layer is None)
            for method, layer, scores in entries
        ]
        found += [
            {"method": f"chosen - {rival}", "chosen": False}
            | tested.difference(methods["chosen"].log_odds, scores.log_odds)
            for rival, scores in rivals.items()
        ]
        failed = any(map(study.failed_audit, [name, *study.names("train"), *study.names("validation")]))
        rows += [
            row | common | {"tested_on": name, "test_rows": len(tested.rows), "audit_failed": failed} for row in found
        ]
    blank = dict.fromkeys(_NEED_A_THRESHOLD if study.labels("validation") is None else ())
    schema = {column: _TYPES[kind] for column, kind in PROBE_RESULTS.columns.items()}
    return pl.DataFrame([row | blank | {"position": number} for number, row in enumerate(rows)], schema=schema)


def _notes(features: Features) -> list[str]:
    study, notes = features.study, []
    for name, data in study.datasets.items():
        if data.audit and not data.audit["passed"]:
            notes.append(f"{name} fails its audit. {' '.join(data.audit['findings'])}")
        notes += [note if name in note[: len(name) + 1] else f"{name}: {note}" for note in data.notes]
    sources = {source for data in study.datasets.values() for source in data.rows["source"].drop_nulls().unique()}
    if "flan" in features.model.name.lower() and any("nli" in source for source in sources):
        notes.append("Flan models were tuned on the training sets of SNLI and MNLI, so this task is not new to them.")
    if (count := len(study.examples[study.rows("validation")])) < FEW_VALIDATION_ROWS:
        notes.append(f"Only {count} validation rows choose the layer and the threshold, so chance has a large say.")
    return notes + study.notes
