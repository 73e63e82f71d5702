import json
from dataclasses import replace
from pathlib import Path

import datasets
import pytest

import ambiguity_nlu
from ambiguity_nlu import whole_files
from ambiguity_nlu.api.build import build
from ambiguity_nlu.api.load_data import load_data
from ambiguity_nlu.builders import built_folder as folders
from ambiguity_nlu.builders.config_building import build_config
from ambiguity_nlu.builders.manifest import MANIFEST, read_manifest
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.errors import BadInput


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_stock_library_loads_it_and_sees_a_rebuild(ambi, tmp_path):
    def load(**options):
        return datasets.load_dataset("ambiguity-nlu", "sample", cache_dir=str(tmp_path / "hf"), **options)

    ambi("build", "sample")
    first = load()
    assert first["test"].features["label"].names == ["clear", "ambiguous"]
    assert first["test"].to_list() == load_data("sample").rows.filter(split="test").drop("split").to_dicts()
    assert list(load(streaming=True)["test"]) == first["test"].to_list()
    ambi("build", "sample", "--seed", 1)
    assert list(load()["train"]["id"]) != list(first["train"]["id"])
    assert len(list(Path("ambiguity-nlu/sample").glob("*.parquet"))) == 3


def test_the_same_seed_gives_the_same_bytes_in_any_order(tmp_path):
    for folder, names in (("a", [None, "other"]), ("b", ["other", None])):
        for name in names:
            build(["sample"], tmp_path / folder, name=name, rules=Rules(seed=3, split_seed=len(name or "")))
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    assert list(read_manifest(tmp_path / "a")) == ["sample", "other"]
    assert "also in the train split of other" in (tmp_path / "a/sample/README.md").read_text()


def test_a_folder_of_other_files_is_refused(ambi):
    Path("ambiguity-nlu").mkdir()
    Path("ambiguity-nlu/README.md").write_text("A clone")
    result = ambi("build", "sample")
    assert (result.exit_code, "--out" in result.stderr) == (1, True)
    assert contents(Path("ambiguity-nlu")) == {Path("README.md"): b"A clone"}


@pytest.mark.parametrize("step", range(6))
def test_an_interrupted_build_leaves_a_loadable_folder(tmp_path, monkeypatch, step):
    old = build_config("sample")
    new = replace(old, rows=old.rows.gather_every(2))
    folders.write_config(old, tmp_path / "out")
    write, steps = whole_files.put_in_place, iter(range(9))

    def interrupted(path, content):
        if next(steps) == step:
            raise KeyboardInterrupt
        write(path, content)

    monkeypatch.setattr(whole_files, "put_in_place", interrupted)
    with pytest.raises(KeyboardInterrupt):
        folders.write_config(new, tmp_path / "out")
    assert load_data("sample", folder=tmp_path / "out").rows.equals(old.rows)
    loaded = datasets.load_dataset(str(tmp_path / "out"), cache_dir=str(tmp_path / "hf"))
    assert sum(loaded.num_rows.values()) in (300, 150)


def test_damage_is_named(tmp_path):
    file = tmp_path / "out" / build(["sample"], tmp_path / "out")["sample"]["files"]["test"]
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(BadInput, match=r"missing or changed\. Run `ambi build sample`"):
        load_data("sample", folder=tmp_path / "out")
    build(["sample"], tmp_path / "out")
    assert load_data("sample", folder=tmp_path / "out").rows.height == 300


def test_a_manifest_cannot_point_outside_its_folder(tmp_path):
    build(["sample"], tmp_path / "out")
    manifest = json.loads((tmp_path / "out" / MANIFEST).read_text())
    manifest["configs"]["sample"]["files"]["test"] = "../precious"
    (tmp_path / "out" / MANIFEST).write_text(json.dumps(manifest))
    (tmp_path / "precious").touch()
    with pytest.raises(BadInput, match="outside its folder"):
        build(["sample"], tmp_path / "out")
    assert (tmp_path / "precious").exists()


@pytest.mark.parametrize("name", ["../up", "README.md", "SNLI", "snli"])
def test_a_name_that_would_clash_is_refused(tmp_path, name):
    with pytest.raises(BadInput, match="--name"):
        build(["sample"], tmp_path / "out", name=name)


def test_load_dataset_builds_what_is_missing_and_prefers_the_local_folder(ambi, tmp_path):
    def ids():
        return list(ambiguity_nlu.load_dataset("ambiguity-nlu", "sample", split="test", cache_dir=str(tmp_path))["id"])

    assert ids() == build_config("sample").rows.filter(split="test")["id"].to_list()
    assert not list(Path().iterdir())
    ambi("build", "sample", "--split-seed", 1)
    assert ids() == build_config("sample", rules=Rules(split_seed=1)).rows.filter(split="test")["id"].to_list()
    with pytest.raises(BadInput, match="Did you mean 'asset'"):
        ambiguity_nlu.load_dataset("ambiguity-nlu", "assets")


def test_a_name_means_the_folder_then_the_store_then_the_sources(ambi, store):
    built = build_config("sample")
    assert load_data("sample", store=store).rows.equals(built.rows)
    store.snapshot(replace(built, rows=built.rows.head(7)))
    assert load_data("sample", store=store).rows.height == 7
    ambi("build", "sample")
    assert load_data("sample", store=store).rows.height == 300
    with pytest.raises(BadInput, match="needs productions data"):
        load_data("sample", kind="productions")


def test_model_samples_become_a_config(ambi, tiny):
    Path("mine.csv").write_text("context,production\nHello,Hi\nHello,Hey\nBye,Ciao\n")
    assert "no samples" in ambi("build", "mine.csv", "--samples").stderr
    assert ambi("generate", "mine.csv", "--model", tiny("gpt2"), "-n", 3, "--max-new-tokens", 4).exit_code == 0
    (row,) = json.loads(ambi("build", "mine.csv", "--samples", "--format", "json").stdout)
    assert load_data(row["config"]).rows["productions"].list.len().to_list() == [3, 3]
    assert "Written by a language model" in Path("ambiguity-nlu", row["config"], "README.md").read_text()
