import numpy as np
import polars as pl
import pytest

from ambiguity_nlu.data import Data
from ambiguity_nlu.metrics import alternatives as probe
from ambiguity_nlu.metrics.distances.measure import Distances


def gap(a, b):
    return abs(float(a) - float(b))


def measure(store, items, alternatives, outside=None, distance=gap):
    def sampled(sets, set_of_item):
        return probe.Alternatives("m", pl.Series([[str(text) for text in own] for own in sets]), np.array(set_of_item))

    inside = sampled(alternatives.values(), [list(alternatives).index(x) for x, _ in items])
    rows = [{"id": str(i), "context_id": x, "context": x, "utterance": str(y)} for i, (x, y) in enumerate(items)]
    data, distances = Data("toy", "psychometric", pl.DataFrame(rows)), Distances(Distances.choose(distance))
    return probe.information_value(store, data, inside, outside and sampled([outside], [0] * len(items)), distances)


def test_every_measure_follows_its_definition(store, monkeypatch):
    monkeypatch.setattr(probe, "UTTERANCES_PER_BLOCK", 1)
    result = measure(store, [("x", 0), ("z", 5), ("x", 3)], {"z": [5, 9], "x": [1, 2, 6]}, outside=[10, 20])
    assert result.items.select(probe.MEASURES).to_numpy() == pytest.approx(
        np.array(
            [
                # mean, min, expected, deviation, out_mean, out_min, informativeness
                [3, 1, 10 / 3, 1 / 3, 15, 10, 12],
                [2, 0, 4, 2, 10, 5, 8],
                [2, 1, 10 / 3, 4 / 3, 12, 7, 10],
            ]
        )
    )
    assert probe.summary(result.items).select("items", "mean", "min").row(0) == pytest.approx((3, 7 / 3, 2 / 3))


def test_the_estimate_from_n_alternatives_uses_the_first_n_and_settles(store):
    random = np.random.default_rng(0)
    items = [(f"x{i}", random.normal()) for i in range(30)]
    alternatives = {x: random.normal(size=40).tolist() for x, _ in items}
    table = measure(store, items, alternatives).convergence
    early = measure(store, items, {x: own[:5] for x, own in alternatives.items()}).items
    assert table.filter(n=5)["value"].to_list() == pytest.approx([early["mean"].mean(), early["min"].mean()])
    means = table.filter(summary="mean")
    assert means["n"].to_list() == [1, 2, 5, 10, 20, 30, 40]
    assert means["gap_to_final"].is_sorted(descending=True)
    assert means["rho_with_next"][0] < means["rho_with_next"][4] < means["rho_with_final"][-1] == pytest.approx(1)
    assert means["rho_with_next"][-1] is None


def test_what_is_undefined_is_null_and_said(store):
    result = measure(store, [("x", "Yes"), ("z", "Oh no")], {"x": ["", "No"], "z": [""]}, distance="lexical-2")
    assert result.items.select("mean", "expected", "out_mean", "alternatives", "undefined").rows() == [
        (None, None, None, 0, 2),
        (1, None, None, 1, 0),
    ]
    assert result.notes == [
        "toy: 2 of 3 productions by m are empty. They are kept.",
        "toy: 1 contexts have a single alternative, so no expected value or deviation.",
        "toy: Pairs without a distance are left out: 2 for lexical-2.",
        "toy: 1 utterances have no pair left under some distance, so no value there.",
    ]
