"""Requests to glibc about memory. On other systems they do nothing, and results are the same."""

import ctypes
import mmap
import platform
from pathlib import Path

from torch import Tensor

GROWTH = 160 * 2**20
"""The heap is trimmed no sooner, as its buffers must then be faulted in again."""

_settled = 0
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_freed_buffers() -> None:
    """Reuse freed memory, up to 256 MB. Faulting each layer's buffers in anew costs a fifth of T5's time."""
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 256 * 2**20)


def trim_if_grown() -> None:
    """Give back the holes that buffers of ever-changing sizes leave between longer-lived tensors."""
    global _settled
    if _GLIBC:
        if _resident() > _settled + GROWTH:
            _GLIBC.malloc_trim(0)
            _settled = _resident()
        _settled = min(_settled, _resident())


def _resident() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def release(weight: Tensor) -> None:
    """Give back the pages of a weight that nothing will read again.

    Checkpoints are memory-mapped whole, so a packed weight's original would otherwise stay resident beside it. Memory
    that torch allocated, which it can resize, is left alone: it is freed with its last user, and this would zero it.
    """
    start = -(-weight.data_ptr() // mmap.PAGESIZE) * mmap.PAGESIZE
    length = (weight.data_ptr() + weight.nbytes - start) // mmap.PAGESIZE * mmap.PAGESIZE
    if _GLIBC and weight.is_contiguous() and length > 0 and not weight.untyped_storage().resizable():
        _GLIBC.madvise(ctypes.c_void_p(start), ctypes.c_size_t(length), mmap.MADV_DONTNEED)
