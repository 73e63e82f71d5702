"""A dataset that is kept in parts, or read from a mapped file, is the dataset that was given."""

import datetime
from dataclasses import replace

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ambiguity_nlu as ambi
from ambiguity_nlu import FeatureStore
from ambiguity_nlu.featurestore import upkeep
from ambiguity_nlu.featurestore.compute import dataset_prompts
from ambiguity_nlu.featurestore.storage import log, mapped_rows, snapshot_rows
from ambiguity_nlu.featurestore.storage.tables.core import SNAPSHOT_PARTS
from tests.featurestore import filled, synthetic


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(snapshot_rows, "PART_ROWS", 7)


def rated(items=20):
    numbers = [number // 3 for number in range(3 * items)]
    votes = {"annotator": list("abc") * items, "label": ["yes", "no", "yes", "no", "no", "no"] * (items // 2)}
    own = {"day": [datetime.date(2020, 1, 1 + number) for number in numbers], "tags": [["x"] * n for n in numbers]}
    frame = pl.DataFrame({"id": numbers, "text": [f"secret text {number}" for number in numbers], **votes, **own})
    return replace(ambi.load_data(frame), name="rated")


def assert_same(found, given):
    assert_frame_equal(found.rows, given.rows)
    assert_frame_equal(found.annotations, given.annotations)


def test_parts_change_neither_the_rows_nor_their_id(store, tmp_path, monkeypatch):
    data = rated()
    whole = FeatureStore(tmp_path / "whole").snapshot(data)
    monkeypatch.setattr(snapshot_rows, "PART_ROWS", 7)
    assert store.snapshot(data) == whole
    assert filled.counts(store)["snapshot_parts"] == 8  # The 60 annotations need more parts than the rows.
    assert store.sql("SELECT name FROM snapshots").rows() == [("rated",)]
    upkeep.merge(merged := FeatureStore(tmp_path / "merged"), store.path)
    for each in (store, merged):
        assert_same(each.dataset("rated"), data)


@pytest.mark.parametrize("then", ["run again", "remove"])
def test_a_dataset_that_was_cut_short_is_never_read(store, small_parts, monkeypatch, then):
    data, append = rated(), FeatureStore.append

    def killed(self, table, rows):
        if table is SNAPSHOT_PARTS and rows[0]["part"] == 2:
            raise KeyboardInterrupt
        return append(self, table, rows)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(FeatureStore, "append", killed)
        store.snapshot(data)
    assert store.dataset("rated") is None
    if then == "run again":
        store.snapshot(data)
        assert_same(store.dataset("rated"), data)
    else:
        upkeep.remove(store, dataset="rated")
        upkeep.compact(store)
        assert "secret" not in filled.on_disk(store)


@pytest.mark.parametrize("templates", [(), ["Say {text}", "Is {text} clear?"]])
def test_mapped_rows_give_the_same_store(store, tiny, tmp_path, small_parts, monkeypatch, templates):
    data, plain, mapped = rated(), FeatureStore(tmp_path / "plain"), []
    ambi.extract(data, tiny("gpt2"), templates=templates, store=plain)
    monkeypatch.setattr(mapped_rows, "SMALLEST_BYTES", 0)
    monkeypatch.setattr(dataset_prompts, "SLICE_PROMPTS", 6)
    monkeypatch.setattr(mapped_rows._maps, "add", lambda pages, add=mapped_rows._maps.add: mapped.append(add(pages)))
    ambi.extract(data, tiny("gpt2"), templates=templates, store=store)
    assert mapped
    assert_same(store.dataset("rated"), plain.dataset("rated"))
    query = "FROM features ORDER BY template, id, layer"
    assert_frame_equal(store.sql(query), plain.sql(query), abs_tol=1e-5)
    assert upkeep.verify(store).is_empty()


def test_large_commits_are_folded_sooner_and_the_largest_never(store, monkeypatch):
    model = synthetic.register(store)
    synthetic.put(store, model, ["first"])
    (first,) = store.index.log.path.iterdir()
    monkeypatch.setattr(log, "FOLD_BYTES", 2.5 * first.stat().st_size)
    many = [f"one of many {number}" for number in range(2000)]
    for prompts in (["a"], ["b"], ["c"], many, ["d"], ["e"]):
        synthetic.put(store, model, prompts)
    assert [commit[:2] for commit in store.index.log.live()] == [(1, 4), (5, 5), (6, 6), (7, 7)]
    assert len(FeatureStore(store.path).activations(["first", *"abcde", *many], model)) == 2006
