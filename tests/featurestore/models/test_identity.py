"""A model_id covers the files that loading reads, and whatever else decides what runs."""

import json
import shutil

import pytest
import transformers
from huggingface_hub import constants

from ambiguity_nlu import FeatureStore
from ambiguity_nlu.errors import ModelError
from ambiguity_nlu.featurestore.models import model_files
from ambiguity_nlu.featurestore.models.model import model_id
from ambiguity_nlu.featurestore.storage.tables.core import ALIASES, MODELS
from tests.plain import assert_close, solo

TEXTS = ["The bank was steep.", "No."]
OWN_CODE = """from transformers import LlamaModel
class Own(LlamaModel):
    def forward(self, *given, **named):
        return super().forward(*given, **named, is_causal=False)
"""


def with_config(folder, copy, **settings):
    shutil.copytree(folder, copy)
    (copy / "config.json").write_text(json.dumps(model_files.settings(copy, "config.json") | settings))
    return copy


def resharded(source, folder):
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("model.safetensors"))
    transformers.AutoModelForCausalLM.from_pretrained(source).save_pretrained(folder, max_shard_size="60KB")
    for shard in folder.glob("model-*"):
        shard.rename(folder / shard.name.replace("model-", "layers-"))
    index = folder / "model.safetensors.index.json"
    index.write_text(index.read_text().replace('"model-0', '"layers-0'))
    return folder


