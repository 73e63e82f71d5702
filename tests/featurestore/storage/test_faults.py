import errno
import json
import os
import random
import shutil
import time

import pytest

from ambiguity_nlu import FeatureStore
from ambiguity_nlu.errors import DamagedStore, StoreError
from ambiguity_nlu.featurestore import upkeep
from ambiguity_nlu.featurestore.storage import folder, log, segments
from tests.featurestore import synthetic

PROMPTS = [f"prompt {number:03}" for number in range(100)]
WIDTH = 1024  # Eight rows to a block.


@pytest.fixture
def model(store):
    model = synthetic.register(store, width=WIDTH)
    for part in (PROMPTS[:40], PROMPTS[40:80], PROMPTS[80:]):
        synthetic.put(store, model, part)
    return model


def segment_of(store, prompt):
    segment = store.sql("SELECT segment FROM stored.keys WHERE prompt = ?", [prompt]).item()
    return store.folder.segments / segments.file_name(segment)


def key_files(store):
    return sorted((store.folder.tables / "keys").iterdir())


def flip(path, position):
    data = bytearray(path.read_bytes())
    data[position] ^= 1
    path.write_bytes(data)


def test_an_altered_block_is_never_read_and_only_it_is_computed_again(ambi, store, model):
    flip(segment_of(store, PROMPTS[0]), -1)
    assert len(synthetic.get(store, model, PROMPTS[:32], 3)) == 32
    with pytest.raises(DamagedStore, match="verify --repair"):
        store.activations(PROMPTS, model)
    assert "does not match its checksums" in ambi("sql", "SELECT vector FROM activations").stderr
    result = ambi("store", "verify", "--format", "json")
    assert result.exit_code == 1
    assert [(fault["fault"], fault["prompts"]) for fault in json.loads(result.stdout)] == [("altered", 8)]

    assert ambi("store", "verify", "--repair").exit_code == 0
    assert len(synthetic.contents(store)) == 400 - 8
    assert synthetic.put(store, model, PROMPTS) == 8
    assert upkeep.verify(store).is_empty()
    assert len(list((store.path / "set-aside" / "segments").iterdir())) == 1


