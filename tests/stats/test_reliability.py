import krippendorff
import numpy as np
import pytest
from statsmodels.stats.inter_rater import fleiss_kappa as peer_kappa

from ambiguity_nlu.stats import reliability


def patterns_of(counts):
    distinct, items = np.unique(counts[counts.sum(1) > 1], axis=0, return_counts=True)
    pattern, label = np.nonzero(distinct)
    return reliability.VotePatterns(pattern, label, distinct[pattern, label], items)


def votes(random, items, labels, sizes):
    return np.stack([random.multinomial(random.choice(sizes), random.dirichlet([0.4] * labels)) for _ in range(items)])


@pytest.mark.parametrize("seed", range(12))
def test_alpha_is_the_krippendorff_packages_at_each_level(seed):
    random = np.random.default_rng(seed)
    labels = random.integers(2, 8)
    counts, values = votes(random, 40, labels, [1, 2, 3, 7]), np.sort(random.normal(1000, 5, labels))
    patterns = patterns_of(counts)
    ours = {
        "nominal": reliability.nominal_alpha(patterns),
        "ordinal": reliability.ordinal_alpha(patterns, values),
        "interval": reliability.interval_alpha(patterns, values),
    }
    for level, statistic in ours.items():
        expected = krippendorff.alpha(value_counts=counts, value_domain=values, level_of_measurement=level)
        assert patterns.interval(statistic).estimate == pytest.approx(expected, abs=1e-9)


def test_kappa_is_statsmodels():
    counts = votes(np.random.default_rng(0), 60, 4, [5])
    patterns = patterns_of(counts)
    assert patterns.interval(reliability.fleiss_kappa(patterns)).estimate == pytest.approx(peer_kappa(counts))


def test_the_interval_is_that_of_resampling_the_items_themselves():
    random = np.random.default_rng(0)
    counts = votes(random, 80, 4, [3, 5])
    plain = [
        krippendorff.alpha(value_counts=counts[random.integers(80, size=80)], level_of_measurement="ordinal")
        for _ in range(1000)
    ]
    patterns = patterns_of(counts)
    _, *bounds = patterns.interval(reliability.ordinal_alpha(patterns, np.arange(4)))
    assert bounds == pytest.approx(np.percentile(plain, [2.5, 97.5]), abs=0.025)


def test_one_label_throughout_has_no_alpha():
    patterns = patterns_of(np.array([[0, 3], [0, 2]]))
    for statistic in reliability.nominal_alpha(patterns), reliability.interval_alpha(patterns, np.array([0.1, 0.7])):
        assert np.isnan(patterns.interval(statistic)).all()
