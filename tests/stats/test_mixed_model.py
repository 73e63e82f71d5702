import numpy as np
import pytest
from scipy.stats import multivariate_normal
from statsmodels.regression.linear_model import OLS
from statsmodels.regression.mixed_linear_model import MixedLM

from ambiguity_nlu.stats.mixed_model import ItemSums, fit


def simulate(seed, most=6, count=40):
    random = np.random.default_rng(seed)
    sizes = random.integers(1, most + 1, count)
    item, x = np.repeat(np.arange(count), sizes), random.normal(size=(count, 2)) * [1, 30] + [0, 500]
    control = random.normal(size=len(item))
    y = (x @ [1, 0.02] + random.normal(size=count))[item] + control + random.normal(size=len(item))
    design = np.column_stack([np.ones(len(item)), x[item], control])
    return ItemSums.of(sizes, np.column_stack([control, y])), x, item, design, y


@pytest.mark.parametrize("reml", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_equals_statsmodels(seed, reml):
    items, x, item, design, y = simulate(seed)
    ours, theirs = fit(items, x, reml), MixedLM(y, design, item).fit(reml=reml)
    assert ours.loglik == pytest.approx(theirs.llf, abs=1e-5)
    assert ours.coefficients == pytest.approx(theirs.fe_params, rel=1e-3)
    assert ours.variance == pytest.approx(theirs.scale, rel=1e-3)


def test_an_items_likelihood_is_its_marginal_normal_density():
    items, x, item, design, y = simulate(0)
    fitted = fit(items, x)
    logliks = fitted.item_logliks(items, x)
    assert logliks.sum() == pytest.approx(fitted.loglik)
    rows = item == items.sizes.argmax()
    covariance = fitted.variance * (np.eye(rows.sum()) + fitted.ratio)
    expected = multivariate_normal.logpdf(y[rows], design[rows] @ fitted.coefficients, covariance)
    assert logliks[items.sizes.argmax()] == pytest.approx(expected)


def test_one_observation_an_item_is_least_squares():
    items, x, _, design, y = simulate(0, most=1)
    assert fit(items, x).loglik == pytest.approx(OLS(y, design).fit().llf, abs=1e-5)


def test_constant_and_repeated_predictors_add_nothing():
    items, x, *_ = simulate(0)
    padded = np.column_stack([x, 3 * x[:, 0] - 1, np.full(len(x), 0.1)])
    assert fit(items, padded).loglik == pytest.approx(fit(items, x).loglik)


def test_a_perfect_predictor_and_unanimous_raters_stay_finite():
    x = np.arange(8.0)[:, None]
    items = ItemSums.of(np.full(8, 3), np.repeat(x, 3, axis=0))
    assert fit(items, x[:, :0]).loglik < fit(items, x).loglik < np.inf
