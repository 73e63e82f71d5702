"""The fast way through a CSV file whose every quotation mark and row is in order. It equals the careful way."""

import numpy as np
import polars as pl

from ambiguity_nlu.readers.names import LINE

BLOCK_BYTES = 2**18
_QUOTE, _NEWLINE = b'"\n'


def read_plain(content: bytes, separator: str, header_line: int, width: int) -> pl.DataFrame | None:
    """The rows under the header, with their lines; None where the careful reader must take over."""
    start = 0
    for _ in range(header_line):
        if not (start := content.find(b"\n", start) + 1):
            return None
    if b"\r" in content or start == len(content) or content.find(b"```", len(content) - 8) >= 0:
        return None
    body = np.frombuffer(content, np.uint8, offset=start)
    quotes = _positions(body, _QUOTE) if content.find(b'"', start) >= 0 else np.empty(0, np.int64)
    if not _quotes_whole_cells(body, quotes, ord(separator)):
        return None
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    try:
        frame = pl.read_csv(content, has_header=False, separator=separator, skip_lines=header_line, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    breaks = sum(np.count_nonzero(block == _NEWLINE) for block in _blocks(body[:-1]))
    lines = np.arange(1, frame.height + 1) if frame.height == breaks + 1 else _first_lines(body, quotes)
    return frame.with_columns(pl.Series(LINE, lines + header_line)) if frame.height == len(lines) else None


def _quotes_whole_cells(body: np.ndarray, quotes: np.ndarray, separator: int) -> bool:
    before, after = quotes[::2] - 1, quotes[1::2] + 1
    beside = np.concatenate([body[before[before >= 0]], body[after[after < len(body)]]])
    return len(quotes) % 2 == 0 and bool(np.isin(beside, (separator, _QUOTE, _NEWLINE)).all())


def _first_lines(body: np.ndarray, quotes: np.ndarray) -> np.ndarray:
    """The line on which each row starts, from 1, where cells hold line breaks."""
    breaks = _positions(body, _NEWLINE)
    ends_row = (np.searchsorted(quotes, breaks) % 2 == 0) & (breaks < len(body) - 1)
    return np.concatenate([[1], np.flatnonzero(ends_row) + 2])


def _blocks(body: np.ndarray) -> list[np.ndarray]:
    return [body[start : start + BLOCK_BYTES] for start in range(0, len(body), BLOCK_BYTES)]


def _positions(body: np.ndarray, byte: int) -> np.ndarray:
    found = [np.flatnonzero(block == byte) + number * BLOCK_BYTES for number, block in enumerate(_blocks(body))]
    return np.concatenate(found)
