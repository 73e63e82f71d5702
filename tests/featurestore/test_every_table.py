"""Real commands on a tiny model, against what each of them gives alone in a new store."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test
from polars.testing import assert_frame_equal

from ambiguity_nlu import FeatureStore
from ambiguity_nlu.featurestore import upkeep
from ambiguity_nlu.featurestore.storage import snapshot_rows, snapshots
from ambiguity_nlu.featurestore.storage.dataset_names import versions
from ambiguity_nlu.featurestore.storage.tables import TABLES
from tests.featurestore import filled

HARMS = {
    "lose": os.unlink,
    "cut": lambda path: os.truncate(path, 100),
    "alter": lambda path: path.write_bytes(path.read_bytes()[:-40] + b"\x7f" * 36 + path.read_bytes()[-4:]),
    "lose the folder": lambda path: shutil.rmtree(path.parent),
}


class Plain:
    """Each job, run once on one thread. The store that holds them all is the colleague's too."""

    def __init__(self, folder, model):
        self.model, self.jobs, self.store = model, filled.jobs(folder, model), FeatureStore(folder / "plain")
        self.results = {name: job(self.store) for name, (_, job) in self.jobs.items()}

    def check(self, name, store):
        assert_frame_equal(self.jobs[name][1](store), self.results[name], rel_tol=1e-3, abs_tol=1e-4)


@pytest.fixture(scope="module")
def plain(tiny, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(snapshot_rows, "PART_ROWS", 32)
        yield Plain(tmp_path_factory.mktemp("plain"), tiny("gpt2"))


def tags(store):
    """For each dataset's name, the tag of its texts."""
    rows = {each.name: snapshots.read(store, each).rows for each in versions(store)}
    return {name: each["text" if "text" in each else "context"][0].split()[0] for name, each in rows.items()}


def test_a_repair_and_a_rerun_restore_every_table(plain, tmp_path):
    """Each round harms every fourth table, which keeps neighbours apart. AMBI_REPAIR_ROUNDS=99 harms each alone."""
    whole = filled.rows_by_key(plain.store)
    assert [name for name, rows in whole.items() if not rows] == []
    names, rounds = list(TABLES), min(len(TABLES), int(os.environ.get("AMBI_REPAIR_ROUNDS", 4)))
    for start in range(rounds):
        store = FeatureStore(shutil.copytree(plain.store.path, tmp_path / str(start)))
        for number, name in enumerate(names[start::rounds]):
            list(HARMS.values())[(start + number) % len(HARMS)](max(store.log(TABLES[name]).path.iterdir()))
        found = upkeep.verify(store).remove(fault="orphaned")
        assert {file.split("/")[1] for file in found["file"]} == set(names[start::rounds])
        upkeep.verify(store, repair=True)
        for name in plain.jobs:
            plain.check(name, store)
        assert filled.rows_by_key(store) == whole
        assert upkeep.verify(store).is_empty()


def test_threads_that_share_stores_get_the_plain_values(plain, store):
    stores = [store, FeatureStore(store.path)]
    with ThreadPoolExecutor(8) as pool:
        runs = [pool.submit(plain.check, name, each) for name in plain.jobs for each in stores]
    for run in runs:
        run.result()
    assert sorted(tags(store).values()) == ["alpha", "beta", "delta", "gamma"]
    assert filled.counts(store) == filled.counts(plain.store)


def test_any_order_of_commands_keeps_every_value_and_name(plain, tmp_path):
    jobs, numbers = st.sampled_from(list(plain.jobs)), count()

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.store = FeatureStore(tmp_path / str(next(numbers)))
            self.done, self.names = set(), {}

        def settle(self):
            """No name has changed its meaning, and each job's dataset is there once."""
            names = tags(self.store)
            assert self.names.items() <= names.items()
            assert sorted(names.values()) == sorted({plain.jobs[name][0] for name in self.done})
            self.names = names

        @initialize(name=jobs)
        def start(self, name):
            self.run([name])

        @rule(names=st.lists(jobs, min_size=1, max_size=3))
        def run(self, names):
            store = FeatureStore(self.store.path) if len(names) == 1 else self.store
            before = store.counts
            with ThreadPoolExecutor(len(names)) as pool:
                list(pool.map(lambda name: plain.check(name, store), names))
            assert store.counts.computed == before.computed or not self.done.issuperset(names)
            self.done.update(names)
            self.settle()

        @rule()
        def merge(self):
            upkeep.merge(self.store, plain.store.path)
            self.done.update(plain.jobs)
            self.settle()

        @precondition(lambda self: self.names)
        @rule(which=st.integers(0, 3))
        def remove_a_dataset(self, which):
            name = sorted(self.names)[which % len(self.names)]
            upkeep.remove(self.store, dataset=name)
            self.forget({job for job in self.done if plain.jobs[job][0] == self.names[name]})

        @precondition(lambda self: self.done - {"import"})
        @rule()
        def remove_the_model(self):
            upkeep.remove(self.store, model=plain.model)
            self.forget(self.done - {"import"})

        def forget(self, gone):
            upkeep.compact(self.store)
            self.done -= gone
            kept, on_disk = {plain.jobs[name][0] for name in self.done}, filled.on_disk(self.store)
            assert {tag for tag, _ in plain.jobs.values() if f"{tag} " in on_disk} == kept
            self.names = {name: tag for name, tag in self.names.items() if tag in kept}
            self.settle()

        @precondition(lambda self: self.done)
        @rule(which=st.integers(0, 99), harm=st.sampled_from(list(HARMS)))
        def damage_and_repair(self, which, harm):
            logs = map(self.store.log, TABLES.values())
            files = [log.path / commit.name for log in logs for commit in log.live()]
            before = filled.rows_by_key(self.store)
            HARMS[harm](files[which % len(files)])
            assert len(upkeep.verify(self.store, repair=True))
            for name in sorted(self.done):
                plain.check(name, self.store)
            after = filled.rows_by_key(self.store)
            # A probe's ids hold its dataset's name, and a merged one was made under the colleague's.
            assert all(len(after[name]) >= len(rows) or name.startswith("probe") for name, rows in before.items())
            assert upkeep.verify(self.store).is_empty()
            self.settle()

    examples = int(os.environ.get("AMBI_MACHINE_EXAMPLES", 3))
    chosen = settings(max_examples=examples, stateful_step_count=6, deadline=None, derandomize=True, database=None)
    run_state_machine_as_test(Machine, settings=chosen)
