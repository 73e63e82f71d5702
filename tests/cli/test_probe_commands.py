import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from ambiguity_nlu import Detector, FeatureStore, load_data, probe, reproduce
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.probes import paper, tsne
from ambiguity_nlu.stats.calibration import auroc, sigmoid

QUICK = ("--seeds", 1, "--epochs", 2)
HOSTILE = "<b>{x}</b> 100% 'q' \"$"


@pytest.fixture(autouse=True)
def _few_points(monkeypatch):
    monkeypatch.setattr(tsne, "MAX_POINTS", 20)


def write(path, rows=80, start=0, labelled=True, splits=True):
    records = [
        {"text": f"{HOSTILE} {n}{'?!'[n % 2]}", "gold": ["good", "bad"][n // 2 % 2]}
        | ({"ambiguous": n % 2} if labelled else {})
        | ({"split": ["train", "train", "validation", "test"][n // 4 % 4]} if splits else {})
        for n in range(start, start + rows)
    ]
    pl.DataFrame(records).write_csv(path)
    return path


def test_probe_report_save_and_detect(ambi, tiny, store):
    model = tiny("gpt2")
    command = "probe", write("mine.csv"), "--model", model, *QUICK, "--format", "json"
    first = ambi(*command, "--report", "r.html", "--save", "detector")
    assert first.exit_code == 0, first.output
    methods = {row["method"] for row in json.loads(first.stdout)}
    assert methods >= {
        "layer 0",
        "chosen",
        "majority",
        "text only",
        "shuffled labels",
        "label entropy",
        "chosen - final",
    }
    html = Path("r.html").read_text()
    assert html.count("data:image/png") == 3
    assert "<b>" not in html
    assert "&lt;b&gt;{x}&lt;/b&gt; 100%" in html

    again = ambi(*command)
    assert again.stdout == first.stdout
    assert "\n0 computed" in again.stderr

    Path("new.txt").write_text("One more\nAnd {another}\nOne more\n")
    found = list(csv.DictReader(ambi("detect", "detector", "new.txt", "--format", "csv").stdout.splitlines()))
    assert [row["text"] for row in found] == ["One more", "And {another}", "One more"]
    detector = Detector.load("detector")
    same = detector.predict(["One more", {"text": "And {another}"}], store=store)["probability"]
    assert same.to_list() == pytest.approx([float(row["probability"]) for row in found[:2]])
    stored = "SELECT list(DISTINCT layer) FROM activations WHERE prompt LIKE '%One more%'"
    assert store.sql(stored).item().to_list() == detector.about["layers"]

    other = ambi("detect", "detector", "new.txt", "--model", tiny("gpt2", n_layer=1))
    assert other.exit_code == 1
    assert "different model" in other.stderr
    moved = shutil.copytree(model, "moved")
    elsewhere = detector.predict(["One more"], model=moved, store="fresh")
    assert elsewhere["probability"][0] == pytest.approx(same[0], abs=1e-4)
    with pytest.raises(BadInput, match="input 2 does not give"):
        detector.predict(["fine", ("a", "b")], store=store)
    Path("detector/detector.safetensors").write_bytes(b"cut")
    assert "damaged" in ambi("detect", "detector", "new.txt").stderr


def test_the_detector_and_the_entropy_baseline_agree_with_the_sweep(tiny, store, tmp_path):
    data = load_data(write(tmp_path / "mine.csv"), templates=["A {text}", "B: {text}"])
    result = probe(data, tiny("gpt2"), layers="1,2", combine=2, seeds=1, epochs=2, store=store, save=tmp_path / "d")
    detector = Detector.load(tmp_path / "d")
    rows = result.predictions.join(detector.predict(data, base_rate=0.5, store=store), on="id")
    assert rows["probability_right"].to_numpy() == pytest.approx(rows["probability"].to_numpy(), abs=1e-3)

    test = data.rows.filter(split="test")
    templates = [data.templates[name] for name in test["template"]]
    logprobs = store.label_logprobs(store.model(tiny("gpt2")), test["prompt"].to_list(), data.task_labels, templates)
    p = sigmoid(logprobs[:, 0].astype(float) - logprobs[:, 1])
    rows = test.select("id", "label", doubt=-p * np.log(p) - (1 - p) * np.log1p(-p)).group_by("id").mean()
    expected = auroc(rows["doubt"].to_numpy()[None], rows["label"].to_numpy())[0]
    assert result.row("label entropy")["auroc"] == pytest.approx(expected, abs=0.03)


def test_a_copied_store_is_probed_without_the_model(ambi, tiny, store):
    model = shutil.copytree(tiny("gpt2"), "model")
    store.extract(data := load_data(write("mine.csv")), model)
    store.snapshot(data)
    shutil.rmtree(model)
    result = ambi("probe", "mine", "--model", "./model", "--store", shutil.copytree(store.path, "copy"), *QUICK)
    assert result.exit_code == 0, result.output
    assert "no label-entropy baseline" in result.stderr
    assert "0 computed, 80 reused" in result.stderr


def test_task_labels_alone_and_a_small_set_to_tune_on(ambi, tiny):
    command = (
        "probe",
        write("tasks.csv", labelled=False),
        "--model",
        tiny("gpt2"),
        "--layers",
        1,
        "--no-entropy",
        *QUICK,
    )
    assert "--label-free" in ambi(*command).stderr
    assert "--base-rate" in ambi(*command, "--label-free", "--save", "d").stderr
    alone = ambi(*command, "--label-free", "--save", "d", "--base-rate", 0.1, "--report", "r.pdf")
    assert "validation loss" in alone.stdout

    small = [write(f"{name}.csv", 16, 100 * n, splits=False) for n, name in enumerate(("tune", "a", "b"), 1)]
    tuned = ambi(*command, "--tune-on", small[0], "--test-on", *small[1:], "--label-free", "--format", "json")
    rows = [row for row in json.loads(tuned.stdout) if row["method"] == "chosen"]
    assert {(row["trained_on"], row["tuned_on"]) for row in rows} == {("tasks", "tune")}
    assert [(row["tested_on"], row["test_rows"] > 10) for row in rows] == [("tasks", False), ("a", True), ("b", True)]


@pytest.mark.parametrize(
    ("option", "message"),
    [
        (("--report", "r.doc"), ".html, .png or .pdf"),
        (("--layers", "99"), "no layer 99"),
        (("--combine", "99"), "Cannot combine 99"),
        (("--lambda", "0.3"), "--label-free"),
        (("--seeds", "100000"), "from 1 to 100"),
        (("--pooling", "none"), "one vector"),
    ],
)
def test_bad_options_are_refused_before_any_work(ambi, tiny, store, option, message):
    result = ambi("probe", write("mine.csv"), "--model", tiny("gpt2"), *option)
    assert result.exit_code == 1
    assert message in result.stderr
    assert store.sql("SELECT count(*) FROM activations").item() == 0


def test_reproduce_prints_every_table_beside_the_papers_numbers(ambi, tiny, store, monkeypatch):
    for number, name in enumerate(paper.RELEASED):
        store.snapshot(replace(load_data(write("part.csv", 48, 100 * number)), name=name))
    command = "reproduce", "--model", tiny("gpt2"), "--layers", 1, "--no-entropy", *QUICK
    printed = ambi(*command, "--report", "paper.html").stdout
    for expected in (*paper.TITLES.values(), "79.0", "OPT-IML-1.3B, layer 20", "88.9", "58.0", "74.2", "best shortcut"):
        assert expected in printed
    assert "Figure 1" in Path("paper.html").read_text()

    # A model of one of the paper's shapes gets the paper's number beside each layer.
    model = store.model(tiny("gpt2"))
    monkeypatch.setitem(paper.SHAPES, ("gpt2", len(model.widths()) - 1, model.widths()[0]), paper.OPT)
    monkeypatch.setitem(paper.PUBLISHED, (4, paper.OPT), {1: (11.0, 22.0, 33.0)})
    table = reproduce(model, store=store, layers=1, entropy=False, seeds=1, epochs=2).table
    assert table.filter(table=4, layer=1)["paper"].to_list() == [0.11, 0.22, 0.33]
    assert table.filter(table=5)["trained_on"].unique().to_list() == ["paper-snli + paper-mnli"]


def test_demo_stays_in_its_folder_and_ends_with_the_real_run(ambi, tiny, store):
    result = ambi("demo", "--model", tiny("gpt2"))
    assert result.exit_code == 0, result.output
    assert result.stdout.splitlines()[-1].strip().startswith("ambi build snli && ambi probe snli --model")
    assert [path.name for path in Path().iterdir()] == ["ambi-demo"]
    assert not store.path.exists()
    assert "model-labelled" in Path("ambi-demo/report.html").read_text()
    assert FeatureStore("ambi-demo/store").sql("SELECT count(*) FROM probe_results WHERE method = 'chosen'").item() == 1
