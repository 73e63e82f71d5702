"""Known counts, on the real files."""

import json

import datasets
import polars as pl
import pytest

from ambiguity_nlu.api.build import build
from ambiguity_nlu.api.load_data import load_data
from ambiguity_nlu.builders.config_building import config_items
from ambiguity_nlu.builders.door import Door
from ambiguity_nlu.builders.manifest import read_manifest
from ambiguity_nlu.builders.scheme import Scheme
from ambiguity_nlu.builders.sources import Sources
from ambiguity_nlu.catalog.configs import CONFIGS, WHOLE

SMALL = [name for name in CONFIGS if not CONFIGS[name].large and name not in WHOLE]
REBUILT = [
    name
    for name in SMALL
    if CONFIGS[name].kind == "ambiguity" and not name.startswith("paper-") and CONFIGS[name].keeps != "all"
]


@pytest.fixture(scope="module")
def folder(sources, tmp_path_factory):
    folder = tmp_path_factory.mktemp("built") / "ambiguity-nlu"
    build([], folder, sources=sources)
    return folder


@pytest.fixture(scope="module")
def data(folder):
    return {name: load_data(name, folder=folder) for name in SMALL}


def test_every_config_has_its_listed_size_and_loads_with_the_stock_library(folder, data, tmp_path):
    for name in SMALL:
        rows = data[name].rows
        assert rows.height == rows["id"].n_unique() == CONFIGS[name].rows
        wanted = rows.filter(split="test").drop("split")
        options = {"split": "test", "cache_dir": str(tmp_path)}
        assert datasets.load_dataset(str(folder), name, **options).to_list() == wanted.to_dicts()
        assert next(iter(datasets.load_dataset(str(folder), name, streaming=True, **options))) == wanted.row(
            0, named=True
        )
    assert datasets.load_dataset(str(folder), split="test", cache_dir=str(tmp_path)).config_name == "snli"


def test_counts_before_balancing(data):
    known = {"snli": (1843, 11498), "chaosnli-snli": (288, 653), "chaosnli-mnli": (604, 252)}
    known |= {"goemotions": (2328, 45016), "mnli-lite": (1778, 3002), "ambient": (579, 1066)}
    assert {name: (data[name].counts["ambiguous"], data[name].counts["clear"]) for name in known} == known
    items = {name: sum(data[name].counts[key] for key in ("clear", "ambiguous", "undecided")) for name in REBUILT}
    assert [items[f"chaosnli-{part}"] for part in ("snli", "mnli", "alphanli")] == [1514, 1599, 1532]
    assert [data[f"chaosnli-{part}"].counts["without_gold"] for part in ("snli", "mnli", "alphanli")] == [
        14,
        14,
        8,
    ]
    assert items["snli"] == 20_000 - 2


def test_rebuilt_configs_pass_and_share_their_splits(folder, data):
    assert all(data[name].audit["passed"] for name in REBUILT)
    groups = pl.concat(data[name].rows.select("group", "split") for name in REBUILT).unique()
    assert groups["group"].is_unique().all()
    assert not any(set(read_manifest(folder)[name]["overlaps"]) & set(REBUILT) for name in REBUILT)
    shared = data["snli"].rows.join(data["snli-unfiltered"].rows, on="id")
    assert shared.height > 3000
    assert shared["prompt"].equals(shared["prompt_right"])


@pytest.mark.parametrize(
    ("part", "sizes"), [("snli", (3870, 430, 1072)), ("mnli", (4320, 480, 1204)), ("goemotions", (3366, 373, 935))]
)
def test_paper_configs_are_the_release(sources, data, part, sizes):
    rows = data[f"paper-{part}"].rows
    for split, stem, size in zip(("train", "validation", "test"), ("train", "val", "test"), sizes, strict=True):
        released = json.loads((sources / f"park-kim/{part}/{stem}.json").read_bytes())
        assert len(released) == size
        assert rows.filter(split=split).select(pl.col("prompt").alias("instruction"), "label").to_dicts() == released
    assert rows["template"].n_unique() == 6
    assert not rows["label_set" if part == "goemotions" else "gold"].has_nulls()


