import json
import shutil
import tempfile
from pathlib import Path

import torch
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from ambiguity_nlu import FeatureStore, Template
from ambiguity_nlu.featurestore import upkeep
from tests.featurestore import synthetic

prompts = st.lists(st.sampled_from("abcdef"), min_size=1, max_size=4)
layers = st.lists(st.integers(0, 3), min_size=1, max_size=3)
templates = st.sampled_from(["one", "two"])
sides = st.integers(0, 1)


class AgainstADict(RuleBasedStateMachine):
    """Two stores, each beside a dict from (prompt, layer, template) to who wrote the vector."""

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.stores = [FeatureStore(self.folder / name) for name in "ab"]
        self.model, _ = map(synthetic.register, self.stores)
        self.expected, self.writers = [{}, {}], 0
        for store in self.stores:
            store.remember_templates([Template("one", "{x}"), Template("two", "{x}")])

    def add(self, side, key, writer):
        held = self.expected[side]
        held.setdefault(key, next((first for other, first in held.items() if other[:2] == key[:2]), writer))

    @rule(side=sides, prompts=prompts, layers=layers, template=templates)
    def extract(self, side, prompts, layers, template):
        self.writers += 1
        synthetic.put(self.stores[side], self.model, prompts, layers, Template(template, "{x}"), self.writers)
        for prompt in prompts:
            for layer in layers:
                self.add(side, (prompt, layer, template), self.writers)

    @rule(side=sides, layers=layers, template=st.none() | templates)
    def remove(self, side, layers, template):
        upkeep.remove(self.stores[side], layers=layers, template=[template] if template else [])
        held = self.expected[side].items()
        self.expected[side] = {key: who for key, who in held if key[1] not in layers or template not in (None, key[2])}

    @rule(side=sides, grace=st.sampled_from([0, 60]))
    def compact(self, side, grace):
        upkeep.compact(self.stores[side], grace)

    @rule(side=sides, layers=st.none() | layers)
    def merge(self, side, layers):
        upkeep.merge(self.stores[side], self.stores[1 - side].path, layers=layers)
        for key, writer in self.expected[1 - side].items():
            if layers is None or key[1] in layers:
                self.add(side, key, writer)

    @rule(side=sides)
    def reopen(self, side):
        assert upkeep.verify(self.stores[side]).is_empty()
        self.stores[side] = FeatureStore(self.stores[side].path)

    @invariant()
    def agree(self):
        for store, expected in zip(self.stores, self.expected, strict=True):
            assert {key[1:]: vector[-1] for key, vector in synthetic.contents(store).items()} == expected

    def teardown(self):
        shutil.rmtree(self.folder)


TestAgainstADict = AgainstADict.TestCase
TestAgainstADict.settings = settings(
    max_examples=3, stateful_step_count=12, deadline=None, derandomize=True, database=None
)


def test_info_gives_size_by_model_and_layer(ambi, store, tiny):
    store.extract(["a", "a", "bc"], tiny("gpt2"), [1, 2], template=[Template(name, "{x}") for name in "xyy"])
    store.extract(["abc"], tiny("llama"), [0], pooling="none", dtype="bfloat16")
    rows = json.loads(ambi("store", "info", "--format", "json").stdout)
    assert sorted((row["layer"], row["prompts"], row["bytes"]) for row in rows) == [
        (0, 1, 256),
        (1, 2, 256),
        (2, 2, 256),
    ]


def test_remove_shows_asks_and_frees(ambi, store, tiny):
    for architecture in ("gpt2", "t5"):
        store.extract(["a", "b"], tiny(architecture))
    refused = ambi("store", "remove", "--model", tiny("gpt2"), input="n\n")
    assert refused.exit_code == 1
    assert "activations" in refused.stdout
    assert len(store.sql("FROM activations")) == 16
    assert "Say what to remove" in ambi("store", "remove", "--yes").stderr
    assert "no model 'typo'" in ambi("store", "remove", "--model", "typo").stderr

    ambi("store", "remove", "--model", tiny("gpt2"), input="y\n")
    ambi("store", "remove", "--layers", "-1,0", "--yes")
    assert store.sql("SELECT DISTINCT model, layer FROM activations ORDER BY 2").rows() == [
        (tiny("t5"), n) for n in (1, 2)
    ]
    assert len(store.sql("FROM models")) == 1
    ambi("store", "compact", "--grace", "0")
    (segment,) = store.folder.segments.iterdir()
    assert segment.stat().st_size < 3 * 2 * 32 * 4 + 400


def test_compacting_merging_and_moving_keep_every_value(store, tiny, tmp_path):
    options = [{"pooling": "none"}, {"dtype": "bfloat16", "pooling": "mean"}]
    models = [tiny("gpt2"), tiny("t5")]

    def read(store, prompts):
        parts = [store.activations(prompts, model, **option) for model, option in zip(models, options, strict=True)]
        return torch.cat([vectors.flatten().float() for part in parts for vectors in part])

    read(store, ["abc"])
    expected = read(store, ["de", "abc", "f"])
    upkeep.compact(store, 0)
    upkeep.merge(merged := FeatureStore(tmp_path / "merged"), store.path)
    assert vars(upkeep.merge(merged, store.path)) == {"vectors": 0, "other_rows": 0}
    moved = FeatureStore(shutil.move(store.path, tmp_path / "moved"))
    for other in (merged, moved):
        assert torch.equal(read(other, ["de", "abc", "f"]), expected)
        assert other.counts.computed == 0
