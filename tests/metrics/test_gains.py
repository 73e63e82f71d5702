from pathlib import Path

import numpy as np
import polars as pl
import pytest
from statsmodels.regression.linear_model import OLS
from statsmodels.regression.mixed_linear_model import MixedLM, VCSpec
from wordfreq import zipf_frequency

from ambiguity_nlu import psychometrics
from ambiguity_nlu.errors import BadInput

VOCABULARY = ["the", "of", "house", "ran", "quietly", "aardvark", "it", "window", "blue,", "xqzzy"]


@pytest.fixture(scope="module")
def words():
    random, count = np.random.default_rng(0), 120
    rows = pl.DataFrame({"word": random.choice(VOCABULARY, count), "x": random.normal(size=count)})
    rows = rows.with_columns(story=pl.int_range(count) // 12, zone=pl.int_range(count) % 12 + 1)
    lagged = pl.col("x").shift(fill_value=0).over("story")
    noise = random.normal(size=count)
    return rows.with_columns(rt=300 + 2 * pl.col("word").str.len_chars() + 3 * pl.col("x") + 2 * lagged + noise)


def least_squares(rows, *columns):
    return OLS(rows["rt"].to_numpy(), np.column_stack([np.ones(rows.height), rows.select(columns)])).fit()


def test_words_are_controlled_for_length_and_frequency_and_spill_over_within_their_passage(words):
    shuffled = words.sample(fraction=1, shuffle=True, seed=1)
    found = psychometrics(shuffled, predictor="x", spillover=1, table="deltas").row(0, named=True)
    frequency = pl.Series([zipf_frequency(word, "en") for word in words["word"]])
    rows = words.with_columns(length=pl.col("word").str.len_chars(), frequency=frequency)
    rows = rows.with_columns(pl.col("x", "length", "frequency").shift().over("story").name.suffix("_1")).drop_nulls()
    controls = ["length", "frequency", "length_1", "frequency_1"]
    base, full = least_squares(rows, *controls), least_squares(rows, *controls, "x", "x_1")
    assert (found["response"], found["controls"], found["items"]) == ("rt", "length, frequency", 110)
    assert (found["delta_loglik"], found["delta_r2"]) == pytest.approx(
        (full.llf - base.llf, full.rsquared - base.rsquared)
    )


def test_held_out_gains_come_from_the_other_passages(words):
    found = psychometrics(words, predictor="x", control="none", table="deltas").row(0, named=True)
    gain = squares = 0
    for (story,), test in words.group_by("story"):
        for sign, columns in (-1, ["one"]), (1, ["one", "x"]):
            train, design = words.filter(pl.col("story") != story).with_columns(one=1.0), test.with_columns(one=1.0)
            fit = OLS(train["rt"].to_numpy(), train.select(columns).to_numpy()).fit()
            errors, variance = (
                test["rt"].to_numpy() - design.select(columns).to_numpy() @ fit.params,
                fit.ssr / fit.nobs,
            )
            gain -= sign * (np.log(variance) + errors**2 / variance).sum() / 2
            squares -= sign * errors @ errors
    assert (found["held_out"], found["held_out_r2"]) == pytest.approx(
        (gain, squares / words["rt"].var(0) / 120), rel=1e-5
    )


def test_a_predictor_that_only_tells_the_lists_of_participants_apart_gains_nothing():
    random = np.random.default_rng(0)
    item, person = np.nonzero(np.arange(24)[:, None] // 12 == np.arange(6) // 3)
    x = item // 12 + random.normal(0, 0.2, 24)[item]
    rt = np.array([300, 340, 260, 420, 380, 350])[person] + random.normal(0, 6, 24)[item] + random.normal(0, 5, 72)
    rows = pl.DataFrame({"utterance": [f"Line {i}." for i in item], "participant": person, "rt": rt, "x": x})
    parts = VCSpec(["i", "p"], [[list(range(24))], [list(range(6))]], [[np.eye(24)[item]], [np.eye(6)[person]]])
    base, full = (MixedLM(rt, np.vander(x, k), np.zeros(72), exog_vc=parts).fit(reml=False).llf for k in (1, 2))
    crossed = psychometrics(rows, predictor="x", table="deltas").row(0, named=True)
    assert (crossed["delta_loglik"], crossed["participants"]) == (pytest.approx(full - base, abs=0.01), 6)
    assert crossed["held_out_low"] < 0
    assert abs(crossed["delta_r2"]) < 0.005
    assert psychometrics(rows.drop("participant"), predictor="x", table="deltas")[0, "delta_loglik"] > 10


def test_a_control_leaves_the_response_alone_and_a_heading_names_one_that_is_divided(ambi):
    length = np.array([2, 3, 4, 5, 6, 8, 9])
    columns = {"context": "We saw", "utterance": ["x" * n for n in length], "rt": 260 + 9 * length, "s": length**1.5}
    pl.DataFrame(columns | {"length": length}).write_csv("items.csv")
    controlled = psychometrics("items.csv", predictor="s", control="length").row(0, named=True)
    assert (controlled["response"], controlled["rho"]) == ("rt", pytest.approx(1))
    divided = ambi("psychometrics", "items.csv", "--predictor", "s", "--column", "words=length")
    assert "response: rt divided by length" in divided.stdout


def test_any_columns_are_responses_and_predictors_join_on_several(words, ambi):
    readers = pl.concat(words.with_columns(subject=who, trial=who + pl.col("zone") % 2) for who in (1, 2))
    readers.drop("x").rename({"rt": "n400"}).with_columns(gaze=pl.col("n400") + pl.col("trial") ** 2).write_csv(
        "data.csv"
    )
    words.select("x", "story", pl.col("zone").cast(pl.Float64)).reverse().write_csv("mine.csv")
    options = {"response": ["n400", "gaze"], "control": "trial", "table": "deltas"}
    found = psychometrics("data.csv", predictors="mine.csv", on=["story", "zone"], **options)
    assert found.select("response", "observations", "participants").rows() == [("n400", 120, None), ("gaze", 240, 2)]
    assert found.equals(psychometrics("data.csv", predictors="mine.csv", **options))
    result = ambi("psychometrics", "data.csv", "--predictors", "mine.csv", "--response", "n400", "--report", "p.html")
    assert "For n400, x helps" in " ".join(result.stdout.split())
    assert "For n400, x helps" in Path("p.html").read_text()
    with pytest.raises(BadInput, match="'trial' of data varies within an item"):
        psychometrics("data.csv", predictor="trial", response="gaze")


def test_the_gain_over_surprisal_is_the_difference_of_the_held_out_gains(words):
    own = words.select("story", "zone", surprisal="x", noise=np.random.default_rng(5).normal(size=120))
    alone, _, joint = psychometrics(words, predictors=own, table="deltas").rows(named=True)
    assert joint["over_surprisal"] == pytest.approx(joint["held_out"] - alone["held_out"])
    assert joint["over_surprisal_low"] < 0 < joint["held_out_low"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"response": "word"}, "row 1, column 'word'.* is not a number"),
        ({"control": "lenght"}, "no column 'lenght'"),
        ({"language": "cy"}, "no frequencies for the language 'cy'"),
        ({"columns": {"utterance": "word"}, "spillover": 1}, "Spillover needs a word a row"),
        ({"columns": {"times": ""}}, "with --response"),
    ],
)
def test_bad_options_are_named(words, options, message):
    with pytest.raises(BadInput, match=message):
        psychometrics(words, predictor="x", **options)
