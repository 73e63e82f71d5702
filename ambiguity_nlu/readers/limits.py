"""The limit on a file's size, which holds for what it inflates to."""

import gzip
from pathlib import Path

from ambiguity_nlu.errors import BadInput

MAX_BYTES = 4 * 2**30
MOST_DEFLATE_RATIO = 1032
BLOCK_BYTES = 2**20


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise BadInput(f"its content is over the limit of {MAX_BYTES / 2**30:g} GB for one file. Split it.")


def check_gzip(path: Path) -> None:
    """Count what it inflates to, keeping none of it."""
    if path.stat().st_size * MOST_DEFLATE_RATIO <= MAX_BYTES:
        return
    size = 0
    with gzip.open(path) as file:
        while block := file.read1(BLOCK_BYTES):
            check_size(size := size + len(block))