@pytest.mark.parametrize(
    ("name", "other", "from_snli", "by_source", "by_words", "premises", "pairs"),
    [
        ("paper-snli", "paper-mnli", (536, 244), 0.772, (0.734, 0.737), "281 of 1,072", "292 of"),
        ("paper-mnli", "paper-snli", (0, 602), 1.0, (0.860, 0.841), "340 of 1,204", "358 of"),
    ],
)
def test_the_audit_finds_the_confound(folder, data, name, other, from_snli, by_source, by_words, premises, pairs):
    tested = data[name].rows.filter(split="test", source="snli")
    assert (tested.filter(label=0).height, tested.filter(label=1).height) == from_snli
    audit = data[name].audit
    assert audit["shortcuts"]["source"] == pytest.approx(by_source, abs=5e-4)
    assert (audit["shortcuts"]["tfidf:all"], audit["shortcuts"]["tfidf:premise"]) == pytest.approx(by_words, abs=0.01)
    assert f"{premises} test rows share their group with train." in audit["findings"]
    assert read_manifest(folder)[name]["overlaps"][other][0].startswith(pairs)
    assert "confounded" in (folder / name / "README.md").read_text()


def test_a_released_template_serves_another_config(folder, data):
    rows = load_data("sample", templates=["paper-nli-1"], folder=folder).rows
    assert rows["prompt"][0] == data["paper-snli"].templates["paper-nli-1"].render(rows.row(0, named=True))


def test_productions(data):
    for name, count in (("wmt14-en-de", 10), ("asset", 10), ("dailydialog-pp", 5)):
        assert set(data[name].rows["productions"].list.len()) == {count}
    assert [data[name].rows.filter(split="validation").height for name in ("asset", "dailydialog-pp")] == [2000, 1028]
    assert (data["wmt14-en-de"].rows["productions"].list.n_unique() < 10).sum() == 189


def test_psychometric_measures(sources, data):
    assert [data[name].rows["context_id"].n_unique() for name in ("switchboard", "dailydialog")] == [10, 10]
    assert (data["clasp"].rows["context"] == "").sum() == 100
    assert data["clasp"].rows.select(pl.col("^judgements.*$").list.len()).row(0) == (12, 17)
    for name in ("provo", "brown"):
        rows = data[name].rows
        per_word = rows.select((pl.col("judgements") / pl.col("controls")).list.mean()).to_series()
        assert per_word.to_list() == pytest.approx(rows["response"].to_list())


def test_every_item_of_a_config_has_the_prompt_that_it_has_in_the_config(folder, data):
    whole = load_data("chaosnli-snli", every_item=True, folder=folder)
    assert (whole.name, whole.rows.height, whole.annotations.height) == ("chaosnli-snli-all", 1514, 151_400)
    assert data["chaosnli-snli"].rows.join(whole.rows, ["id", "split", "prompt"], "anti").is_empty()


def test_the_whole_configs_have_their_listed_sizes(sources):
    found = Sources.of(sources)
    assert all(config_items(name, found).rows.height == each.rows for name, each in WHOLE.items() if not each.large)


def test_corpora_with_annotators_are_the_same_as_a_users_own_files(sources, data):
    ratings = Door(columns={"label": "offensiveness", "annotator": "user_id"}, scheme=Scheme("ordinal"))
    own = {"md-agreement": Door().annotated(sources / "md-agreement")}
    own["popquorn"] = ratings.annotated(sources / "popquorn/raw_data.csv")
    for name, sizes in {"md-agreement": (10_753, 819, 53_765), "popquorn": (1500, 262, 13_036)}.items():
        for each in (own[name], data[name]):
            assert (each.rows.height, each.annotations["annotator"].n_unique(), each.annotations.height) == sizes
        assert (
            own[name]
            .rows.select("id", "votes", "label")
            .sort("id")
            .equals(data[name].rows["id", "votes", "label"].sort("id"))
        )
    rows = data["md-agreement"].rows
    assert rows["split"].value_counts(sort=True)["count"].to_list() == [6592, 3057, 1104]
    assert ((rows["votes"].list.max() < 5).sum(), (rows["votes"].list.max() == 3).sum()) == (6218, 3062)
    assert not {"gender", "race", "age"} & {*data["popquorn"].rows.columns, *data["popquorn"].annotations.columns}


@pytest.mark.parametrize(
    ("name", "number", "several", "none"), [("varierr-round-1", 1, 335, 0), ("varierr", 2, 236, 2)]
)
def test_varierr(sources, data, name, number, several, none):
    columns = {"premise": "context", "hypothesis": "statement", "label_set": f"label_set_round_{number}"}
    for each in (data[name], Door(columns=columns).annotated(sources / "varierr/varierr.json")):
        assert (each.rows.height, each.counts["ambiguous"], each.counts["undecided"]) == (500, several, none)
