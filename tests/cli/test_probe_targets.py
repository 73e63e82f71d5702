"""`ambi probe` and `ambi detect` for each target, on users' own files."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import jensenshannon
from sklearn.metrics import roc_auc_score

from ambiguity_nlu import Detector, FeatureStore, load_data, probe, variability
from ambiguity_nlu.featurestore import upkeep
from ambiguity_nlu.featurestore.compute.runner import Runner
from ambiguity_nlu.probes import ridge, tsne
from ambiguity_nlu.stats.distributions import softmax
from tests.tiny_models import save_tiny

QUICK = {"layers": 1, "probe": "ridge", "seeds": 1}


@pytest.fixture(autouse=True)
def _few_points(monkeypatch):
    monkeypatch.setattr(tsne, "MAX_POINTS", 12)


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    from transformers import AutoModelForSequenceClassification

    folder = save_tiny(tmp_path_factory.mktemp("head"), "bert")
    names = {0: "YES", 1: "NO"}
    AutoModelForSequenceClassification.from_pretrained(folder, id2label=names).save_pretrained(folder)
    return str(folder)


def votes_file(path, rows=96, start=0, splits=True):
    """A quarter of the items are ambiguous, and a quarter undecided."""
    cast = [["yes"] * 5, ["no"] * 5, ["yes"] * 3 + ["no"] * 2, ["yes"] + ["no"] * 4]
    records = [
        {
            "tweet": f"{n} {'!.?,'[n % 4]}",
            "votes": ",".join(cast[n % 4]),
            "topic": "ab"[n % 2],
            "likes": n % 4 + n / 100,
        }
        | ({"split": ["train", "train", "validation", "test"][n // 4 % 4]} if splits else {})
        for n in range(start, start + rows)
    ]
    Path(path).parent.mkdir(exist_ok=True)
    pl.DataFrame(records).write_csv(path)
    return path


def no_more_work(monkeypatch):
    monkeypatch.setattr(Runner, "load", None)
    monkeypatch.setattr(ridge, "solve", None)


def test_votes_with_two_models_are_reported_saved_and_not_computed_twice(ambi, tiny, classifier, store, monkeypatch):
    command = "probe", votes_file("votes.csv"), "--column", "text=tweet", "--target", "votes", "--layers", "1,2"
    command += "--model", tiny("gpt2"), "--model", classifier, "--seeds", 1, "--save", "d"
    first = ambi(*command, "--report", "r.html")
    assert first.exit_code == 0, first.output
    assert max(map(len, first.stdout.splitlines())) <= 100
    for expected in ("uniform", "training prior", "text only", "own probabilities, scaled", "human split-half"):
        assert expected in first.stdout
    assert "The strongest baseline" in " ".join(first.stdout.split()[-200:])
    assert "yes 3, no 2" in Path("r.html").read_text()

    no_more_work(monkeypatch)
    assert ambi(*command).stdout == first.stdout
    table = pl.DataFrame(json.loads(ambi(*command, "--format", "json").stdout), infer_schema_length=None)
    assert set(table["test_rows"]) == {24}

    # The classifier's row is its own head, with its labels in the data's order.
    data, head = load_data("votes.csv", columns={"text": "tweet"}), store.model(classifier)
    read = store.inputs(data, head)
    test = read.rows.filter(split="test")
    labels = [label.upper() for label in data.task_labels]
    own = softmax(store.label_logprobs(head, test["prompt"].to_list(), labels, *read.templates.values()))
    row = table.filter(model_id=head.id, method="own probabilities").row(0, named=True)
    assert row["jsd"] == pytest.approx(jensenshannon(np.array(test["votes"].to_list()), own, axis=1).mean(), abs=1e-5)

    held_out = data.rows.filter(split="test").select("id", tweet="text")
    found = Detector.load("d").predict(held_out, base_rate=1 / 3, store=store)
    joint = table.filter(method="together")["run_id"].item()
    found = found.join(store.sql("FROM probe_predictions WHERE run_id = ?", [joint]), on="id")
    shares = found.select(f"p_{label}" for label in data.task_labels).to_numpy()
    assert shares == pytest.approx(np.array(found["distribution"].to_list()), abs=1e-3)
    assert found["probability"].to_numpy() == pytest.approx(found["probability_right"].to_numpy(), abs=1e-2)


def test_a_classifiers_own_confidence_is_a_baseline(classifier, store, tmp_path):
    data = load_data(votes_file(tmp_path / "votes.csv"), columns={"text": "tweet"})
    result, head = probe(data, classifier, store=store, **QUICK), store.model(classifier)
    read = store.inputs(data, head)
    test = read.rows.filter(split="test").drop_nulls("label")
    top = store.label_logprobs(head, test["prompt"].to_list(), head.labels, *read.templates.values()).max(1)
    assert result.row("own confidence")["auroc"] == pytest.approx(roc_auc_score(test["label"], -top), abs=0.02)


def test_probe_after_extract_loads_no_model(ambi, tiny, monkeypatch):
    given = votes_file("votes.csv"), "--column", "text=tweet", "--model", tiny("gpt2"), "--layers", 1
    assert ambi("extract", *given, "--column", "votes=votes").exit_code == 0
    monkeypatch.setattr(Runner, "load", None)
    assert "label entropy" in ambi("probe", *given, "--seeds", 1, "--epochs", 1).stdout


@pytest.mark.parametrize(("column", "added"), [("topic", ["prediction", "p_a", "p_b"]), ("likes", ["prediction"])])
def test_a_column_is_probed_and_detected(ambi, tiny, store, column, added):
    pl.read_csv(votes_file("all.csv")).drop("votes").write_csv("plain.csv")
    command = "probe", "plain.csv", "--column", "text=tweet", "--target", column, "--model", tiny("gpt2")
    done = ambi(*command, "--layers", 1, "--seeds", 1, "--save", "d", "--report", "r.pdf")
    assert done.exit_code == 0, done.output
    found = pl.DataFrame(json.loads(ambi("detect", "d", "plain.csv", "--format", "json").stdout))
    assert found.columns == ["tweet", "topic", "likes", "split", "id", *added]
    stored = store.sql("FROM probe_predictions JOIN examples USING (config, id)").join(
        found, left_on="text", right_on="tweet"
    )
    # A detector reads every row under the first validation row's template.
    stored = stored.filter(split="test", template=Detector.load("d").templates[0].name)
    ours, theirs = (
        (stored["p_a"], stored["distribution"].list.first())
        if column == "topic"
        else stored["prediction", "predicted_number"]
    )
    assert len(ours) > 3
    assert ours.to_list() == pytest.approx(theirs.to_list(), abs=1e-3)


def test_variability_is_the_target_that_ambi_variability_measures(tiny, store, tmp_path, monkeypatch):
    records = [{"context": f"Say {n}", "productions": ["a b c", "a b d", "a e " + "f " * (n % 5)]} for n in range(60)]
    pl.DataFrame(records).write_ndjson(path := tmp_path / "said.jsonl")
    data = replace(load_data(path), max_new_tokens=4, language="en")
    model, options = tiny("gpt2"), {"target": "variability", "folds": 3, "n": 3, "store": store} | QUICK
    result = probe(data, model, **options)
    no_more_work(monkeypatch)
    measured = variability(data, model, n=3, distance="lexical-1", table="contexts", store=store)
    for column, which in (("target", "H"), ("sampled", "M")):
        rows = result.predictions.join(measured.filter(set=which).drop_nulls("mean"), on="id")
        assert len(rows) > 50
        assert rows[column].to_list() == pytest.approx(rows["mean"].to_list())
    assert {"chosen - length", "chosen - own samples"} <= set(result.table["method"])
    assert probe(data, model, **options).table.equals(result.table)


def test_only_training_rows_are_balanced_and_files_of_one_name_stay_apart(tiny, store, tmp_path):
    train, tune, test = (votes_file(tmp_path / name / "data.csv", 96, 100 * n, not n) for n, name in enumerate("abc"))
    options = {"tune_on": tune, "test_on": test, "columns": {"text": "tweet"}, "entropy": False, "store": store} | QUICK
    result = probe(train, tiny("gpt2"), **options)
    used = result.predictions.group_by("config", "split", maintain_order=True).agg(pl.len(), pl.sum("label")).rows()
    assert used == [
        ("data", "train", 24, 12),
        ("data~2", "validation", 72, 24),
        ("data", "test", 18, 6),
        ("data~3", "test", 72, 24),
    ]
    assert any("Training uses 24 of the 36" in note for note in result.notes)
    assert probe(train, tiny("gpt2"), balance=False, **options).predictions.filter(split="train").height == 36
    same = "SELECT bool_and(p.label = e.label), count(*) FROM probe_predictions p JOIN examples e USING (config, id)"
    assert store.sql(f"{same} WHERE run_id = ?", [result.row()["run_id"]]).row(0) == (True, 186)


def test_a_rerun_restores_any_probe_table(tiny, store, tmp_path):
    data, tables = (
        load_data(votes_file(tmp_path / "votes.csv"), columns={"text": "tweet"}),
        ("results", "predictions", "scores"),
    )

    def counts():
        opened = FeatureStore(store.path)
        probe(data, tiny("gpt2"), store=opened, entropy=False, **QUICK)
        return [len(opened.sql(f"FROM probe_{table}")) for table in tables]

    whole = counts()
    for table in tables:
        max((store.path / "tables" / f"probe_{table}").glob("*.parquet")).write_bytes(b"cut")
        assert len(upkeep.verify(FeatureStore(store.path), repair=True))
        assert counts() == whole


@pytest.fixture(scope="module")
def saved(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    options = {"columns": {"text": "tweet"}, "entropy": False, "store": folder / "store", "save": folder / "d"}
    probe(votes_file(folder / "votes.csv"), tiny("gpt2"), **options, **QUICK)
    return folder / "d"


def test_detect_gives_back_my_rows_and_columns(ambi, saved):
    Path("new.csv").write_text(
        'post,tweet,probability\n007,"  Hot soup. ",mine\n008,,mine\n009,Hot soup.,\n010,' + "soup " * 900 + ",\n"
    )
    assert "--truncate" in ambi("detect", saved, "new.csv").stderr
    done = ambi("detect", saved, "new.csv", "--truncate", "--format", "json")
    found = pl.DataFrame(json.loads(done.stdout))
    assert found[:, :3].equals(pl.read_csv("new.csv", infer_schema=False))
    scores = found["ambi_probability"].to_list()
    assert scores[0] == scores[2] != scores[3]
    assert found["ambi_ambiguous"].is_null().to_list() == [False, True, False, False]
    assert "1 of 4 rows have no text" in done.stderr


def test_predict_takes_frames_records_and_gaps_and_is_shared_by_threads(saved, store, tmp_path):
    import pandas as pd

    detector, texts = Detector.load(saved), [f"Text number {n}" for n in range(12)]
    plain = detector.predict(texts, store=tmp_path / "other")["probability"].to_list()
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda text: detector.predict([text], store=store)["probability"].item(), texts)
    assert list(found) == pytest.approx(plain, abs=1e-4)
    records = [{"n": 5, "text": texts[1]}, {"n": 3, "text": None}]
    for inputs in (records, pd.DataFrame(records), pl.DataFrame(records)):
        rows = detector.predict(inputs, store=store)
        assert rows["n"].to_list() == [5, 3]
        assert rows["probability"].to_list() == pytest.approx([plain[1], None], abs=1e-4)
    assert detector.predict([None, " "], store=store)["probability"].to_list() == [None, None]
    assert detector.predict([], store=store).columns == ["text", "probability", "ambiguous"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--target", "absent"), "no column 'absent'"),
        (("--target", "tweet"), "tweet"),
        (("--folds", "1"), "from 2 to 20"),
        (("--folds", "3", "--save", "d"), "run without --folds"),
        (("--folds", "3", "--test-on", "sample"), "Leave out --tune-on and --test-on"),
        (("--target", "votes", "--label-free", "--probe", "mlp"), "belong to --target ambiguity"),
        (("--target", "likes", "--save", "d", "--base-rate", "0.1"), "Drop --base-rate"),
    ],
)
def test_what_cannot_be_done_is_refused_before_a_model_is_looked_for(ambi, options, message):
    done = ambi("probe", votes_file("votes.csv"), "--column", "text=tweet", "--model", "./absent", *options)
    assert done.exit_code == 1
    assert message in done.stderr
