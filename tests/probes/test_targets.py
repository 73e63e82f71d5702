"""Each target through the one sweep: alone, in folds, and with several models."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from scipy.spatial.distance import jensenshannon
from scipy.stats import spearmanr
from sklearn.metrics import balanced_accuracy_score, r2_score, roc_auc_score

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.probes import ridge
from ambiguity_nlu.probes.export import make_detector
from ambiguity_nlu.probes.settings import Settings
from ambiguity_nlu.probes.sweep import sweep
from ambiguity_nlu.probes.target_columns import with_column, with_votes
from ambiguity_nlu.probes.together import together
from ambiguity_nlu.reports.probe_findings import finding
from ambiguity_nlu.stats.calibration import sigmoid
from tests.probes.planted import SIGNAL_LAYER, changed, dataset, features

RIDGE = Settings("ridge", seeds=3)
LAYERS = [0, 2, 3]
IN_TEST = pl.col("split") == "test"


def planted(kind, shuffled=False, sizes=(200, 80, 120)):
    """The target follows the number in each row's text, unless it is shuffled."""
    data, random = dataset(sizes=sizes), np.random.default_rng(1)
    value = data.rows["text"].cast(pl.Float64).to_numpy()
    value = random.permutation(value) if shuffled else value
    yes = random.binomial(10, sigmoid(2 * value))
    noisy = value + random.normal(size=len(value)) * 0.3
    classes = np.array(["low", "mid", "high"])[np.digitize(noisy, [-0.7, 0.7])]
    data = changed(
        data, votes=pl.Series(np.stack([10 - yes, yes], 1).tolist()), number=1000 + 50 * noisy, **{"class": classes}
    )
    target, (data,) = with_votes([data]) if kind == "votes" else with_column([data], kind, None)
    return data, target


def run(store, kind, shuffled=False, settings=RIDGE, layers=LAYERS, **options):
    data, target = planted(kind, shuffled)
    return sweep(features(store, data, target=target, **options), layers, settings, entropy=False)


@pytest.mark.parametrize(
    ("kind", "rival", "metric", "gain"),
    [
        ("votes", "training prior", "jsd", -0.15),
        ("class", "training prior", "accuracy", 0.25),
        ("number", "training mean", "r2", 0.8),
    ],
)
def test_a_planted_signal_is_found_and_a_shuffled_one_is_not(store, kind, rival, metric, gain):
    found = run(store, kind)
    assert found.layers == [SIGNAL_LAYER]
    assert found.row(f"chosen - {rival}")[metric] / gain > 1
    assert abs(found.row("shuffled labels")[metric] - found.row(rival)[metric]) < abs(gain) / 2
    assert "is better than that" in finding(found)[1]
    assert "is better than that" not in finding(run(store, kind, shuffled=True))[1]


@pytest.mark.parametrize(("kind", "metric", "least"), [("class", "accuracy", 0.7), ("number", "r2", 0.7)])
def test_the_mlp_learns_the_other_targets_too(store, kind, metric, least):
    settings = Settings(seeds=2, epochs=15, learning_rate=0.02)
    assert run(store, kind, settings=settings, layers=[2]).row()[metric] > least


def test_the_metrics_are_those_of_the_predictions(store):
    result = run(store, "votes", layers=[2])
    rows = result.predictions.filter(IN_TEST)
    distances = jensenshannon(np.array(rows["votes"].to_list()), rows.select("p_no", "p_yes").to_numpy(), axis=1)
    assert result.row()["jsd"] == pytest.approx(distances.mean(), abs=1e-6)
    assert result.row()["auroc"] == pytest.approx(roc_auc_score(rows["label"], rows["probability"]), abs=1e-6)
    assert result.row()["auroc"] > 0.85
    assert result.row("uniform")["cross_entropy"] == pytest.approx(np.log(2))
    assert 0 < result.row("human split-half")["jsd"] < result.row("training prior")["jsd"]
    stored = store.sql("SELECT id, distribution[2] AS p FROM probe_predictions").join(rows, on="id")
    assert stored["p"].to_list() == stored["p_yes"].to_list()

    result = run(store, "number", layers=[2])
    rows = result.predictions.filter(IN_TEST)
    assert result.row()["r2"] == pytest.approx(r2_score(rows["target"], rows["prediction"]))
    assert result.row()["spearman"] == pytest.approx(spearmanr(rows["target"], rows["prediction"]).statistic)


def test_balanced_accuracy_means_something_where_ambiguity_is_rare(store):
    data, target = planted("votes", sizes=(600, 600, 600))
    data = replace(data, rows=data.rows.filter((pl.col("label") == 0) | (pl.int_range(pl.len()) % 20 == 1)))
    result = sweep(features(store, data, target=target, noise=1), [2], RIDGE, entropy=False)
    rows = result.predictions.filter(IN_TEST)
    assert result.row()["balanced_accuracy"] == pytest.approx(
        balanced_accuracy_score(rows["label"], rows["probability"] > 1 / 11)
    )
    assert result.row()["balanced_accuracy"] > 0.55
    assert "balanced accuracy" in " ".join(finding(result))


