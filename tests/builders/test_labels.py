import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ambiguity_nlu.builders.assembly import assemble, task_data
from ambiguity_nlu.builders.config_building import build_config
from ambiguity_nlu.builders.labels import from_votes
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.builders.splits import balanced
from ambiguity_nlu.errors import BadInput


def labelled(votes, **rules):
    return from_votes(pl.DataFrame({"votes": votes}), "enc", Rules(**rules)).select("label", "gold").rows()


def test_five_votes():
    votes = [[5, 0, 0], [1, 4, 0], [3, 0, 2], [2, 2, 1], [3, 1, 1], [4, 0, 0], [2, 1, 1]]
    assert labelled(votes) == [(0, "e"), (None, "n"), (1, "e"), (1, None), (None, "e"), (None, "e"), (None, None)]


def test_a_hundred_votes_and_their_thresholds():
    votes = [[81, 19, 0], [80, 20, 0], [60, 40, 0], [0, 41, 59], [45, 45, 10], [30, 40, 30]]
    assert labelled(votes) == [(0, "e"), (None, "e"), (None, "e"), (1, "c"), (1, None), (1, "n")]
    assert [label for label, _ in labelled(votes, clear_above=0.7, ambiguous_below=0.65)] == [0, 0, 1, 1, 1, 1]


def test_three_votes_need_only_one_dissenter():
    assert labelled([[3, 0, 0], [2, 1, 0], [1, 1, 1], [2, 0, 0]]) == [(0, "e"), (1, "e"), (1, None), (None, "e")]
    assert labelled([[2, 1, 0], [2, 0, 0], [3, 0, 0]], dissent=2, min_votes=2) == [(None, "e"), (0, "e"), (0, "e")]


def test_crossed_thresholds_are_refused():
    with pytest.raises(BadInput, match="ambiguous-below <= clear-above"):
        Rules(clear_above=0.5)


ITEMS = pl.DataFrame(
    {"premise": f"Premise {n // 3}.", "hypothesis": f"H {n}", "label": int(n % 4 == 0), "source": "x"}
    for n in range(3000)
)


def assembled(items, **rules):
    return assemble(task_data("a", items, "nli"), Rules(**rules)).rows


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.integers(0, 2**31), st.integers(0, 2**31))
def test_splits_are_balanced_by_group_and_shared_between_datasets(seed, split_seed):
    rows = balanced(assembled(ITEMS, seed=seed, split_seed=split_seed), ["premise", "hypothesis"], seed)
    respelled = ITEMS.sample(1000, seed=0).with_columns(pl.col("premise").str.to_uppercase().str.strip_chars("."))
    other = assembled(respelled, seed=seed + 1, split_seed=split_seed)
    both = pl.concat([rows, other]).group_by(pl.col("premise").str.extract(r"(\d+)")).agg(pl.col("split").n_unique())
    assert both["split"].max() == 1
    assert rows.group_by("split").agg(pl.col("label").mean())["label"].to_list() == [0.5] * 3
    assert rows["label"].sum() == ITEMS["label"].sum()
    assert (rows["split"] == "train").mean() == pytest.approx(0.72, abs=0.06)
    assert set(rows.filter(split="train")["template"]) == {"nli-1", "nli-2", "nli-3"}
    assert set(rows.filter(split="test")["template"]) == {"nli-4", "nli-5", "nli-6"}


def test_neither_labels_nor_row_order_pick_a_template():
    rows = assembled(ITEMS)
    flipped = assembled(ITEMS.reverse().with_columns(label=1 - pl.col("label"))).reverse()
    assert rows.drop("label").equals(flipped.drop("label"))


def test_the_sample_has_label_sets_and_no_votes():
    data = build_config("sample")
    assert data.rows.height == data.rows.select("premise", "hypothesis").n_unique() == 300
    assert data.rows["votes"].null_count() == 300
    assert (data.rows["label_set"].list.len() > 1).equals(data.rows["label"] == 1)
    assert data.rows.select("split", "label").n_unique() == 6
    assert "model-labelled" in data.notes[0]
    assert data.audit["passed"]