def known_to_format_1(store, folder, files, like):
    """Register `files` as format 1 did, with the shape of the model `like`."""
    content = model_files.content(folder, files, model_files.digests(files))
    row = store.sql("FROM stored.models WHERE model_id = ?", [like.id]).row(0, named=True)
    old = FeatureStore(store.path.with_name("old"))
    old.append(MODELS, [row | {"model_id": model_id(content, "float32"), "content": content, "model": str(folder)}])
    seen = {"name": str(folder), "revision": "", "hub_commit": "", "content": content, "seen_ns": 1}
    old.append(ALIASES, [seen | {"signature": model_files.signature(folder, files)}])
    return old, model_id(content, "float32")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """Put a folder into an offline Hub cache, as a branch of a repository."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)

    def put(folder, branch="main", commit="a" * 40, name="tiny"):
        repository = tmp_path / "hub" / f"models--lab--{name}"
        (repository / "refs").mkdir(parents=True, exist_ok=True)
        (repository / "refs" / branch).write_text(commit)
        return shutil.copytree(folder, repository / "snapshots" / commit, dirs_exist_ok=True)

    return put


def test_shards_count_whatever_the_index_calls_them(store, tiny, tmp_path):
    for seed in 0, 1:
        folder = resharded(tiny("llama", seed=seed), tmp_path / f"run{seed}")
        assert_close(store.activations(TEXTS, folder), solo(folder, TEXTS))
    next(folder.glob("layers-*")).unlink()
    with pytest.raises(ModelError, match=r"names the weights layers-.*not there"):
        store.model(folder)


def test_just_the_files_that_loading_reads_are_fetched(store, tiny, tmp_path, monkeypatch):
    from huggingface_hub.utils import filter_repo_objects

    remote, local = (
        resharded(tiny("llama"), tmp_path / "remote"),
        tmp_path / "hub/models--lab--tiny/snapshots" / ("a" * 40),
    )
    needed = {file.name for file in remote.iterdir()}
    for name in "train.py", "model.fp16.safetensors", "pytorch_model.bin":
        (remote / name).write_text("unread")

    def fetch(name, revision, allow_patterns, **_):
        local.mkdir(parents=True, exist_ok=True)
        for file in filter_repo_objects([file.name for file in remote.iterdir()], allow_patterns=allow_patterns):
            shutil.copy(remote / file, local)
        return local

    monkeypatch.setattr("huggingface_hub.snapshot_download", fetch)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    assert store.model("lab/tiny").id == store.model(remote).id
    assert {file.name for file in local.iterdir()} == needed


def test_unread_weights_change_no_id_and_format_1s_id_stays(store, tiny, tmp_path):
    folder = shutil.copytree(tiny("gpt2"), tmp_path / "model")
    (folder / "model.fp16.safetensors").write_text("unread")
    model = store.model(folder)
    assert model.id == store.model(tiny("gpt2")).id
    old, old_id = known_to_format_1(
        store, folder, [folder / "model.fp16.safetensors", *model_files.files_in(folder)], model
    )
    assert old.model(folder).id == old.model(shutil.copytree(folder, tmp_path / "copy")).id == old_id != model.id


def test_a_bare_name_is_never_a_revision_that_was_asked_for(store, tiny, cache):
    cache(tiny("llama", seed=1), "step1000", "b" * 40)
    cache(tiny("llama"))
    assert_close(store.activations(TEXTS, "lab/tiny@step1000"), solo(tiny("llama", seed=1), TEXTS))
    assert_close(store.activations(TEXTS, "lab/tiny"), solo(tiny("llama"), TEXTS))
    assert len(store.runner.aliases.stored_ids("lab/tiny")) == 2


@pytest.mark.parametrize("partial_first", [True, False])
def test_a_commit_is_one_model_from_a_partial_cache_or_a_full_one(store, tiny, cache, partial_first):
    ids = set()
    for number, partial in enumerate([partial_first, not partial_first]):
        snapshot = cache(tiny("gpt2"))
        listed = {file.name: {"size": 1, "blob_id": "0" * 40} for file in [*snapshot.iterdir(), snapshot / "train.py"]}
        (snapshot.parents[1] / "trees").mkdir(exist_ok=True)
        (snapshot.parents[1] / "trees" / f"{snapshot.name}.json").write_text(
            json.dumps({"format_version": 1, "files": listed})
        )
        if partial:
            (snapshot / "generation_config.json").unlink()
        opened = FeatureStore(store.path)
        assert opened.extract(TEXTS[: number + 1], "lab/tiny").computed == 1
        ids |= {opened.model("lab/tiny").id, opened.model("lab/tiny@main").id}
    assert len(ids) == 1


def test_a_cached_file_that_was_edited_is_not_run_under_the_old_id(store, tiny, cache):
    snapshot = cache(tiny("gpt2"))
    store.model("lab/tiny")
    shutil.copy(f"{tiny('gpt2', seed=1)}/model.safetensors", snapshot)
    with pytest.raises(ModelError, match="does not hold the files"):
        FeatureStore(store.path).activations(TEXTS, "lab/tiny")


def test_whose_code_runs_is_in_the_id(store, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    folder = with_config(tiny("llama"), tmp_path / "model", auto_map={"AutoModel": "own.Own"})
    (folder / "own.py").write_text(OWN_CODE)
    trusting = FeatureStore(store.path, trust_remote_code=True)
    assert_close(store.activations(TEXTS, folder, pooling="mean"), solo(tiny("llama"), TEXTS, "mean"))
    both_ways = with_config(tiny("llama"), tmp_path / "both", is_causal=False)
    assert_close(trusting.activations(TEXTS, folder, pooling="mean"), solo(both_ways, TEXTS, "mean"))
    with pytest.raises(ModelError, match="--trust-remote-code"):
        store.activations(["new"], trusting.model(folder).id)
    before = trusting.model(folder).id
    (folder / "own.py").write_text(OWN_CODE + "\n")
    assert trusting.model(folder).id != before
    with pytest.raises(ModelError, match="code from the repository lab/code"):
        trusting.model(with_config(folder, tmp_path / "other", auto_map={"AutoModel": "lab/code--own.Own"}))


def test_a_bidirectional_decoder_is_an_encoder_and_format_1s_run_of_it_is_not_served(store, tiny, tmp_path):
    folder = with_config(tiny("llama"), tmp_path / "model", is_causal=False)
    old, old_id = known_to_format_1(store, folder, model_files.files_in(folder), store.model(tiny("llama")))
    assert (old.model(folder).kind, old.model(folder).id != old_id) == ("encoder", True)
    assert_close(old.activations(TEXTS, folder, pooling="mean"), solo(folder, TEXTS, "mean"))
    with pytest.raises(ModelError, match="compute them anew"):
        old.model(old_id)


def test_a_colleagues_local_model_goes_by_its_pushed_name(store, tiny, tmp_path):
    model = store.model(tiny("gpt2"))
    theirs = FeatureStore(tmp_path / "theirs")
    theirs.append(MODELS, store.sql("SELECT * REPLACE ('local/mine' AS model) FROM stored.models"))
    assert theirs.model("local/mine").id == model.id
    with pytest.raises(ModelError, match="does not hold the files"):
        theirs.activations(TEXTS, "local/mine")
