"""Stores and detectors in each released format keep opening, whole. The archives here are never changed.

format-1.zip holds made-up vectors for 60 made-up prompts, a row in every other table, and a detector trained on them.
format-2.zip adds the newer tables and columns, a dataset with an earlier version and a namesake, and a new detector.
"""

import json
import shutil
from pathlib import Path

import pytest

from ambiguity_nlu import Detector, FeatureStore
from ambiguity_nlu.featurestore import upkeep
from tests.featurestore import synthetic


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format-*.zip")), ids=lambda path: path.stem)
def released(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path / "released")
    return tmp_path / "released", json.loads((tmp_path / "released" / "expected.json").read_text())


def test_every_row_of_the_store_is_there(released, store):
    folder, expected = released
    upkeep.merge(store, folder / "store")
    for opened in (FeatureStore(folder / "store"), store):
        assert upkeep.verify(opened).is_empty()
        assert {name: len(opened.sql(f"FROM {name}")) for name in expected["rows"]} == expected["rows"]
        assert len(synthetic.contents(opened)) == expected["rows"]["activations"]
        prompts = opened.dataset("made-up").rows["prompt"].to_list()
        assert (opened.activations(prompts, expected["model_id"])[:, 2].numpy() == synthetic.vectors(prompts, 2)).all()


def test_the_detector_gives_the_same_probabilities(released):
    folder, expected = released
    found = Detector.load(folder / "detector").predict(list(expected["probabilities"]), store=folder / "store")
    assert found["probability"].to_list() == pytest.approx(list(expected["probabilities"].values()), abs=1e-4)
