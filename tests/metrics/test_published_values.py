"""The authors' per-item predictors give the figures that they printed."""

import json
import re

import numpy as np
import polars as pl
import pytest

from ambiguity_nlu import load_data, psychometrics
from ambiguity_nlu.metrics.utterance_surprisal import aggregates


@pytest.fixture(scope="module")
def expected(oracles):
    return json.loads((oracles / "expected.json").read_text())


@pytest.fixture(scope="module")
def corpora(sources):
    return {name: load_data(name, sources=sources) for name in ("switchboard", "dailydialog", "provo")}


def predictor(name):
    """`iv_min_cosine` is a column, and `power_4.0(surprisal_corr)` an aggregate of one."""
    if not (match := re.fullmatch(r"(.+?)(?:\.0)?\((\w+)\)", name)):
        return pl.col(name)
    return aggregates(pl.col(match[2]), (0.5, 1.5, 2.5, 4))[match[1]].alias(name)


def run(corpora, oracles, case, names, **options):
    own = pl.read_ndjson(oracles / case["file"]).select("id", *map(predictor, names))
    # The maximum-likelihood values were made with the authors' 1.0 for a null too.
    own = own if options.get("replicate") else own.fill_null(1.0)
    return psychometrics(corpora[case["corpus"]], predictors=own, **options)


@pytest.mark.parametrize("number", range(5))
def test_the_five_correlations(corpora, oracles, expected, number):
    case = expected["spearman"][number]
    row = run(corpora, oracles, case, [case["predictor"]]).row(0, named=True)
    assert row["rho"] == pytest.approx(case["reproduced"], abs=1e-9)
    assert round(row["rho"], 3) == case["published"]
    assert row["items"] == case["n"]
    assert row["rho_low"] < row["rho"] < row["rho_high"]


@pytest.mark.parametrize("number", range(19))
def test_the_nineteen_deltas_and_their_maximum_likelihood_values(corpora, oracles, expected, number):
    case = expected["delta_loglik"][number]
    replicated, sound = (
        run(corpora, oracles, case, case["predictors"], replicate=replicate, table="deltas").row(-1, named=True)
        for replicate in (True, False)
    )
    assert replicated["predictors"] == " + ".join(case["predictors"])
    assert replicated["delta_loglik"] == pytest.approx(case["published"], abs=0.006)
    assert sound["delta_loglik"] == pytest.approx(case["ml"], abs=0.001)
    assert sound["observations"] == next(b["n_obs"] for b in expected["baselines"] if b["corpus"] == case["corpus"])


def test_noise_gains_under_reml_but_not_by_default(corpora):
    ids = corpora["provo"].rows["id"]
    noise = pl.DataFrame(np.random.default_rng(0).uniform(size=(len(ids), 5))).with_columns(id=ids)
    replicated, sound = (
        psychometrics(corpora["provo"], predictors=noise, replicate=replicate, table="deltas").row(-1, named=True)
        for replicate in (True, False)
    )
    assert sound["held_out"] < 0 < sound["delta_loglik"] < 6 < replicated["delta_loglik"]
