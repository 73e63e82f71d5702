import numpy as np
import polars as pl
import pytest
from scipy.stats import spearmanr

from ambiguity_nlu import psychometrics
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput

COUNT = 60
TRUTH = np.random.default_rng(1).normal(size=COUNT)
IDS = [f"{number:03}" for number in range(COUNT)]


def rated(ratings=None, contexts=30):
    if ratings is None:
        ratings = TRUTH[:, None] + np.random.default_rng(2).normal(size=(COUNT, 4))
    columns = {"id": IDS, "split": "test", "context": "", "utterance": "u", "judgements": ratings.tolist()}
    rows = pl.DataFrame(columns).with_columns(
        context_id=(pl.int_range(COUNT) % contexts).cast(pl.String), response=pl.col("judgements").list.mean()
    )
    return Data("toy", "psychometric", rows)


def own(**columns):
    return pl.DataFrame({"id": IDS, **columns})


def noise(seed):
    return np.random.default_rng(100 + seed).normal(size=COUNT)


def test_predictors_are_matched_by_id_and_correlate_as_in_scipy():
    data = rated()
    found = psychometrics(data, predictors=own(x=TRUTH.round(), text="prose").reverse()).row(0, named=True)
    assert found["rho"] == pytest.approx(spearmanr(TRUTH.round(), data.rows["response"]).statistic)
    assert found["rho_low"] < found["rho_held_out"] < found["rho_high"]


def test_the_table_has_surprisal_each_dimension_all_and_joint():
    predictors = own(semantic_b=noise(0), lexical=noise(1), surprisal=noise(2), semantic_a=TRUTH)
    best, deltas = psychometrics(rated(), predictors=predictors, table=["best", "deltas"])
    assert best.select("predictor", "searched").rows() == [("surprisal", 1), ("lexical", 1), ("semantic_a", 2)]
    assert deltas.select("model", "predictors").rows() == [
        ("surprisal", "surprisal"),
        ("lexical", "lexical"),
        ("semantic", "semantic_a"),
        ("all", "lexical + semantic_a"),
        ("joint + lexical", "surprisal + lexical"),
        ("joint + semantic", "surprisal + semantic_a"),
        ("joint + all", "surprisal + lexical + semantic_a"),
    ]
    assert (deltas["held_out_low"] > 0).to_list() == ["semantic" in names for names in deltas["predictors"]]


def test_a_search_through_noise_wins_only_on_the_data_that_it_searched():
    searches = [own(**{f"lexical_{i}": noise(20 * search + i) for i in range(20)}) for search in range(8)]
    runs = [psychometrics(rated(), predictors=predictors, table=["best", "deltas"]) for predictors in searches]
    best, deltas = (pl.concat(frames) for frames in zip(*runs, strict=True))
    assert abs((best["rho_held_out"] * best["rho"].sign()).mean()) < 0.05 < 0.2 < best["rho"].abs().mean()
    assert deltas["held_out"].mean() < 0 < 2 < deltas["delta_loglik"].mean()


def test_the_default_does_not_depend_on_a_predictors_unit_and_the_replication_does():
    def delta(scale, replicate):
        return psychometrics(rated(), predictors=own(x=TRUTH * scale), replicate=replicate, table="deltas")[
            0, "delta_loglik"
        ]

    assert delta(1, False) == pytest.approx(delta(100, False))
    assert delta(1, True) - delta(100, True) == pytest.approx(np.log(100))


def test_an_item_without_a_value_leaves_every_model_unless_replicating(capsys):
    predictors = own(x=[None, *TRUTH[1:]], y=noise(0))
    best, deltas = psychometrics(rated(), predictors=predictors, table=["best", "deltas"])
    assert (best["items"].to_list(), deltas["items"].to_list()) == ([59, 60], [59] * 3)
    assert "1 items lack a predictor" in capsys.readouterr().err
    tables = (psychometrics(rated(), predictors=p, replicate=True) for p in (predictors, predictors.fill_null(1.0)))
    assert next(tables).equals(next(tables))


def test_constant_ratings_and_predictors_are_named(capsys):
    with pytest.raises(BadInput, match="mean response 3, so there is nothing to predict"):
        psychometrics(rated(np.full((COUNT, 2), 3.0)), predictors=own(x=TRUTH))
    with pytest.raises(BadInput, match="every predictor is constant"):
        psychometrics(rated(), predictors=own(flat=1.0))
    assert psychometrics(rated(), predictors=own(flat=1.0, x=TRUTH))["predictor"].to_list() == ["x"]
    assert "Left out as constant, or known for fewer than 5 items: flat." in capsys.readouterr().err


def test_one_context_gives_estimates_without_intervals(capsys):
    best, deltas = psychometrics(rated(contexts=1), predictors=own(x=TRUTH), table=["best", "deltas"])
    assert best["rho"][0] > 0.5
    assert (*best.select("rho_low", "rho_held_out").row(0), deltas["held_out"][0]) == (None, None, None)
    assert "share one context" in capsys.readouterr().err


def test_a_spreadsheets_file_gives_the_frames_result(tmp_path):
    lines = ["My predictors", "ID;Length", *(f"{i};{x:.4f}".replace(".", ",") for i, x in zip(IDS, TRUTH, strict=True))]
    (tmp_path / "mine.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    from_file = psychometrics(rated(), predictors=tmp_path / "mine.csv", predictor="length")
    assert from_file.drop("source").equals(psychometrics(rated(), predictors=own(length=TRUTH)).drop("source"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "nothing to predict with"),
        ({"predictors": own(x=TRUTH).drop("id")}, "no column 'id'"),
        ({"predictors": own(x=TRUTH).with_columns(id=pl.lit("007"))}, "'007' has several rows"),
        ({"predictors": own(x=TRUTH).with_columns(id=pl.col("id") + "b")}, "none of its ids"),
        ({"predictors": own(x=["oops", *map(str, TRUTH[1:])])}, "row 1, column 'x': 'oops' is not a number"),
        ({"predictors": own(x="prose")}, "no column beside the id holds numbers"),
        ({"predictors": own(x=TRUTH), "predictor": "z"}, "no predictor 'z'"),
        ({"predictors": own(x=TRUTH), "table": "delta"}, "not 'delta'"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(BadInput, match=message):
        psychometrics(rated(), **options)
