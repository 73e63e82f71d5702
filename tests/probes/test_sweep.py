from dataclasses import asdict, replace

import numpy as np
import polars as pl
import pytest
import torch

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.probes import training
from ambiguity_nlu.probes.design import Design, make_study
from ambiguity_nlu.probes.export import make_detector
from ambiguity_nlu.probes.settings import Settings
from ambiguity_nlu.probes.sweep import sweep
from tests.probes.planted import SIGNAL_LAYER, changed, dataset, features

QUICK = Settings(seeds=2, epochs=15, learning_rate=0.02)
LAYERS = range(4)
IN_TEST = pl.col("split") == "test"


def test_the_layer_with_the_signal_is_chosen_and_the_controls_sit_at_chance(store):
    result = sweep(features(store, dataset()), LAYERS, replace(QUICK, seeds=6))
    chosen, gain = result.row(), result.row("chosen - final")
    assert result.layers == [SIGNAL_LAYER]
    assert 0.8 < chosen["accuracy_low"] < chosen["accuracy"] < chosen["accuracy_high"]
    assert chosen["vote_spearman"] > 0.6
    assert chosen["ece"] < 0.1
    assert gain["accuracy"] == pytest.approx(chosen["accuracy"] - result.row("layer 3")["accuracy"])
    assert gain["accuracy_low"] > 0.2
    assert result.row("shuffled labels")["auroc"] == pytest.approx(0.5, abs=0.08)
    assert result.row("majority")["accuracy"] == 0.5
    assert [result.row(method)["constant"] for method in ("layer 0", "chosen")] == [True, False]


def test_a_collapsed_probe_is_flagged_and_its_paired_difference_from_itself_is_zero(store):
    result = sweep(features(store, dataset()), [0], QUICK)
    assert any("one class" in note for note in result.notes)
    assert [result.row("chosen - layer 0")[f"accuracy{end}"] for end in ("", "_low", "_high")] == [0, 0, 0]


@pytest.mark.parametrize("label_free", [False, True])
def test_test_rows_change_neither_the_weights_nor_the_chosen_layer(store, label_free):
    data, settings = dataset(), replace(QUICK, label_free=label_free, epochs=4)
    other = changed(
        data,
        label=pl.when(IN_TEST).then(1 - pl.col("label")).otherwise("label"),
        prompt=pl.when(IN_TEST).then(pl.lit("b 9") + pl.col("id")).otherwise("prompt"),
    )
    results = [sweep(features(store, each, label_free=label_free), [1, 2], settings, 2) for each in (data, other)]
    first, second = map(make_detector, results)
    assert results[0].row()["auroc"] != results[1].row()["auroc"]
    assert results[0].layers == results[1].layers
    assert first.about["threshold"] == second.about["threshold"]
    assert all(torch.equal(tensor, second.tensors[name]) for name, tensor in first.tensors.items())


def test_a_repeat_trains_nothing_and_more_layers_train_only_those(store, monkeypatch):
    planted, trained, train = features(store, dataset()), [], training.train
    monkeypatch.setattr(training, "train", lambda *args: trained.append(1) or train(*args))
    first = sweep(planted, [2, 3], QUICK)
    assert len(trained) == 3  # With the shuffled control.
    again = sweep(planted, [2, 3], QUICK)
    assert again.table.equals(first.table)
    assert again.predictions.equals(first.predictions)
    assert len(trained) == 3
    assert sweep(planted, [1, 2, 3], QUICK, combine=2).row("layer 2")["auroc"] == first.row("layer 2")["auroc"]
    assert len(trained) == 4
    assert (
        store.sql("SELECT count(DISTINCT run_id) FROM probe_results JOIN probe_predictions USING (run_id)").item() == 2
    )


def test_the_label_free_probe_never_sees_training_ambiguity_labels(store):
    data, settings = dataset(), replace(QUICK, label_free=True, epochs=10)
    hidden = changed(data, label=pl.when(pl.col("split") != "train").then("label"))
    rows = [sweep(features(store, each, label_free=True), [2], settings).row() for each in (data, hidden)]
    assert rows[0]["auroc"] == rows[1]["auroc"] > 0.85


