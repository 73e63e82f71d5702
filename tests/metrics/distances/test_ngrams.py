import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ambiguity_nlu.metrics.distances import ngrams
from ambiguity_nlu.metrics.distances.ngrams import Ngrams, Sequences


def matrix(texts, n):
    return Ngrams(Sequences(pl.Series(texts, dtype=pl.List(pl.String))), n)


def by_definition(a, b, n):
    a, b = ([tuple(text[i : i + n]) for i in range(len(text) - n + 1)] for text in (a, b))
    return 1 - (sum(g in b for g in a) + sum(g in a for g in b)) / (len(a) + len(b)) if a or b else np.nan


@pytest.mark.parametrize(("n", "expected"), [(1, 0.375), (2, 2 / 3), (3, 1)])
def test_known_values_with_unclipped_counts(n, expected):
    texts = [["the", "cat", "saw", "the", "dog"], ["the", "dog", "ran"]]
    assert matrix(texts, n)(np.arange(2))[0, 1] == pytest.approx(expected)


def test_one_empty_list_gives_one_and_two_are_undefined():
    distances = matrix([[], ["a"], ["a", "b"]], 2)(np.arange(3))
    assert np.isnan(distances[0, 1])
    assert distances[0, 2] == distances[1, 2] == 1


@pytest.mark.parametrize("dense_cells", [ngrams.DENSE_CELLS, -1])
@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.sampled_from("abcd"), max_size=7), min_size=1, max_size=6), st.integers(1, 3), st.data())
def test_dense_and_sparse_products_equal_the_definition(dense_cells, texts, n, data):
    some = st.lists(st.integers(0, len(texts) - 1), max_size=6).map(lambda rows: np.array(rows, dtype=np.int64))
    left, right = data.draw(some), data.draw(some)
    expected = np.array([[by_definition(a, b, n) for b in texts] for a in texts])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ngrams, "DENSE_CELLS", dense_cells)
        across, within = matrix(texts, n)(left, right), matrix(texts, n)(left)
    np.testing.assert_allclose(across, expected[np.ix_(left, right)], atol=1e-12)
    pairs = np.triu_indices(len(left), 1)
    np.testing.assert_allclose(within[pairs], expected[np.ix_(left, left)][pairs], atol=1e-12)
