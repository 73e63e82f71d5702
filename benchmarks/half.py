"""Extraction in bfloat16 and float16 against our own float32. The target is for a CPU that lacks them: `half@avx2`."""

from collections.abc import Iterator
from functools import partial

from benchmarks.extraction import GPT2, Job, baseline, half_error, ours, snli_prompts
from benchmarks.timing import alternate

DTYPES = ("float32", "bfloat16", "float16")
CHECKED_PROMPTS = 2
"""Plain transformers takes seconds for each prompt there."""


def measure() -> Iterator[dict]:
    prompts = snli_prompts(48)
    jobs = {dtype: Job(f"Extract, GPT-2, {dtype}", GPT2, prompts, 1 / 1.3, dtype) for dtype in DTYPES}
    runs = alternate({dtype: partial(ours, job) for dtype, job in jobs.items()})
    float32_s, _ = runs.pop("float32")
    for dtype, (seconds, (found, _)) in runs.items():
        job = jobs[dtype]
        row = {"job": job.name, "against": "our float32", "ours_s": seconds, "theirs_s": float32_s}
        yield row | {"target": job.target} | half_error(job, found, baseline(job, dtype)(prompts[:CHECKED_PROMPTS]))
