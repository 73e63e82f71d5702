"""Probes train in bfloat16 only where its instructions may be used."""

import os
import subprocess
import sys

ASK = "import torch; from ambiguity_nlu.probes.training import product_dtype; print(product_dtype(torch.device('cpu')))"


def test_a_cpu_that_is_held_to_avx2_trains_in_float32():
    held = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    assert subprocess.check_output([sys.executable, "-c", ASK], env=held, text=True).strip() == "torch.float32"
