"""One benchmark's rows, printed as they come.

Its `measure()` gives rows with job, against, ours_s, theirs_s, target, agree and perhaps notes.
"""

import os
import sys
import time
from collections.abc import Iterable
from importlib import import_module

import torch

from ambiguity_nlu.featurestore.engine.kernel_choice import cpu_name

START = time.perf_counter()
HEADER = "| Job | Against | Ours, s | Theirs, s | Ratio | Target | Met | Outputs agree | Notes |"


def run(name: str, *jobs: str) -> bool:
    return show(name, import_module(f"benchmarks.{name}").measure(*jobs))


def show(name: str, rows: Iterable[dict]) -> bool:
    """Returns whether all outputs agree."""
    agree = True
    instructions = torch.backends.cpu.get_cpu_capability() + " emulated" * ("ATEN_CPU_CAPABILITY" in os.environ)
    print(f"\n## {name}\n\n{cpu_name()}, {instructions}, {torch.get_num_threads()} threads.\n")
    print(f"{HEADER}\n|---|---|--:|--:|--:|--:|---|---|---|", flush=True)
    for row in rows:
        ratio, target = row["theirs_s"] / row["ours_s"], row["target"]
        figures = f"{row['ours_s']:.3g}", f"{row['theirs_s']:.3g}", f"{ratio:.2f}x"
        verdict = ("", "") if target is None else (f"{target:.2g}x", "yes" if ratio >= target else "**no**")
        cells = [row["job"], row["against"], *figures, *verdict, "yes" if row["agree"] else "NO", row.get("notes", "")]
        print("|", " | ".join(cells), "|", flush=True)
        agree &= bool(row["agree"])
    print(f"\nThis took {time.perf_counter() - START:.0f} s.")
    return agree


if __name__ == "__main__":
    sys.exit(not run(*sys.argv[1:]))