def test_on_a_scale_disagreement_is_distance():
    data = replace(dataset(sizes=(2, 0, 0)), task_labels=["1", "2", "9"], label_values=[1, 2, 9], scale="interval")
    target, _ = with_votes([changed(data, votes=pl.Series([[1, 0, 1]] * 2))])
    near, far = target.doubt(np.log([[0.5, 0.5, 1e-9], [0.9, 1e-9, 0.1]]))
    assert (near, far) == pytest.approx((0.5, 2.4))


def test_votes_follow_their_labels_names_between_datasets():
    first = dataset(sizes=(2, 0, 0))
    _, (_, second) = with_votes([first, replace(first, task_labels=["yes", "no"])])
    assert second.rows["votes"].to_list() == [[5, 0], [2, 3]]
    with pytest.raises(BadInput, match="'maybe', which made lacks"):
        with_votes([first, replace(first, task_labels=["yes", "maybe"])])


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        (["0,5", "1,25", "NA", "3"], None, [0.5, 1.25, None, 3]),
        (["Yes", "yes.", "no", " "], None, ["Yes", "Yes", "no", None]),
        ([0.0, 1.0, 1.0, None], None, ["0", "1", "1", None]),
        ([1, 2, 3, 3], "number", [1, 2, 3, 3]),
        ([" "] * 4, None, [None] * 4),
        ([[1, 2], [3], [4, 6], [0]], None, [1.5, 3, 5, 0]),
        ([1, 2, 3, 3], None, "--target-kind number or --target-kind class"),
        (["1.5", "2.5", "3.5", "high"], None, "row 4, column 'y': 'high' is not a number"),
    ],
)
def test_a_column_is_read_as_its_cells_say_or_is_refused(cells, kind, expected):
    data = changed(dataset(sizes=(4, 0, 0)), y=pl.Series(cells))
    if isinstance(expected, str):
        with pytest.raises(BadInput, match=expected):
            with_column([data], "y", kind)
    else:
        assert with_column([data], "y", kind)[1][0].rows["target"].to_list() == expected


@pytest.mark.parametrize("folds", [2, 3, 7])
def test_folds_test_every_row_once_and_keep_groups_whole(store, folds):
    data = changed(dataset(), group=pl.Series(np.random.default_rng(folds).integers(150, size=920)))
    study = features(store, data, folds=folds).study
    assert sorted(study.examples["id"]) == sorted(data.rows["id"])
    assert study.prompts["prompt"].str.slice(2).to_list() == study.examples["texts"].list.first().to_list()
    for fold in study.folds:
        assert len(fold.examples) == len(data.rows)
        assert fold.examples.group_by("group").agg(pl.col("split").n_unique())["split"].max() == 1


def test_a_folds_own_targets_change_none_of_its_predictions(store):
    data, target = planted("number")
    first = sweep(features(store, data, target=target, folds=3), [2, 3], RIDGE, entropy=False)
    assert first.row()["test_rows"] == len(data.rows)
    assert first.row("chosen - final")["spearman_low"] > 0.5
    assert first.row("training mean")["spearman"] == 0
    inside = first.predictions.filter(fold=1)
    other = changed(
        data, target=pl.when(pl.col("id").is_in(inside["id"].implode())).then(-pl.col("target")).otherwise("target")
    )
    second = sweep(features(store, other, target=target, folds=3), [2, 3], RIDGE, entropy=False).predictions
    assert second.filter(fold=1)["prediction"].equals(inside["prediction"])
    assert not second.filter(fold=2)["prediction"].equals(first.predictions.filter(fold=2)["prediction"])


def test_models_with_their_own_noise_do_better_together_and_a_useless_one_gets_no_say(store, monkeypatch):
    noises = {"a": 1.5, "bb": 1.5, "ccc": 1000}

    def joined():
        return together([run(store, "number", layers=[2], model=name, noise=noise) for name, noise in noises.items()])

    result = joined()
    assert result.weights[0][2] == 0
    assert min(result.row(f"together - {name}")["r2_low"] for name in noises) > 0
    assert result.row("ccc - a")["r2"] == pytest.approx(result.members[2].row()["r2"] - result.members[0].row()["r2"])
    assert result.row("ccc - a")["r2_high"] < 0

    validation = result.features.study.rows("validation")
    parts = make_detector(result).parts
    answers = [
        part.read(member.features.read(2)[validation, None])
        for part, member in zip(parts, result.members[:2], strict=True)
    ]
    assert sum(answers)[:, 0] == pytest.approx(result.predictions["prediction"][validation].to_numpy(), abs=0.01)

    monkeypatch.setattr(ridge, "solve", None)
    assert joined().table.equals(result.table)


def test_training_limits_its_own_threads_and_no_others(store, monkeypatch):
    inside, outside, solve = [], [], ridge.solve

    def watched(*args):
        inside.append(torch.get_num_threads())
        other = threading.Thread(target=lambda: outside.append(torch.get_num_threads()))
        other.start()
        other.join()
        return solve(*args)

    monkeypatch.setattr(ridge, "solve", watched)
    planted, before = features(store, dataset(sizes=(40, 20, 20))), torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(lambda: dict(planted.fit([1, 2], RIDGE))).result()
    finally:
        torch.set_num_threads(before)
    assert (inside, outside) == ([1, 1], [2, 2])
