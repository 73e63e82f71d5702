import numpy as np
import pytest
from scipy.stats import multivariate_normal
from statsmodels.regression.linear_model import OLS
from statsmodels.regression.mixed_linear_model import MixedLM, VCSpec

from ambiguity_nlu.stats.crossed_model import Crossed, held_out_logliks


def simulate(seed, items=14, people=8, spread=1.5):
    random = np.random.default_rng(seed)
    item, person = np.nonzero(random.random((items, people)) < 0.7)
    x = np.column_stack([random.normal(500, 30, items)[item], random.normal(size=len(item))])
    intercepts = spread * (random.normal(size=items)[item] + 2 * random.normal(size=people)[person])
    return item, person, x, x @ [0.02, 1] + intercepts + random.normal(size=len(item))


@pytest.mark.parametrize(("items", "people", "reml"), [(14, 8, False), (7, 15, False), (14, 8, True)])
def test_equals_statsmodels_variance_components(items, people, reml):
    item, person, x, y = simulate(items, items, people)
    ours = Crossed(item, person, np.column_stack([x, y])).fit([0, 1], reml)
    dummies = [[np.eye(items)[item]], [np.eye(people)[person]]]
    components = VCSpec(["item", "person"], [[list(range(items))], [list(range(people))]], dummies)
    theirs = MixedLM(y, np.column_stack([np.ones(len(y)), x]), np.zeros(len(y)), exog_vc=components).fit(reml=reml)
    assert ours.loglik == pytest.approx(theirs.llf, abs=1e-4)
    assert ours.coefficients == pytest.approx(theirs.fe_params, rel=1e-2)
    assert ours.variance * np.array([ours.ratio, ours.participant_ratio]) == pytest.approx(theirs.vcomp, rel=1e-2)


def test_without_any_spread_it_is_no_worse_than_least_squares_and_a_repeated_column_adds_nothing():
    item, person, x, y = simulate(3, spread=0)
    crossed = Crossed(item, person, np.column_stack([x, 2 * x[:, 0], y]))
    least_squares = OLS(y, np.column_stack([np.ones(len(y)), x])).fit().llf
    assert least_squares - 1e-6 <= crossed.fit([0, 1]).loglik < least_squares + 2
    assert crossed.fit([0, 1, 2]).loglik == pytest.approx(crossed.fit([0, 1]).loglik, abs=1e-5)


def test_a_response_without_noise_stays_finite():
    item, person, x, _ = simulate(0)
    crossed = Crossed(item, person, np.column_stack([x, x[:, 0] + person]))
    assert np.isfinite([crossed.fit([]).loglik, crossed.fit([0]).loglik]).all()


def test_a_held_out_group_has_its_normal_density_given_the_fitted_rows():
    item, person, x, y = simulate(1)
    groups = np.where(item < 9, -1, item // 3)
    person = np.where((groups == 4) & (person == 0), 99, person)
    fitted = groups < 0
    fit = Crossed(item[fitted], person[fitted], np.column_stack([x, y])[fitted]).fit([0, 1])
    residuals = y - fit.coefficients[0] - x @ fit.coefficients[1:]
    shared = fit.ratio * (item[:, None] == item) + fit.participant_ratio * (person[:, None] == person)
    covariance = fit.variance * (np.eye(len(y)) + shared)

    def density(rows):
        return multivariate_normal.logpdf(residuals[rows], cov=covariance[np.ix_(rows, rows)])

    assert density(fitted) == pytest.approx(fit.loglik)
    expected = [density(fitted | (groups == group)) - density(fitted) for group in (3, 4)]
    assert held_out_logliks(fit, item, person, residuals, groups) == pytest.approx(expected)
