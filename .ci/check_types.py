"""What a user's mypy sees of the exports. `make lint` checks this file, and nothing runs it."""

from typing import assert_type

import polars as pl

import ambiguity_nlu as ambi

assert_type(ambi.load_data("sample"), ambi.Data)
assert_type(ambi.generate(["Hello"], "gpt2", n=2), pl.DataFrame)
assert_type(ambi.variability("asset"), pl.DataFrame)
assert_type(ambi.variability("asset", table=["summary", "worst"]), list[pl.DataFrame])
assert_type(ambi.probe("snli", "gpt2").table, pl.DataFrame)
assert_type(ambi.Detector.load("detector").predict(["Hello"]), pl.DataFrame)
ambi.generate(["Hello"], "gpt2", n="two")  # type: ignore[arg-type]
ambi.probe("snli", "gpt2", seedz=2)  # type: ignore[call-arg]
