"""Run the benchmarks and print them as Markdown tables: `python -m benchmarks [NAME...]`. See docs/benchmarks.md.

Each runs in a process of its own. Its `measure()` gives rows with job, against, ours_s, theirs_s, target and agree.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks.table import run

NAMES = ("extraction", "untuned", "peers", "reading", "probe_sweep", "sampling", "surprisal", "distances", "startup")

if __name__ == "__main__":
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        results = list(pool.map(run, sys.argv[1:] or NAMES))
    sys.exit(0 if all(results) else "Some outputs disagree.")
