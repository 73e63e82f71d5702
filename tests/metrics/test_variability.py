import itertools

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import wasserstein_distance

from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.metrics import variability_tables as tables
from ambiguity_nlu.metrics.distances.measure import Distances
from ambiguity_nlu.metrics.production_variability import CONTROL, halves, variability, wasserstein


def gap(a, b):
    return abs(float(a) - float(b))


def produced(producer, sets):
    ids = [f"c{number}" for number in range(len(sets))]
    lists = [[str(text) for text in own] for own in sets]
    return Data(
        "toy", "productions", pl.DataFrame({"id": ids, "context": ids, "productions": lists, "producer": producer})
    )


def measure(store, humans, distance=gap, **models):
    samples = [produced(name, sets) for name, sets in models.items()]
    return variability(store, produced("human", humans), samples, Distances(Distances.choose(distance)))


def row(result, **where):
    return result.contexts.filter(**where).row(0, named=True)


def within(values):
    return [gap(a, b) for a, b in itertools.combinations(values, 2)]


def test_h_m_and_c_follow_their_definitions_in_contexts_of_any_size(store):
    humans, samples = [[0, 1, 1], [2, 3, 5, 9], [4, 4, 6]], [[0, 7], [1, 1, 2], [3, 8]]
    result = measure(store, humans, model=samples)
    for number, (y, s) in enumerate(zip(humans, samples, strict=True)):
        assert row(result, id=f"c{number}", set="H")["distances"] == within(y)
        for name, values in (("M", within(s)), ("C", [gap(a, b) for a in s for b in y])):
            found = row(result, id=f"c{number}", set=name, producer="model")
            assert found["distances"] == values
            assert found["d_mu"] == pytest.approx(np.mean(values) - np.mean(within(y)))
            assert found["d_w1"] == pytest.approx(wasserstein_distance(values, within(y)))


@settings(max_examples=50, deadline=None, derandomize=True)
@given(*[st.lists(st.sampled_from([0, 0.25, 0.3, 1, np.nan]), max_size=8)] * 2)
def test_wasserstein_equals_scipys_on_the_defined_values(a, b):
    defined = [[value for value in own if not np.isnan(value)] for own in (a, b)]
    expected = wasserstein_distance(*defined) if all(defined) else np.nan
    np.testing.assert_allclose(wasserstein(np.array([a]), np.array([b])), [expected], atol=1e-12)


@pytest.mark.parametrize("speakers", [4, 5, 10, 11, 300])
def test_the_controls_halves_are_disjoint(speakers):
    firsts, seconds = halves(speakers)
    assert firsts.shape[1] == speakers // 2
    assert (np.sort(np.hstack([firsts, seconds])) == np.arange(speakers)).all()


def test_the_human_control_is_the_mean_over_all_splits(store):
    humans = [0, 1, 4, 9, 20]
    splits = [(within(a), within(sorted(set(humans) - set(a)))) for a in itertools.combinations(humans, 2)]
    found = row(measure(store, [humans]), producer=CONTROL, set="M")
    assert found["d_w1"] == pytest.approx(np.mean([wasserstein_distance(a, b) for a, b in splits]))
    assert found["abs_d_mu"] == pytest.approx(np.mean([abs(np.mean(a) - np.mean(b)) for a, b in splits]))


def test_summary_comparison_and_worst_tell_a_timid_model_from_a_faithful_and_a_wild_one(store):
    random = np.random.default_rng(0)
    humans, faithful, timid, wild = (random.normal(0, scale, (40, 6)).tolist() for scale in (1, 1, 0.2, 3))
    result = measure(store, humans, faithful=faithful, timid=timid, wild=wild)
    summary = tables.summary(result).filter(set="M").rows_by_key("producer", named=True, unique=True)
    assert summary["timid"]["d_mu_high"] < summary["faithful"]["d_mu_low"] < 0
    assert 0 < summary["faithful"]["d_mu_high"] < summary["wild"]["d_mu_low"]
    comparison = tables.comparison(result).filter(set="M")
    assert comparison.select("producer", "against").rows() == [("timid", "faithful"), ("wild", "faithful")]
    assert (comparison["d_w1_change_low"] > 0).all()

    worst = tables.worst(result, 2).filter(producer="faithful", set="M")
    d_mu = result.contexts.filter(producer="faithful", set="M")["d_mu"].sort().to_list()
    assert worst.select("estimate", "d_mu").rows() == [
        *(("over", value) for value in (d_mu[-1], d_mu[-2])),
        *(("under", value) for value in d_mu[:2]),
    ]
    number = int(worst["id"][0][1:])
    assert worst.select("humans", "samples").row(0) == ([*map(str, humans[number])], [*map(str, faithful[number])])


def test_a_model_that_is_as_the_humans_are_scores_below_the_control_and_zero_beyond_it(store):
    random = np.random.default_rng(0)
    humans, faithful, wild = (random.normal(0, scale, (300, 5)).tolist() for scale in (1, 1, 1.5))
    summary = tables.summary(measure(store, humans, faithful=faithful, wild=wild))
    for name in "MC":
        found = summary.filter(set=name).rows_by_key("producer", named=True, unique=True)
        assert found["faithful"]["d_w1_high"] < found[CONTROL]["d_w1_low"]
        assert found["faithful"]["beyond_control_low"] < 0 < found["faithful"]["beyond_control_high"]
        assert found["wild"]["beyond_control_low"] > 0


def test_empty_samples_are_kept_and_undefined_pairs_are_counted(store):
    result = measure(store, [["a b", "a c"]] * 2, "lexical-1", model=[["", " ", "A"], ["", "", ""]])
    first, second = result.contexts.filter(set="M").select("mean", "pairs", "undefined", "distances").rows()
    assert first == (1, 2, 1, [None, 1, 1])
    assert second == (None, 0, 3, [None] * 3)
    assert tables.summary(result).filter(set="M").select("contexts", "undefined", "mean_low").row(0) == (1, 4, None)
    assert "toy: 5 of 6 productions by model are empty. They are kept." in result.notes
    assert "toy: Pairs without a distance are left out: 4 for lexical-1." in result.notes


def test_a_single_reference_gives_m_and_c_but_no_divergence(store):
    result = measure(store, [[1], [2]], model=[[0, 4], [2, 3]])
    summary = tables.summary(result)
    assert summary.select("set", "mean", "d_mu").rows() == [("H", None, None), ("M", 2.5, None), ("C", 1.25, None)]
    assert "2 of 2 contexts have a single production by human" in result.notes[0]
    with pytest.raises(BadInput, match="one production for each context"):
        measure(store, [[1], [2]])


def test_a_users_distance_can_decline_a_pair_and_its_failure_names_the_texts(store):
    assert row(measure(store, [[1, 2, 3]], lambda a, b: None if a == "1" else 5))["distances"] == [None, None, 5]
    with pytest.raises(BadInput, match="gap failed on '1' and 'two'"):
        measure(store, [[1, "two"]])


def test_case_and_the_encoding_of_an_accent_make_no_lexical_distance(store):
    assert row(measure(store, [["Caf\u00e9", "cafe\u0301"]], "lexical-1"))["mean"] == 0


def test_too_many_productions_are_refused(store):
    with pytest.raises(BadInput, match="limit is 2,000"):
        measure(store, [range(2001)])
