import json

import numpy as np
import polars as pl
import pytest
from scipy import optimize, stats
from scipy.spatial.distance import jensenshannon

from ambiguity_nlu.stats import calibration
from ambiguity_nlu.stats import distributions as d

MEASURES = d.jsd, d.kl, d.total_variation, d.cross_entropy


@pytest.mark.parametrize(
    ("factor", "expected"),
    [
        (1, [0.2454, 0.6173, 0.2594, 1.1704]),
        (0.5, [0.2015, 0.2620, 0.2174, 0.8152]),
        (0, [0.3829, 0.5455, 0.44, 1.0986]),
    ],
)
def test_baan_and_colleagues_roberta_on_chaosnli(sources, oracles, factor, expected):
    lines = (sources / "chaosnli" / "chaosNLI_snli.jsonl").read_text(encoding="utf-8").splitlines()
    votes = {record["uid"]: record["label_count"] for record in map(json.loads, lines)}
    logits = pl.read_csv(oracles / "chaosnli_snli_roberta_logits.csv")
    human = d.shares(np.array([votes[uid] for uid in logits["uid"]]))
    model = d.softmax(factor * logits.drop("uid").to_numpy())
    assert [measure(human, model).mean() for measure in MEASURES] == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize("seed", range(3))
def test_distances_equal_scipys_with_labels_that_nobody_gave(seed):
    random = np.random.default_rng(seed)
    human, model = d.shares(random.multinomial(3, [0.25] * 4, 20)), random.dirichlet(np.ones(4), 20)
    positions = np.sort(random.normal(size=4))
    assert d.jsd(human, model) == pytest.approx(jensenshannon(human, model, axis=1))
    assert d.kl(human, model) == pytest.approx(stats.entropy(human, model, axis=1))
    assert d.cross_entropy(human, model) == pytest.approx(d.kl(human, model) + stats.entropy(human, axis=1))
    moved = [stats.wasserstein_distance(positions, positions, *pair) for pair in zip(human, model, strict=True)]
    assert d.scale_distance(human, model, positions) == pytest.approx(moved)
    assert d.jsd(human, human) == pytest.approx(0, abs=1e-7)


def test_halves_are_disjoint_and_drawn_evenly():
    votes = np.array([[6, 3, 1], [0, 2, 3], [2, 0, 0]])
    first, second = d.split_halves(votes, 2000)
    sizes = votes.sum(1, keepdims=True)
    assert first * (sizes // 2) + second * (sizes - sizes // 2) == pytest.approx(np.tile(votes, (2000, 1, 1)))
    assert first.mean(0) == pytest.approx(d.shares(votes), abs=0.02)


@pytest.mark.parametrize("scale", [1e-3, 1, 300])
def test_the_temperature_is_the_one_with_the_least_cross_entropy(scale):
    logits = np.random.default_rng(0).normal(size=(3000, 3)) * 2
    human = d.softmax(logits + np.random.default_rng(1).normal(size=logits.shape))
    best = optimize.minimize_scalar(lambda t: d.cross_entropy(human, d.softmax(t * logits)).mean(), bounds=(0, 5)).x
    found = calibration.inverse_temperature(np.stack([scale * logits, -logits, 0 * logits]), human)
    assert found[0] * scale == pytest.approx(best, rel=0.01)
    assert 0 < found[1] < 0.001
    assert found[2] == 0
