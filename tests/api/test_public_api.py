"""What holds for every export."""

import inspect
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import ambiguity_nlu as ambi
from ambiguity_nlu.errors import BadInput
from tests.tiny_models import save_tiny

PACKAGE = Path(ambi.__file__).parent
REPLIES = [{"context": f"Day {day}?", "productions": ["Yes it is.", "No.", f"It is {day}."]} for day in range(3)]


@pytest.mark.parametrize("name", sorted(set(ambi.__all__) - {"load_dataset", "AmbiError"}))
def test_each_export_is_documented_and_names_its_keywords(name):
    export = getattr(ambi, name)
    assert export.__doc__
    for function in [export] if inspect.isfunction(export) else filter(inspect.isfunction, vars(export).values()):
        kinds = [parameter.kind for parameter in inspect.signature(function).parameters.values()]
        assert inspect.Parameter.VAR_KEYWORD not in kinds


def test_each_file_and_class_name_is_used_once():
    files = [path for path in PACKAGE.rglob("*.py") if path.name != "__init__.py"]
    classes = [name for path in files for name in re.findall(r"^class ([A-Z]\w*)", path.read_text(), re.MULTILINE)]
    assert [name for name, uses in Counter([*(path.name for path in files), *classes]).items() if uses > 1] == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ambi.generate(["a"], "m", n="3"), "`n` must be a whole number, not '3'"),
        (lambda: ambi.generate(["a"], "m", n=True), "`n` must be a whole number"),
        (lambda: ambi.generate(["a"], "m", n=0), "n is a whole number from 1"),
        (lambda: ambi.generate(["a"], None), "`model` must be text"),
        (lambda: ambi.generate(["a"], "m", chat="no"), "`chat` must be True or False"),
        (lambda: ambi.surprisal(["a"], "m", powers=2), "`powers` must be a list"),
        (lambda: ambi.surprisal(["a"], "m", powers=[1.0, True, 2.0]), "`powers` must be a list"),
        (lambda: ambi.probe("sample", "m", seeds=2.5), "`seeds` must be a whole number"),
        (lambda: ambi.variability(REPLIES, table="sumary"), "'summary' or 'contexts'"),
        (lambda: ambi.Rules(dissent="2"), "`dissent` must be"),
        (lambda: ambi.FeatureStore(3), "`path` must be"),
        (lambda: ambi.FeatureStore().activations(["a"], "m", pooling="avg"), "'last' or 'first'"),
    ],
)
def test_a_wrong_type_or_value_is_refused_by_name(call, message):
    with pytest.raises(BadInput, match=message):
        call()


def test_numpy_integers_are_integers(store, tiny):
    drawn = ambi.generate(["a"], tiny("gpt2"), np.int64(2), max_new_tokens=np.int32(3), seed=np.uint8(1), store=store)
    assert drawn.equals(ambi.generate(["a"], tiny("gpt2"), 2, max_new_tokens=3, seed=1, store=store))
    assert store.activations(["a"], tiny("gpt2"), np.arange(2)).shape[1] == 2


def test_a_model_id_keeps_its_samples_after_its_folder_is_retrained(store, tiny, tmp_path):
    folder = shutil.copytree(tiny("gpt2"), tmp_path / "model")
    before, old = ambi.generate(["Hi"], folder, 2, max_new_tokens=8, store=store), store.model(folder).id
    save_tiny(folder, "gpt2", seed=1)
    assert ambi.generate(["Hi"], old, 2, max_new_tokens=8, store=store).equals(before)
    with pytest.raises(ambi.AmbiError, match="does not hold the files"):
        ambi.generate(["Other"], old, 2, max_new_tokens=8, store=ambi.FeatureStore(store.path))


def test_the_generators_dtype_does_not_reach_the_embedder(tiny, store):
    half = ambi.FeatureStore(store.path, dtype="bfloat16")
    ambi.variability(REPLIES, tiny("gpt2"), max_new_tokens=2, distance="cosine", embedder=tiny("bert"), store=half)
    assert dict(store.sql("SELECT kind, dtype FROM models").rows()) == {"decoder": "bfloat16", "encoder": "float32"}


def test_importing_the_package_changes_nothing_in_the_process():
    script = """
import importlib, logging, os, pkgutil, warnings
import datasets, duckdb, matplotlib, polars, scipy.stats, sklearn, torch, transformers.modeling_utils
def state():
    return dict(os.environ), torch.get_num_threads(), dict(matplotlib.rcParams), logging.root.level
before = state()
import ambiguity_nlu
for module in pkgutil.walk_packages(ambiguity_nlu.__path__, "ambiguity_nlu."):
    importlib.import_module(module.name)
assert state() == before, state()[0].items() - before[0].items()"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=PACKAGE.parent)
