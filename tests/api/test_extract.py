import json
from pathlib import Path

import pytest

from ambiguity_nlu import extract
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.compute import dataset_prompts
from tests.plain import assert_close, solo

PROMPTS = [f"prompt {number * 3 % 7}" for number in range(10)]


def test_several_datasets_each_get_a_row_and_the_counts_name_their_unit(ambi, tiny):
    Path("a.txt").write_text("one\ntwo\n")
    Path("b.txt").write_text("two\nthree\n")
    result = ambi("extract", "a.txt", "b.txt", "--model", tiny("gpt2"), "--layers", "1", "--format", "json")
    rows = [(row["config"], row["layers"], row["computed"], row["reused"]) for row in json.loads(result.stdout)]
    assert rows == [("a", 1, 2, 0), ("b", 1, 1, 1)]
    assert result.stderr.splitlines()[-1] == "3 computed, 1 reused (prompts)"


def test_slices_and_shards_give_what_one_request_gives(store, tiny, monkeypatch):
    monkeypatch.setattr(dataset_prompts, "SLICE_PROMPTS", 4)
    done = [extract({"prompt": PROMPTS}, tiny("gpt2"), shard=(part, 2), store=store) for part in (1, 2)]
    assert [sum(each[name].item() for each in done) for name in ("computed", "reused")] == [7, 3]
    assert_close(store.activations(PROMPTS, tiny("gpt2")), solo(tiny("gpt2"), PROMPTS))
    assert store.counts.computed == 7


def test_a_late_slice_is_checked_before_the_first_is_run(store, tiny, monkeypatch):
    monkeypatch.setattr(dataset_prompts, "SLICE_PROMPTS", 4)
    with pytest.raises(BadInput, match=r"Prompt 11 .* 600 tokens"):
        extract({"prompt": [*PROMPTS, "x" * 600]}, tiny("gpt2"), store=store)
    assert store.sql("FROM activations").is_empty()
