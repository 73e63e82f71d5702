"""A dataset is its content: none hides another, and results join the rows that they were made from."""

import json
from dataclasses import replace

import polars as pl
import pytest

from ambiguity_nlu import FeatureStore, Template, import_samples, load_data
from ambiguity_nlu.featurestore import upkeep
from tests.featurestore import filled

JOINED = """SELECT config, count(*), bool_and(p.label = e.label)
            FROM probe_predictions p JOIN examples e USING (config, id) GROUP BY ALL ORDER BY ALL"""


def first_labels(store):
    return dict(store.sql("SELECT config, label FROM examples WHERE text = 'tweet 0'").rows())


def test_a_second_file_of_one_name_hides_nothing(ambi, store, tiny):
    for study, name in [("a", "data"), ("b", "data~2"), ("a", "data"), ("b", "data~2")]:
        file = filled.write(f"{study}/data.csv", prompt=[f"{study} {number}" for number in range(5)])
        result = ambi("extract", file, "--model", tiny("gpt2"), "--layers", 1, "--format", "json")
        assert json.loads(result.stdout)[0]["config"] == name
        assert ("this one is data~2" in result.stderr) == (study == "b")
    found = store.sql("SELECT config, left(prompt, 1), count(*) FROM features GROUP BY ALL ORDER BY ALL").rows()
    assert found == [("data", "a", 5), ("data~2", "b", 5)]
    assert "5 reused" in ambi("extract", "data~2", "--model", tiny("gpt2"), "--layers", 1).stderr
    assert len(store.sql("FROM snapshots")) == 2


def test_another_reading_is_another_dataset_and_an_edit_is_a_new_version(store, tmp_path):
    file = filled.labelled(tmp_path / "tweets.csv")
    copy = filled.labelled(tmp_path / "copy" / "tweets.csv")
    data = load_data(file)
    readings = [data, load_data(file, kind="prompts"), replace(data, rows=data.rows.head(9)), load_data(copy)]
    saved = [store.snapshot(each) for each in readings]
    assert [each.name for each in saved] == ["tweets", "tweets~2", "tweets~3", "tweets"]
    assert store.snapshot(load_data(filled.labelled(copy, flip=True))).name == "tweets~4"
    assert store.snapshot(load_data(filled.labelled(file, "edited"), kind="prompts")).name == "tweets~2"
    earlier = store.dataset(f"tweets~2@{saved[1].id[:8]}")
    assert earlier.rows.equals(readings[1].rows)
    assert store.snapshot(earlier).name == earlier.name
    assert store.dataset("tweets~2").rows["text"][0] == "edited 0"
    assert store.sql("SELECT DISTINCT config FROM example_versions WHERE NOT latest").item() == earlier.name


def test_annotations_and_own_columns_are_kept(store, tmp_path):
    file = filled.write(tmp_path / "v.csv", text=list("aaabbb"), annotator=list("xyzxyz"), label=list("ppqqqq"), n=1)
    store.snapshot(data := load_data(file))
    assert store.dataset("v").annotations.equals(data.annotations)
    assert store.dataset("v").rows.equals(data.rows)


def test_results_join_the_version_that_they_were_made_from(store, tiny, tmp_path):
    for flip in (False, True):
        filled.probe(store, filled.labelled(tmp_path / "tweets.csv", flip=flip), tiny("gpt2"))
    earlier = store.sql("SELECT name FROM snapshots WHERE NOT latest").item()
    upkeep.merge(merged := FeatureStore(tmp_path / "merged"), store.path)
    for each in (store, merged):
        assert each.sql(JOINED).rows() == [("tweets", 48, True), (earlier, 48, True)]
        assert first_labels(each) == {"tweets": 1, earlier: 0}
        assert each.sql("SELECT DISTINCT config FROM features").item() == "tweets"
        assert set(each.sql("SELECT trained_on, tested_on FROM probe_results").rows()) == {
            ("tweets",) * 2,
            (earlier,) * 2,
        }


@pytest.mark.parametrize("part", [False, True])
def test_a_colleagues_version_arrives_beside_mine(store, tiny, tmp_path, capsys, part):
    theirs = FeatureStore(tmp_path / "theirs")
    filled.probe(store, mine := filled.labelled(tmp_path / "a" / "tweets.csv"), tiny("gpt2"))
    filled.probe(theirs, filled.labelled(tmp_path / "b" / "tweets.csv", flip=True, note="theirs"), tiny("gpt2"))
    model = [tiny("gpt2")] * part
    upkeep.merge(store, theirs.path, model)
    assert "the one copied is tweets~2" in capsys.readouterr().err
    assert upkeep.merge(store, theirs.path, model).other_rows == 0
    assert first_labels(store) == {"tweets": 0, "tweets~2": 1}
    assert store.sql(JOINED).rows() == [("tweets", 48, True), ("tweets~2", 48, True)]
    assert set(store.sql("SELECT trained_on FROM probe_results").to_series()) == {"tweets", "tweets~2"}
    upkeep.merge(theirs, store.path, model)
    assert first_labels(theirs) == {"tweets": 1, "tweets~2": 0}
    assert store.snapshot(load_data(filled.labelled(mine, rows=24))).name == "tweets"


def test_a_colleagues_template_does_not_replace_mine_of_the_same_name(store, tmp_path):
    theirs, frame = FeatureStore(tmp_path / "theirs"), pl.DataFrame({"text": ["a"]})
    for each, text in ((store, "{text}?"), (theirs, "{text}!")):
        each.snapshot(load_data(frame, kind="prompts", templates=[Template("mine", text)]))
    upkeep.merge(store, theirs.path)
    assert store.sql("SELECT prompt FROM examples").rows() == [("a?",)]


def test_a_colleagues_imported_samples_arrive_beside_mine(store, tmp_path):
    theirs, talks = FeatureStore(tmp_path / "theirs"), filled.talks(tmp_path / "talks.csv", "x")
    for each, texts in ((store, ["mine"]), (theirs, ["one", "two"])):
        import_samples(talks, "api", pl.DataFrame({"context": "x a?", "text": texts}), store=each)
    upkeep.merge(store, theirs.path)
    assert upkeep.merge(store, theirs.path).other_rows == 0
    found = store.sql("SELECT model, text FROM generations ORDER BY ALL").rows()
    assert found == [("imported:api", "mine"), ("imported:api~2", "one"), ("imported:api~2", "two")]
