import json
from pathlib import Path

import pytest

from ambiguity_nlu.api.load_data import load_data
from ambiguity_nlu.errors import BadInput

SIZES = {"train": 12, "dev": 5, "test": 4}


@pytest.fixture
def files(ambi):
    Path("task").mkdir()
    for split, size in SIZES.items():
        items = {n: {"text": f"{split} {n}", "annotations": "0,0,1" if n < 3 else "1,1,1"} for n in range(size)}
        Path(f"task/Rude_{split}.json").write_text(json.dumps(items))
    Path("task/Rude_annotators_meta.json").write_text("{}")
    return [f"task/Rude_{split}.json" for split in reversed(SIZES)]


def test_split_files_and_their_folder_are_one_dataset_as_given(ambi, files):
    for source in ("task", files):
        data = load_data(source)
        assert data.rows["split"].to_list() == ["train"] * 12 + ["validation"] * 5 + ["test"] * 4
        assert (data.own_splits, data.rows["id"].n_unique(), data.rows["id"][12]) == (True, 21, "validation-0")
    assert "Rude,ambiguity,12,5,4" in ambi("build", *files, "--no-balance", "--format", "csv").stdout
    built = ambi("build", "task", "--format", "csv")
    assert "task,ambiguity,6,5,4" in built.stdout
    assert "not read, as they are not among the splits' files: 'Rude_annotators_meta.json'" in built.stderr


def test_a_fault_is_placed_in_its_own_file(files):
    Path(files[0]).write_text(json.dumps({"1": {"text": "", "annotations": "0,0,1"}}))
    with pytest.raises(BadInput, match=r"Rude_test\.json, record 1 has no 'text'"):
        load_data("task")


def test_a_folder_with_two_datasets_is_refused(files):
    for split in ("train", "test"):
        Path(f"task/other.{split}.csv").write_text("text,votes\na,x;y\n")
    with pytest.raises(BadInput, match="several datasets"):
        load_data("task")
