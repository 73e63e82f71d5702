"""The fast way through JSON Lines whose records are flat and alike. It equals the careful way."""

import io
import json
import re

import polars as pl

from ambiguity_nlu.readers.names import LINE


def read_plain_lines(content: bytes, top: pl.DataFrame) -> pl.DataFrame | None:
    """Every line, with the columns and types of the first ones, `top`; None where the careful reader must take over."""
    import pyarrow as pa
    import pyarrow.json

    types = {pl.String(): pa.string(), pl.Int64(): pa.int64(), pl.Float64(): pa.float64(), pl.Boolean(): pa.bool_()}
    schema = top.drop(LINE).schema
    if not all(dtype in types for dtype in schema.values()):
        return None
    # Arrow would take a whole number in a column of floats for a float, where the careful reader keeps its digits.
    floats = [json.dumps(name).encode() for name, dtype in schema.items() if dtype == pl.Float64]
    if any(b"\\" in name or re.search(re.escape(name) + rb"\s*:\s*-?\d+\s*[,}]", content) for name in floats):
        return None
    options = pyarrow.json.ParseOptions(
        pa.schema({name: types[dtype] for name, dtype in schema.items()}), unexpected_field_behavior="error"
    )
    try:
        frame = pl.DataFrame(pyarrow.json.read_json(io.BytesIO(content), parse_options=options))
    except pa.ArrowException:
        return None
    lines = content.count(b"\n") + (not content.endswith(b"\n"))
    return frame.with_columns((pl.int_range(pl.len()) + 1).alias(LINE)) if frame.height == lines else None