@pytest.mark.parametrize(
    ("harm", "fault"),
    [
        (lambda path: path.unlink(), "missing"),
        (lambda path: os.truncate(path, path.stat().st_size // 2), "truncated"),
        (lambda path: os.truncate(path, 0), "truncated"),
        (lambda path: flip(path, 8), "altered"),
        (lambda path: shutil.copy(next(p for p in path.parent.iterdir() if p != path), path), "altered"),
    ],
)
def test_a_harmed_segment_costs_its_own_rows(store, model, harm, fault):
    harm(segment_of(store, PROMPTS[0]))
    with pytest.raises(DamagedStore):
        store.activations(PROMPTS, model)
    assert upkeep.verify(store, repair=True).select("fault", "prompts").rows() == [(fault, 40)]
    assert synthetic.put(store, model, PROMPTS) == 40
    assert len(synthetic.contents(store)) == 400


def test_no_flipped_bit_in_a_segment_gives_a_wrong_vector(store):
    model = synthetic.register(store)
    synthetic.put(store, model, PROMPTS[:3])
    path, good, refused = segment_of(store, PROMPTS[0]), store.activations(PROMPTS[:3], model), 0
    for position in random.Random(0).sample(range(path.stat().st_size), 150):
        flip(path, position)
        try:
            assert store.activations(PROMPTS[:3], model).equal(good)
        except DamagedStore:
            refused += 1
        flip(path, position)
    assert refused > 100


@pytest.mark.parametrize(("harm", "fault"), [(lambda path: flip(path, 99), "altered"), (os.unlink, "missing")])
def test_a_harmed_key_file_costs_its_own_rows(store, model, harm, fault):
    harm(key_files(store)[1])
    with pytest.raises(DamagedStore):
        FeatureStore(store.path).activations(PROMPTS, model)
    with pytest.raises(DamagedStore):
        upkeep.compact(store, 0)
    assert upkeep.verify(store, repair=True)["fault"].to_list() == [fault, "orphaned"]
    assert synthetic.put(store, model, PROMPTS) == 40
    assert upkeep.verify(store).is_empty()


def test_compaction_never_deletes_segments_whose_keys_are_lost(ambi, store, model):
    shutil.rmtree(store.folder.tables / "keys")
    assert "has lost the file of commits 1 to 3" in ambi("store", "compact", "--grace", 0).stderr
    assert upkeep.verify(store)["fault"].to_list() == ["missing"] + ["orphaned"] * 3
    assert ambi("store", "verify").exit_code == 1


@pytest.mark.parametrize("failing_call", range(5))
def test_a_full_disk_leaves_the_store_whole(store, model, monkeypatch, failing_call):
    calls, sync = iter(range(99)), os.fsync

    def full(descriptor):
        if next(calls) == failing_call:
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    with monkeypatch.context() as patch, pytest.raises(StoreError, match="No space left"):
        patch.setattr(os, "fsync", full)
        synthetic.put(store, model, ["new"])
    assert len(synthetic.contents(store)) in (400, 404)
    assert not list(store.folder.incoming.iterdir())
    synthetic.put(store, model, ["new"])
    assert len(synthetic.contents(store)) == 404


def test_a_read_only_store_is_read_and_never_touched(ambi, store, tiny, monkeypatch):
    ambi("extract", "sample", "--model", tiny("gpt2"), "--layers", "1")
    prompts = store.dataset("sample").rows["prompt"].to_list()
    before = {path: path.stat().st_mtime_ns for path in store.path.rglob("*")}
    monkeypatch.setattr(folder.Folder, "writable", False)
    assert len(FeatureStore(store.path).activations(prompts, tiny("gpt2"), [1])) == len(prompts)
    for command in (["sql", "FROM features"], ["store", "verify"], ["store", "info"]):
        assert ambi(*command).exit_code == 0
    assert "0 computed" in ambi("extract", "sample", "--model", tiny("gpt2"), "--layers", "1").stderr
    assert "read-only" in ambi("extract", "sample", "--model", tiny("gpt2")).stderr
    assert {path: path.stat().st_mtime_ns for path in store.path.rglob("*")} == before


def test_a_newer_format_or_a_foreign_folder_is_refused(store, model, tmp_path):
    (store.path / "store.json").write_text('{"format": 3}')
    with pytest.raises(StoreError, match=r"format 3.*Upgrade"):
        FeatureStore(store.path)
    with pytest.raises(StoreError, match="holds other files"):
        FeatureStore(tmp_path)


def test_files_follow_the_umask_so_that_a_group_can_share(store):
    usual = os.umask(0o002)
    try:
        synthetic.put(store, synthetic.register(store), ["a"])
    finally:
        os.umask(usual)
    assert all(path.stat().st_mode & 0o060 == 0o060 for path in store.path.rglob("*"))


def test_small_commits_are_folded_and_each_segment_opened_once(store, monkeypatch):
    monkeypatch.setattr(log, "FOLD", 8)
    model = synthetic.register(store)
    for prompt in PROMPTS[:18]:
        synthetic.put(store, model, [prompt])
    synthetic.put(store, model, PROMPTS)
    assert [commit[:2] for commit in store.index.log.live()] == [(1, 8), (9, 16), (17, 17), (18, 18), (19, 19)]
    opened, init = [], segments.Segment.__init__
    monkeypatch.setattr(segments.Segment, "__init__", lambda self, *args: opened.append(1) or init(self, *args))
    assert FeatureStore(store.path).activations(PROMPTS, model).shape == (100, 4, 8)
    assert len(opened) == 19
    assert len(synthetic.contents(store)) == 400


def test_replaced_files_wait_for_their_readers(store, model, monkeypatch):
    connection, dataset = store.connect(), store.torch_dataset(PROMPTS, model)
    result = upkeep.compact(store)
    assert (result.segments_before, result.segments_after, result.freed_bytes) == (3, 1, 0)
    assert connection.sql("SELECT count(vector) FROM activations").fetchall() == [(400,)]
    assert dataset[99].shape == (4, WIDTH)
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    assert upkeep.compact(store).freed_bytes == result.waiting_bytes > 400 * WIDTH * 4
    assert len(list(store.folder.segments.iterdir())) == len(key_files(store)) == 1
