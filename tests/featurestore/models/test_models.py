import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from ambiguity_nlu import FeatureStore
from ambiguity_nlu.errors import ModelError
from ambiguity_nlu.featurestore.engine import checkpoint
from ambiguity_nlu.featurestore.models import model_files
from tests.tiny_models import byte_tokenizer


@pytest.fixture
def folder(tiny, tmp_path):
    return shutil.copytree(tiny("gpt2"), tmp_path / "model")


@pytest.fixture
def hub(tiny, tmp_path, monkeypatch):
    """Two commits of `lab/model`, as the Hub cache lays them out. `hub["main"]` is the head."""
    commits = {"a" * 40: tiny("gpt2"), "b" * 40: tiny("gpt2", seed=1)}
    state = {"main": "a" * 40, "cache": tmp_path / "cache" / "models--lab--model" / "snapshots"}

    def download(name, revision, **_):
        commit = state["main"] if revision in (None, "main") else revision
        if name != "lab/model" or commit not in commits:
            raise OSError("404")
        return shutil.copytree(commits[commit], state["cache"] / commit, dirs_exist_ok=True)

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    return state


def edit_weights(folder, change):
    weights = {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}
    change(weights)
    save_file(weights, folder / "model.safetensors")


def test_a_changed_weight_tokenizer_or_dtype_is_a_miss(store, folder):
    assert store.extract(["a"], folder).computed == 1
    edit_weights(folder, lambda weights: weights["transformer.ln_f.bias"][:1].add_(1))
    assert store.extract(["a"], folder).computed == 1
    byte_tokenizer("<s> $A").save_pretrained(folder)
    assert store.extract(["a"], folder).computed == 1
    assert store.extract(["a"], folder, dtype="bfloat16").computed == 1
    assert len(store.sql("FROM models")) == 4


def test_an_unchanged_folder_is_neither_loaded_nor_read_again(store, folder, monkeypatch):
    store.extract(["a"], folder)
    (folder / "README.md").write_text("Notes change no key.")
    monkeypatch.delattr(checkpoint, "load")
    monkeypatch.delattr(model_files, "digests")
    assert FeatureStore(store.path).extract(["a"], folder).computed == 0


def test_a_copy_and_an_id_name_the_same_model(store, folder, tiny):
    store.extract(["a"], folder)
    assert store.extract(["a"], tiny("gpt2")).computed == store.extract(["a"], store.model(folder).id).computed == 0


def test_a_folder_that_is_gone_means_what_it_last_held(store, folder):
    store.extract(["a"], folder)
    edit_weights(folder, lambda weights: weights["transformer.ln_f.bias"].add_(1))
    last = store.activations(["a"], folder)
    shutil.rmtree(folder)
    assert torch.equal(FeatureStore(store.path).activations(["a"], folder), last)
    assert not store.on_disk(store.model(folder))


def test_an_old_handle_never_runs_new_weights(store, folder):
    store.model(folder)
    old = FeatureStore(store.path).model(folder)
    edit_weights(folder, lambda weights: weights["transformer.ln_f.bias"].add_(1))
    with pytest.raises(ModelError, match="does not hold the files"):
        FeatureStore(store.path).activations(["a"], old)


def test_the_stored_dtype_is_found_and_two_are_refused(store, folder):
    store.extract(["a"], folder, dtype="bfloat16")
    assert FeatureStore(store.path).activations(["a"], folder).dtype == torch.bfloat16
    store.extract(["a"], folder, dtype="float32")
    with pytest.raises(ModelError, match=r"bfloat16 \(\w+\), float32"):
        store.activations(["a"], folder)


def test_a_hub_name_stays_pinned_and_readable_without_its_files(store, hub):
    first = store.activations(["a"], "lab/model")
    hub["main"] = "b" * 40
    shutil.rmtree(hub["cache"])
    later = FeatureStore(store.path)
    assert torch.equal(later.activations(["a"], "lab/model"), first)
    assert not hub["cache"].exists()
    later.extract(["new"], "lab/model")
    assert [path.name for path in hub["cache"].iterdir()] == ["a" * 40]

    assert not torch.equal(later.activations(["a"], "lab/model@main"), first)
    assert torch.equal(later.activations(["a"], "lab/model"), first)
    assert torch.equal(later.activations(["a"], "lab/model@aaaaaaaaaaaa"), first)


def test_an_unknown_model_creates_nothing(store, hub, tmp_path):
    for name, message in [("lab/typo", "Hub does not give it"), (tmp_path / "none", "not a folder with config.json")]:
        with pytest.raises(ModelError, match=message):
            store.model(name)
    assert not store.path.exists()


def test_missing_weights_or_tokenizer_are_not_made_up(store, folder, tiny, tmp_path):
    edit_weights(folder, lambda weights: weights.pop("transformer.ln_f.bias"))
    with pytest.raises(ModelError, match="lacks 1 of its weights"):
        store.model(folder)
    bare = shutil.copytree(tiny("gpt2"), tmp_path / "bare", ignore=shutil.ignore_patterns("tokenizer*"))
    with pytest.raises(ModelError, match="tokenizer"):
        store.model(bare)


class Payload:
    def __reduce__(self):
        return Path.touch, (self.marker,)


def test_bin_checkpoints_load_weights_only(store, folder, tiny, tmp_path):
    weights = load_file(folder / "model.safetensors")
    torch.save(weights, folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    assert torch.equal(store.activations(["a"], folder), store.activations(["a"], tiny("gpt2")))
    payload = Payload()
    payload.marker = tmp_path / "ran"
    torch.save(weights | {"extra": payload}, folder / "pytorch_model.bin")
    with pytest.raises(ModelError, match="cannot be loaded"):
        store.model(folder)
    assert not payload.marker.exists()


def test_remote_code_is_off(store, folder):
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "own.py").write_text("raise SystemExit('ran')")
    with pytest.raises(ModelError, match="--trust-remote-code"):
        store.model(folder)


@pytest.mark.parametrize(
    ("architecture", "kind", "pooling"),
    [("bloom", "decoder", "last"), ("bert", "encoder", "first"), ("t5", "encoder-decoder", "last")],
)
def test_kinds(store, tiny, architecture, kind, pooling):
    model = store.model(tiny(architecture))
    assert (model.kind, model.default_pooling) == (kind, pooling)
