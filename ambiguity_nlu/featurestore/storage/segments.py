"""A segment: an immutable safetensors file with a tensor for each layer, and a checksum for each block of rows."""

from __future__ import annotations

import json
import mmap
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from ambiguity_nlu.errors import DamagedStore
from ambiguity_nlu.featurestore.storage.folder import REPAIR, Folder
from ambiguity_nlu.whole_files import sync

if TYPE_CHECKING:
    from torch import Tensor

Array = NDArray[Any]

BLOCK_BYTES = 32_768
STRIDE_BYTES = 524_288
"""Rows are checked and copied this much at a time, so that the copy finds them in the processor's cache."""
RAW_TYPES: dict[str, np.dtype[Any]] = {
    "float32": np.dtype("<f4"),
    "float16": np.dtype("<f2"),
    "bfloat16": np.dtype("<u2"),
}
"""NumPy has no bfloat16, so its bits travel as integers."""
_FILE_TYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2", "U64": "<u8"}


def file_name(segment: int) -> str:
    return f"{segment:016x}.safetensors"


class Staged(NamedTuple):
    id: int
    path: Path


@contextmanager
def staged(folder: Folder, layers: Mapping[int, Array]) -> Iterator[Staged]:
    """Write [rows, width] arrays as a new segment, which is dropped unless it is published while this lasts."""
    from safetensors import SafetensorError
    from safetensors.torch import save_file

    segment = secrets.randbits(62) + 1
    tensors = {}
    for layer, vectors in layers.items():
        checksums = _checksummer(segment, layer, vectors)(range(-(-len(vectors) // _block_rows(vectors))))
        tensors[f"layer.{layer}"] = as_tensor(vectors)
        tensors[f"checksums.{layer}"] = as_tensor(np.array(checksums, np.uint64))
    with folder.staged() as path:
        path.touch()
        mode = path.stat().st_mode
        try:
            save_file(tensors, path)
        except SafetensorError as error:
            raise OSError(str(error)) from error
        path.chmod(mode)  # safetensors makes private files, whatever the umask of a shared store.
        sync(path)  # Now, so that the commit lock is not held while the disk works.
        yield Staged(segment, path)


def is_cut_short(path: Path) -> bool:
    with path.open("rb") as file:
        size, start = path.stat().st_size, 8 + int.from_bytes(file.read(8), "little")
        if start > size:
            return start < 2**24  # No real header is longer, so a larger number was altered.
        ends = re.findall(rb'"data_offsets":\[\d+,(\d+)\]', file.read(start - 8))
    return size < start + max(map(int, ends), default=0)


class Segment:
    """An open segment. Every row it gives out has just been checked."""

    def __init__(self, folder: Path, segment: int) -> None:
        self.id = segment
        self.path = folder / file_name(segment)
        try:
            with self.path.open("rb", buffering=0) as file:
                self._bytes = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            # safetensors' own reader cannot give bfloat16 without torch, which SQL must not import.
            self._start = 8 + int.from_bytes(self._bytes[:8], "little")
            self._header = dict(json.loads(self._bytes[8 : self._start]))
        except FileNotFoundError:
            raise self._damaged("is missing") from None
        except (ValueError, TypeError):
            raise self._damaged("has a truncated or altered header") from None

    @property
    def size(self) -> int:
        return len(self._bytes)

    def cells(self) -> int:
        """How many vectors it holds, over all layers."""
        return sum(len(self._tensor(name)) for name in self._header if name.startswith("layer."))

    def row_bytes(self, layers: Iterable[int]) -> int:
        return sum(self._layer(layer, 0, 0)[0][0].nbytes for layer in layers)

    def copy(self, rows: Array, targets: Sequence[tuple[int, Array]], places: Array) -> None:
        """For each layer and its target, `target[places] = layer[rows]`. The rows rise, and the targets are alike."""
        size, lowest, highest = _block_rows(targets[0][1]), int(rows[0]), int(rows[-1])
        stride, steps = size * (STRIDE_BYTES // BLOCK_BYTES), []
        for start in range(0, len(rows), stride):
            part = rows[start : start + stride].tolist()
            unbroken = part[-1] - part[0] + 1 == len(part) == len(set(part))
            source = slice(part[0], part[-1] + 1) if unbroken else rows[start : start + stride]
            steps.append((source, places[start : start + stride], list({row // size: None for row in part})))
        for layer, target in targets:
            vectors, stored = self._layer(layer, lowest, highest)
            if (vectors.dtype, vectors.shape[1]) != (target.dtype, target.shape[1]):
                raise self._damaged(f"holds layer {layer} with another model's width or dtype")
            checksums = _checksummer(self.id, layer, vectors)
            for source, destination, blocks in steps:
                if checksums(blocks) != [stored.item(block) for block in blocks]:
                    raise self._damaged(f"does not match its checksums in layer {layer}")
                target[destination] = vectors[source]

    def read(self, layer: int, rows: Array) -> Array:
        """These rows of one layer, in any order."""
        vectors, order = self._layer(layer, 0, 0)[0], np.argsort(rows)
        result = np.empty((len(rows), vectors.shape[1]), vectors.dtype)
        self.copy(rows[order], [(layer, result)], order)
        return result

    def altered_rows(self, layer: int, needed: int) -> Array:
        """The rows in blocks that fail their checksums, of a layer that should hold at least `needed` rows."""
        vectors, stored = self._layer(layer, 0, needed - 1)
        failed = np.array(_checksummer(self.id, layer, vectors)(range(len(stored))), np.uint64) != stored
        return np.flatnonzero(np.repeat(failed, _block_rows(vectors))[: len(vectors)])

    def _layer(self, layer: int, lowest: int, highest: int) -> tuple[Array, Array]:
        vectors, stored = self._tensor(f"layer.{layer}"), self._tensor(f"checksums.{layer}")
        whole = vectors.ndim == 2 and vectors.size and stored.shape == (-(-len(vectors) // _block_rows(vectors)),)
        if not whole or lowest < 0 or highest >= len(vectors):
            raise self._damaged(f"lacks rows of layer {layer}")
        return vectors, stored

    def _tensor(self, name: str) -> Array:
        try:
            entry = self._header[name]
            offset = self._start + entry["data_offsets"][0]
            return np.ndarray(entry["shape"], _FILE_TYPES[entry["dtype"]], self._bytes, offset)
        except (LookupError, TypeError, ValueError, OverflowError):
            raise self._damaged(f"is truncated or altered, and lacks {name}") from None

    def _damaged(self, fault: str) -> DamagedStore:
        return DamagedStore(f"{self.path} {fault}. {REPAIR}")


def runs(values: Array) -> Iterator[slice]:
    """The stretches of equal values in a sorted array."""
    edges = [0, *(np.flatnonzero(values[1:] != values[:-1]) + 1).tolist(), len(values)]
    return map(slice, edges[:-1], edges[1:]) if len(values) else iter(())


def spans(starts: Array, lengths: Array) -> Array:
    """Every row from each start on, for its length. With two axes, each column of `starts` is a list of its own."""
    within = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
    return np.asarray((np.repeat(starts, lengths, axis=0).T + within).T)


def as_tensor(raw: Array) -> Tensor:
    import torch

    tensor = torch.from_numpy(raw)
    return tensor.view(torch.bfloat16) if raw.dtype == np.uint16 else tensor


def as_raw(tensor: Tensor) -> Array:
    import torch

    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def as_float32(raw: Array) -> Array:
    """Exact for all three dtypes: a bfloat16 is the upper half of a float32."""
    return (raw.astype(np.uint32) << 16).view(np.float32) if raw.dtype == np.uint16 else raw.astype("f4", copy=False)


def _block_rows(vectors: Array) -> int:
    return int(max(1, BLOCK_BYTES // (vectors.shape[1] * vectors.itemsize)))


def _checksummer(segment: int, layer: int, vectors: Array) -> Callable[[Iterable[int]], list[int]]:
    """Checksums are salted with where each block belongs, so that good bytes in the wrong place or shape fail too."""
    salt = xxh3_64_intdigest(f"{segment} {layer} {vectors.dtype.str} {len(vectors)} {vectors.shape[1]}".encode())
    data, size = vectors.view(np.uint8).data.cast("B"), _block_rows(vectors) * vectors.shape[1] * vectors.itemsize
    return lambda blocks: [xxh3_64_intdigest(data[n * size : (n + 1) * size]) ^ salt ^ n for n in blocks]
