"""The fast way through a CSV file whose every quotation mark and row is in order. It equals the careful way."""

import numpy as np
import polars as pl

from ambiguity_nlu.readers.names import LINE

BLOCK_BYTES = 2**22
_QUOTE, _NEWLINE = b'"\n'


def read_plain(content: bytes, separator: str, header_line: int, width: int) -> pl.DataFrame | None:
    """The rows under the header, with their lines; None where the careful reader must take over."""
    start = 0
    for _ in range(header_line):
        if not (start := content.find(b"\n", start) + 1):
            return None
    if b"\r" in content or start == len(content) or content.find(b"```", len(content) - 8) >= 0:
        return None
    lines = _first_lines(np.frombuffer(content, np.uint8, offset=start), ord(separator))
    if lines is None:
        return None
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    try:
        frame = pl.read_csv(content, has_header=False, separator=separator, skip_lines=header_line, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    return frame.with_columns(pl.Series(LINE, lines + header_line)) if frame.height == len(lines) else None


def _first_lines(body: np.ndarray, separator: int) -> np.ndarray | None:
    """The line on which each row starts, from 1; None unless quotation marks open and close whole cells."""
    quotes, breaks = _positions(body, _QUOTE), _positions(body, _NEWLINE)
    before, after = quotes[::2] - 1, quotes[1::2] + 1
    beside = np.concatenate([body[before[before >= 0]], body[after[after < len(body)]]])
    if len(quotes) % 2 or not np.isin(beside, (separator, _QUOTE, _NEWLINE)).all():
        return None
    ends_row = (np.searchsorted(quotes, breaks) % 2 == 0) & (breaks < len(body) - 1)
    return np.concatenate([[1], np.flatnonzero(ends_row) + 2])


def _positions(body: np.ndarray, byte: int) -> np.ndarray:
    starts = range(0, len(body), BLOCK_BYTES)
    return np.concatenate([np.flatnonzero(body[start : start + BLOCK_BYTES] == byte) + start for start in starts])
