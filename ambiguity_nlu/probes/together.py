"""Several models' probes: each against the first, and all of them deciding together."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from ambiguity_nlu.probes.evaluation import Answers, Tested
from ambiguity_nlu.probes.results import ProbeResult, Row, described, on_test, recorded
from ambiguity_nlu.probes.scores import Scores, calibrated
from ambiguity_nlu.probes.study import Study
from ambiguity_nlu.probes.sweep import OWN_RIVALS, SHARED_RIVALS

SHARES_PER_MODEL = 2
"""Weights are coarse, such as quarters for two models, because fine ones would follow the validation rows' noise."""


def together(members: Sequence[ProbeResult]) -> ProbeResult:
    """The members' studies hold the same examples in the same order."""
    first, names = members[0], short_names(members)
    features, study, select = first.features, first.features.study, first.settings.select
    weights, scores = [], []
    for number, choice in enumerate(first.choices):
        probes = [member.choices[number].methods["chosen"] for member in members]
        weights.append(_weights(probes, choice.features.study, select))
        scores.append(_mixed(probes, weights[-1], choice.features.study, select))
    joint = on_test(study, scores)

    def answers(member: ProbeResult, method: str) -> Answers:
        return on_test(study, [choice.methods[method] for choice in member.choices])

    def rows(tested: Tested) -> list[Row]:
        alone = {name: answers(member, "chosen") for name, member in zip(names, members, strict=True)}
        rivals = alone | {
            method: answers(first, method) for method in SHARED_RIVALS if method in first.choices[0].methods
        }
        for name, member in zip(names, members, strict=True):
            own = [method for method in OWN_RIVALS if method in member.choices[0].methods]
            rivals |= {f"{method} ({name})": answers(member, method) for method in own}
        return [
            {"method": "together", "chosen": True} | described(scores) | tested.metrics(joint, vote_interval=True),
            *(
                {"method": f"{name} - {names[0]}"} | tested.difference(alone[name], alone[names[0]])
                for name in names[1:]
            ),
            *({"method": f"together - {name}"} | tested.difference(joint, rival) for name, rival in rivals.items()),
        ]

    run_id = features.id_with([member.table["run_id"][0] for member in members], names)
    details = {"model_ids": [member.features.model.id for member in members], "weights": weights}
    table, predictions = recorded(features, first.settings, run_id, joint, details, rows)
    table = pl.concat([*(member.table for member in members), table.with_columns(model=pl.lit(" + ".join(names)))])
    notes = list(dict.fromkeys(note for member in members for note in member.notes))
    return ProbeResult(table, predictions, notes, features, first.settings, first.choices, tuple(members), weights)


def short_names(members: Sequence[ProbeResult]) -> list[str]:
    """The models' names without their owners or folders, numbered where that leaves two alike."""
    names = [member.features.model.name.rstrip("/").rpartition("/")[2] for member in members]
    return [name if names.count(name) == 1 else f"{name} #{number}" for number, name in enumerate(names, 1)]


def _weights(probes: Sequence[Scores], study: Study, select: str) -> list[float]:
    """From equal weights, move one share at a time between models while the validation score rises."""
    count = len(probes)
    shares, moves = np.full(count, SHARES_PER_MODEL), np.eye(count, dtype=int)

    def score(tried: np.ndarray) -> float:
        return _mixed(probes, tried / tried.sum(), study, select).validation_score or 0

    while True:
        near = [shares - moves[giver] + moves[taker] for giver in np.flatnonzero(shares) for taker in range(count)]
        best = max(near, key=score)
        if score(best) <= score(shares):
            return [float(share) for share in shares / shares.sum()]
        shares = best


def _mixed(probes: Sequence[Scores], weights: Sequence[float] | np.ndarray, study: Study, select: str) -> Scores:
    raw = np.tensordot(weights, [probe.answers for probe in probes], axes=1)
    return calibrated(raw, study, select)
