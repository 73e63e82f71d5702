"""Every function takes DATA in every form, and reads the same rows from each."""

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch

import ambiguity_nlu as ambi
from ambiguity_nlu.errors import BadInput

FORMS = {
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "pandas": pd.DataFrame,
    "arrow": pa.Table.from_pylist,
    "dataset": datasets.Dataset.from_list,
    "records": list,
    "generated records": iter,
    "columns": lambda records: pl.DataFrame(records).to_dict(as_series=False),
}
PROMPTS = [{"prompt": text, "note": number} for number, text in enumerate(["b", "a ", "b", "c"])]
REPLIES = [{"context": f"Day {day}?", "productions": ["Yes it is.", "No.", f"It is {day}."]} for day in range(3)]
LABELLED = [{"text": f"item {number}", "ambiguous": number % 2} for number in range(200)]


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_each_form_is_one_dataset_of_its_rows(store, tiny, form):
    texts = [row["prompt"] for row in PROMPTS]
    assert torch.equal(store.activations(form(PROMPTS), tiny("gpt2")), store.activations(texts, tiny("gpt2")))
    found = ambi.variability(form(REPLIES), distance="lexical-1", table="contexts")
    assert found.equals(ambi.variability(pl.DataFrame(REPLIES), distance="lexical-1", table="contexts"))
    assert ambi.generate(form(REPLIES), tiny("gpt2"), 2, max_new_tokens=2, store=store).height == 6


@pytest.mark.parametrize("form", [list, tuple, np.array, pd.Series, pl.Series, iter])
def test_any_sequence_of_texts_is_texts(store, tiny, form):
    assert len(store.activations(form(["sample", "x.csv", "b"]), tiny("gpt2"))) == 3
    assert ambi.load_data(form(["sample", "x.csv", "b"])).rows["prompt"].to_list() == ["sample", "x.csv", "b"]


def test_records_are_audited_and_built_as_one_dataset(tmp_path):
    assert ambi.audit_data(LABELLED)["config"].n_unique() == 1
    assert list(ambi.build(LABELLED, tmp_path / "out", name="mine")) == ["mine"]


def test_several_tables_are_joined_where_one_dataset_is_needed(store, tiny):
    both = [pl.DataFrame(PROMPTS[:1]), pd.DataFrame(PROMPTS[1:])]
    assert ambi.load_data(both).rows["id"].n_unique() == len(store.activations(both, tiny("gpt2"))) == 4
    assert ambi.variability([REPLIES[:2], REPLIES[2:]], distance="lexical-1")["dataset"].n_unique() == 2
    with pytest.raises(BadInput, match="differ in their kind"):
        ambi.load_data([PROMPTS, REPLIES])


def test_a_detector_reads_a_frames_rows(store, tiny, tmp_path):
    ambi.probe(LABELLED, tiny("gpt2"), layers=1, seeds=1, epochs=1, save=tmp_path / "d", store=store)
    detector, records = ambi.Detector.load(tmp_path / "d"), [{"text": text} for text in "abc"]
    expected = detector.predict(list("abc"), store=store)["probability"]
    for form in FORMS.values():
        assert detector.predict(form(records), store=store)["probability"].equals(expected)


def test_it_says_where_a_config_came_from(ambi, tiny):
    extract = "extract", "sample", "--model", tiny("gpt2"), "--layers", 0
    assert "from its sources" in ambi(*extract).stderr
    assert "from the store" in ambi(*extract).stderr
    ambi("build", "sample", "--out", "elsewhere")
    assert "from the built folder elsewhere" in ambi(*extract, "--folder", "elsewhere").stderr
    assert "300" in ambi("sql", "SELECT count(*) FROM datasets.sample", "--folder", "elsewhere").stdout


@pytest.mark.parametrize("data", [3, None, [], [["a"], 4], {"a": [1], "b": [1, 2]}, b"bytes"], ids=repr)
def test_what_is_no_data_is_refused_in_words(data):
    with pytest.raises(BadInput):
        ambi.load_data(data)
