"""Move a large dataset's texts from memory to a file, and go through them with only a slice in memory at a time."""

import mmap
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from weakref import WeakSet

import polars as pl
import pyarrow as pa

from ambiguity_nlu.data import Data
from ambiguity_nlu.featurestore.storage.storage import Storage

SMALLEST_BYTES = 64 * 2**20
_maps: WeakSet[mmap.mmap] = WeakSet()


def streamed(data: Data, store: Storage) -> Data:
    """The same rows, without the user's table if they are large. Ask before the model is loaded beside them."""
    if data.rows.estimated_size() < SMALLEST_BYTES or not store.writable:
        return data
    store.folder.create()
    texts = _mapped(data.rows.select(pl.col(pl.String)), store.path)
    return replace(data, rows=data.rows.with_columns(texts), base=data.base and streamed(data.base, store), table=None)


def slices(frame: pl.DataFrame, size: int) -> Iterator[pl.DataFrame]:
    """Of any frame. The pages that were read from a file are given back before each."""
    for part in frame.iter_slices(size):
        for pages in list(_maps):
            pages.madvise(mmap.MADV_DONTNEED)
        yield part


def _mapped(rows: pl.DataFrame, folder: Path) -> pl.DataFrame:
    """Their file has no name, so it goes with its last user, even one that is killed."""
    with tempfile.TemporaryFile(dir=folder) as file:
        rows.write_ipc(file, compat_level=pl.CompatLevel.newest())
        file.flush()
        pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    _maps.add(pages)
    parts = []
    reader = pa.ipc.open_file(pa.py_buffer(pages))
    for number in range(reader.num_record_batches):
        parts.append(pl.DataFrame(reader.get_batch(number)))
        pages.madvise(mmap.MADV_DONTNEED)
    return pl.concat(parts, rechunk=False)
