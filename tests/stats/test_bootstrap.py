import numpy as np
import pytest
from scipy.stats import spearmanr

from ambiguity_nlu.stats import bootstrap


def test_copies_within_a_group_do_not_narrow_the_interval():
    values = np.random.default_rng(0).normal(size=50)
    alone = bootstrap.mean(values, np.arange(50))
    assert bootstrap.mean(values.repeat(200), np.arange(50).repeat(200)) == pytest.approx(alone)
    assert alone.high - alone.low == pytest.approx(2 * 1.96 * values.std() / 50**0.5, rel=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_weighted_spearman_equals_scipy_on_the_repeated_rows(seed):
    random = np.random.default_rng(seed)
    x, y, groups = random.integers(6, size=(3, 41))
    weights = next(bootstrap.resamples(groups, 5, seed))
    plain = [spearmanr(x.repeat(times), y.repeat(times)).statistic for times in weights.astype(int)]
    assert bootstrap.weighted_spearman(x, y)(weights) == pytest.approx(plain)


def test_missing_values_are_left_out_and_one_group_has_no_interval():
    result = bootstrap.mean([[1, np.nan], [3, 4]], ["a", "a"])
    assert result.estimate.tolist() == [2, 4]
    assert np.isnan([result.low, result.high]).all()
