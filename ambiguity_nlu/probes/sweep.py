"""Probe every layer of one model, choose on validation, and test the choice beside the baselines."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import polars as pl

from ambiguity_nlu.probes.choice import Choice, choose
from ambiguity_nlu.probes.evaluation import Tested
from ambiguity_nlu.probes.features import Features
from ambiguity_nlu.probes.own_answers import OwnAnswers, asked_labels, own_answers
from ambiguity_nlu.probes.results import ProbeResult, Row, described, on_test, recorded
from ambiguity_nlu.probes.settings import Settings

TABLE_VERSION = 2
"""Part of a run's id. Raise it when the same answers would be measured otherwise."""
FEW_VALIDATION_ROWS = 50
SHARED_RIVALS = ("majority", "training prior", "training mean", "length", "text only")
OWN_RIVALS = ("label entropy", "own confidence", "own probabilities", "own probabilities, scaled", "own samples")
"""The baselines that the chosen probe is compared with: those that no model has a part in, and the model's own."""


def sweep(
    features: Features, layers: Sequence[int], settings: Settings, combine: int = 1, entropy: bool = True
) -> ProbeResult:
    """`combine` is how many of the best layers make the chosen probe. `entropy` asks for the model's own answers."""
    study, layers, notes = features.study, sorted(set(layers)), _notes(features)
    features.fill(layers, asked_labels(features) if entropy else {})
    own = own_answers(features) if entropy else OwnAnswers("")
    if own.reason:
        notes.append(f"There is no {own.method.replace(' ', '-')} baseline: {own.reason}.")
    choices = [_with_own(choose(part, layers, settings, combine), own, settings) for part in features.parts]

    scores = {method: [choice.methods[method] for choice in choices] for method in choices[0].methods}
    answers = {method: on_test(study, each) for method, each in scores.items()}
    numbers, chosen = {f"layer {layer}": layer for layer in layers}, [choice.layers for choice in choices]
    deepest = f"layer {layers[-1]}"
    rivals = {"final" if layers[-1] == features.final_layer else deepest: deepest}
    rivals |= {method: method for method in scores if method in SHARED_RIVALS + OWN_RIVALS}

    def rows(tested: Tested) -> list[Row]:
        found = [
            {"method": method, "layer": numbers.get(method)}
            | {"chosen": method == "chosen" or any(numbers.get(method) in each for each in chosen)}
            | described(scores[method])
            | tested.metrics(answers[method], vote_interval=method not in numbers)
            for method in scores
        ]
        if study.target.kind == "votes" and (control := tested.human_control()):
            found.append({"method": "human split-half"} | control)
        return found + [
            {"method": f"chosen - {name}"} | tested.difference(answers["chosen"], answers[method])
            for name, method in rivals.items()
        ]

    sampled = study.examples.select(pl.col("^sampled$")).write_ndjson()
    made_from = features.snapshots, own.digest, sampled
    run_id = features.id_with(TABLE_VERSION, asdict(settings), layers, combine, list(scores), made_from)
    details = {"chosen_layers": chosen if study.folds else chosen[0]}
    table, predictions = recorded(features, settings, run_id, answers["chosen"], details, rows)
    for trained, name in table.filter(method="chosen", constant=True).select("trained_on", "tested_on").iter_rows():
        which = "some seed" if len(answers["chosen"].values) > 1 else "the probe"
        notes.append(f"Trained on {trained}, {which} gives all of {name} one class, so that accuracy says nothing.")
    return ProbeResult(table, predictions, notes, features, settings, choices)


def _with_own(choice: Choice, own: OwnAnswers, settings: Settings) -> Choice:
    return replace(choice, methods=choice.methods | own.scores(choice.features.study, settings.select))


def _notes(features: Features) -> list[str]:
    study, notes = features.study, []
    for name, data in study.datasets.items():
        if study.failed_audit(name) and data.audit:
            notes.append(f"{name} fails its audit. {' '.join(data.audit['findings'])}")
        notes += [note if name in note[: len(name) + 1] else f"{name}: {note}" for note in data.notes]
    labelled = [data.rows for data in study.datasets.values() if data.kind == "ambiguity"]
    sources = {source for rows in labelled for source in rows["source"].drop_nulls().unique()}
    if "flan" in features.model.name.lower() and any("nli" in source for source in sources):
        notes.append("Flan models were tuned on the training sets of SNLI and MNLI, so this task is not new to them.")
    first = features.parts[0].study
    if (count := len(first.examples[first.rows("validation")])) < FEW_VALIDATION_ROWS:
        notes.append(
            f"Only {count} validation rows choose the layer and calibrate the probe, so chance has a large say."
        )
    return notes + study.notes
