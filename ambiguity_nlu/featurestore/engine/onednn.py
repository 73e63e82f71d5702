"""Matrix products through oneDNN. The engine's only user of torch's private `mkldnn` entry points."""

import os
from functools import cache

import torch
from torch import Tensor

FUSED = {
    None: ("none", ""),
    "gelu": ("gelu", "none"),
    "gelu_tanh": ("gelu", "tanh"),
    "silu": ("swish", ""),
    "relu": ("relu", ""),
}
"""Each activation's operation and algorithm in oneDNN."""
TYPICAL_ROWS = 1024
HALF_INSTRUCTIONS = {
    torch.bfloat16: ("avx512_bf16", "amx_bf16", "bf16"),
    torch.float16: ("avx512_fp16", "amx_fp16"),
}


def pack(weight: Tensor) -> Tensor:
    """The same values in an opaque layout that only `product` reads, until `to_dense()`."""
    packed: Tensor = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), TYPICAL_ROWS)
    return packed


def product(x: Tensor, weight: Tensor, bias: Tensor | None, activation: str | None = None) -> Tensor:
    """`activation(x @ weight.T + bias)` in one pass, on a packed weight or an ordinary one."""
    operation, algorithm = FUSED[activation]
    result: Tensor = torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, operation, [], algorithm)
    return result


@cache
def supports(dtype: torch.dtype) -> bool:
    """Whether this build and this CPU run the packed product, and get it right."""
    # Two caches keep a compiled kernel for each shape, and most packs have shapes of their own. At the usual 1,024
    # kernels they hold 150 MB. Each reads its size when first used, which is just below.
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "96")
    weight = torch.arange(12, dtype=dtype).view(4, 3)
    try:
        return torch.equal(product(weight, pack(weight), None), weight @ weight.T)
    except (AttributeError, RuntimeError):
        return False


def is_native(dtype: torch.dtype) -> bool:
    """Whether this CPU has instructions for products in `dtype`, and torch may use them."""
    if dtype not in HALF_INSTRUCTIONS:
        return True
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in HALF_INSTRUCTIONS[dtype]) and supports(dtype)