def test_the_label_free_probe_works_with_task_labels_alone(store):
    data = dataset()
    planted = features(store, changed(data, label=None), label_free=True)
    result = sweep(planted, LAYERS, replace(QUICK, label_free=True))
    assert result.layers == [SIGNAL_LAYER]
    assert result.row()["accuracy"] is None
    assert np.corrcoef(result.predictions["probability"], data.rows["label"])[0, 1] > 0.5
    detector = make_detector(result, 0.2)
    shift, threshold = detector.calibration()
    probability = torch.sigmoid(detector.tensors["validation_log_odds"] + shift)
    assert probability.mean() == pytest.approx(0.2)
    assert (probability > threshold).float().mean() == pytest.approx(0.2, abs=0.02)


def test_a_detector_trained_on_even_classes_speaks_at_the_real_rate(store):
    planted = features(store, dataset(sizes=(600, 600, 2000)))
    result = sweep(planted, [2], QUICK)
    assert result.predictions["probability"].mean() == pytest.approx(0.5, abs=0.05)
    for asked, rate in ((None, 0.1), (0.3, 0.3)):
        detector = make_detector(result, asked)
        (test,) = detector.about["test"]
        assert [test["mean_probability"], test["flagged"]] == pytest.approx([rate, rate], abs=0.03)
        assert test["precision"] == pytest.approx(test["recall"] * rate / test["flagged"])
    validation = planted.study.rows("validation")
    again = detector.parts[0].read(planted.read(2)[validation, None])[:, 0]
    assert again == pytest.approx(detector.tensors["validation_log_odds"].numpy(), abs=1e-3)


def test_a_failed_audit_is_stated_though_the_same_rows_were_probed_before(store):
    data = dataset(sizes=(40, 20, 20))
    assert not sweep(features(store, data), [0], replace(QUICK, probe="linear")).table["audit_failed"].any()
    data = replace(data, audit={"passed": False, "findings": ["Its source gives it away."], "shortcuts": {}})
    result = sweep(features(store, data), [0], replace(QUICK, probe="linear"))
    assert "made fails its audit. Its source gives it away." in result.notes
    assert result.table["audit_failed"].all()


def test_rows_without_a_task_label_are_counted_and_make_no_class():
    data = changed(dataset(), gold=pl.when(pl.int_range(pl.len()) >= 7).then("gold"))
    study = make_study([data], [data], [data], Design(label_free=True))
    assert study.notes == ["7 train rows of made have no task label and are left out."]
    assert set(study.examples[study.rows("train")]["gold"]) == {"no", "yes"}


def test_no_text_that_another_dataset_tests_on_is_trained_on():
    data = dataset()
    other = changed(replace(data, name="other", rows=data.rows.head(30)), split=pl.lit("test"))
    study = make_study([data], [data], [data, other])
    assert study.rows("train") == slice(0, 370)
    assert "30 train rows of made are left out" in study.notes[0]
    assert make_study([data], [data], [data, other], Design(keep_overlap=True)).rows("train") == slice(0, 400)


def test_averaging_keeps_the_held_out_templates_out_of_training():
    data = dataset()
    data = replace(data, templates=data.templates | {"c": replace(data.templates["a"], name="c", text="c {text}")})
    data = changed(data, template=pl.when(pl.col("id") == "0").then(pl.lit("c")).otherwise("template"))
    prompts = make_study([data], [data], [data], Design(average_templates=True)).prompts
    used = prompts.group_by("example", maintain_order=True).agg(pl.col("prompt").str.head(1).sort().str.join())
    assert used["prompt"].to_list() == ["ac"] * 400 + ["b"] * 520


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (changed(dataset(), label=0), "One class only: every test row of made is 'clear'"),
        (dataset(sizes=(10, 10, 10)), "Too few rows: the train split of made has 10"),
        (dataset(sizes=(100, 0, 10)), r"made has no validation split \(it has: test, train\)"),
        (changed(dataset(), label=None), "use --label-free"),
    ],
)
def test_unusable_data_gets_a_clear_message(data, message):
    with pytest.raises(BadInput, match=message):
        make_study([data], [data], [data])


def test_a_sweep_keeps_the_id_under_which_the_first_release_stored_it(store):
    assert features(store, dataset(sizes=(40, 20, 20))).id_with(asdict(Settings())) == "3ab94d65154257d2"
