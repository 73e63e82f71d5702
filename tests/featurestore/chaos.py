"""Kill processes at random points of each kind of write, and race writers against readers.

python -c "from tests.featurestore import chaos; chaos.main()"
"""

import itertools
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from ambiguity_nlu import FeatureStore
from ambiguity_nlu.featurestore import upkeep
from ambiguity_nlu.featurestore.storage import log
from tests.featurestore import synthetic

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["tests.featurestore.chaos", "safetensors.torch", "filelock", "tqdm.auto"])
OPERATIONS = ("extract", "compact", "merge", "remove")


def names(start, count):
    return [f"prompt {number}" for number in range(start, start + count)]


def operate(path, operation, number, pipe, fatal_line):
    """Die at the `fatal_line`th line run in the store's own code, or whenever the parent's signal comes."""
    log.FOLD, store, lines = 4, FeatureStore(path / "store"), itertools.count(1)
    model = synthetic.register(store)

    def trace(frame, event, _):
        if "featurestore" not in frame.f_code.co_filename:
            return None
        if event == "line" and next(lines) == fatal_line:
            os.kill(os.getpid(), signal.SIGKILL)
        return trace

    pipe.send(None)
    started = time.monotonic()
    sys.settrace(trace)
    if operation == "extract":
        for start in range(10 * number, 10 * number + 20, 5):
            synthetic.put(store, model, names(start, 8), writer_number=number)
            pipe.send(names(start, 8))
    elif operation == "compact":
        upkeep.compact(store, 0)
    elif operation == "merge":
        upkeep.merge(store, path / "source")
    else:
        upkeep.remove(store, layers=[number % 4])
    pipe.send((next(lines), time.monotonic() - started))


def kill_at_random(path, kills, seed):
    """Returns how many kills landed in each operation. Its first run of each is whole, and measures it."""
    chance, store, source = random.Random(seed), FeatureStore(path / "store"), FeatureStore(path / "source")
    model, _ = synthetic.register(store), synthetic.register(source)
    landed, lengths = Counter(), {}
    for number in itertools.count():
        if landed.total() == kills:
            return landed
        operation = OPERATIONS[number % 4] if number < 4 else min(OPERATIONS, key=landed.__getitem__)
        synthetic.put(*((source, model) if operation == "merge" else (store, model)), names(10 * number - 5, 10))
        before, (lines, seconds) = synthetic.contents(store), lengths.get(operation, (0, 0))
        by_clock = lines and chance.random() < 0.5  # Only a signal from outside lands within a library's write.
        ours, theirs = PROCESSES.Pipe()
        fatal_line = 0 if by_clock or not lines else chance.randrange(1, lines)
        process = PROCESSES.Process(target=operate, args=(path, operation, number // 4, theirs, fatal_line))
        process.start()
        ours.recv()
        if by_clock:
            time.sleep(chance.uniform(0, seconds))
            process.kill()
        process.join()
        assert process.exitcode in (0, -signal.SIGKILL)
        reports = [ours.recv() for _ in iter(ours.poll, False)]
        if reports and isinstance(reports[-1], tuple):
            lengths[operation] = reports.pop()
        else:
            landed[operation] += 1

        after = synthetic.contents(FeatureStore(store.path))
        remaining = {key: value for key, value in before.items() if key[2] != number // 4 % 4}
        assert after in (before, remaining) if operation == "remove" else before.items() <= after.items()
        assert all(("synthetic", prompt, 3, "raw") in after for batch in reports for prompt in batch)
        assert set(upkeep.verify(store, repair=number % 5 == 0)["fault"]) <= {"orphaned"}
    return None


def write(path, number, rounds):
    log.FOLD, store, chance = 4, FeatureStore(path), random.Random(number)
    model, written = synthetic.register(store), set()
    for step in range(rounds):
        prompts, layers = names(5 * step + chance.randrange(5), 10), chance.sample(range(4), 2)
        synthetic.put(store, model, prompts, layers, writer_number=number)
        written |= set(itertools.product(prompts, layers))
        if number == 0 and step % 5 == 4:
            upkeep.compact(store)
    return written


def read(path, number, rounds):
    store, seen = FeatureStore(path), {}
    model = synthetic.register(store)
    for step in range(rounds):
        if number % 2:
            now = {key[1:3]: vector for key, vector in synthetic.contents(store).items()}
            assert seen.keys() <= now.keys()
        else:
            found = synthetic.get(store, model, names(0, 5 * rounds), step % 4)
            now = {(prompt, step % 4): vector.tolist() for prompt, vector in found.items()}
        assert all(seen.setdefault(key, vector) == vector for key, vector in now.items())
        time.sleep(0.05)
    return seen


def race(path, rounds):
    """Four writers on overlapping prompts, one of which also compacts, two readers, and an idle SQL connection."""
    idle = FeatureStore(path).connect()
    with PROCESSES.Pool(6) as pool:
        jobs = [pool.apply_async(write if number < 4 else read, (path, number, rounds)) for number in range(6)]
        results = [job.get() for job in jobs]
    idle.close()
    final = {key[1:3]: vector for key, vector in synthetic.contents(FeatureStore(path)).items()}
    assert final.keys() == set().union(*results[:4])
    assert all(seen.items() <= final.items() for seen in results[4:])
    assert upkeep.verify(FeatureStore(path)).is_empty()
    return len(final)


def main(kills=200):
    with tempfile.TemporaryDirectory() as folder:
        print("Kills survived:", dict(kill_at_random(Path(folder), kills, seed=1)))
        print("Rows after the race:", race(Path(folder) / "race", rounds=100))
