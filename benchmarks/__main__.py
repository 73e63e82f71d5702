"""Run benchmarks and print them as Markdown tables: `python -m benchmarks [NAME...]`. See docs/benchmarks.md.

A name is a file here, optionally with one of its jobs and with AVX2 emulated: `extraction:gpt2@avx2`. `targets` and
`others` each stand for several. Each runs in a process of its own.
"""

import os
import subprocess
import sys

from benchmarks.timing import ROOT

GROUPS = {
    "targets": ["extraction", "extraction@avx2", "half@avx2", "workflow", "sampling", "natural_stories", "agreement"],
    "others": ["untuned", "peers", "reading", "probe_sweep", "surprisal", "distances", "startup"],
}
QUIET = {"HF_HUB_DISABLE_PROGRESS_BARS": "1", "TRANSFORMERS_VERBOSITY": "error"}
AVX2 = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "CT2_FORCE_CPU_ISA": "AVX2",
}


def succeeds(name: str) -> bool:
    environment = os.environ | QUIET | (AVX2 if name.endswith("@avx2") else {})
    arguments = [sys.executable, "-m", "benchmarks.table", *name.removesuffix("@avx2").split(":")]
    return subprocess.run(arguments, env=environment, cwd=ROOT).returncode == 0


if __name__ == "__main__":
    names = [name for given in sys.argv[1:] or GROUPS for name in GROUPS.get(given, [given])]
    if failed := [name for name in names if not succeeds(name)]:
        sys.exit(f"These failed, or their outputs disagree: {', '.join(failed)}.")
