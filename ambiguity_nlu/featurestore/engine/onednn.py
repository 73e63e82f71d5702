"""Linear layers through oneDNN, on weights packed once. The only user of torch's private `mkldnn` entry points."""

import os
from functools import cache

import torch
from torch import Tensor, nn

FUSED = {
    "none": ("none", ""),
    "gelu": ("gelu", "none"),
    "gelu_tanh": ("gelu", "tanh"),
    "silu": ("swish", ""),
    "relu": ("relu", ""),
}
"""Each activation's operation and algorithm in oneDNN."""
TYPICAL_ROWS = 1024


@cache
def supports(dtype: torch.dtype) -> bool:
    """Whether this build and this CPU run the packed layer, and get it right."""
    # Two caches keep a compiled kernel for each shape, and most packs have shapes of their own. At the usual 1,024
    # kernels they hold 150 MB. Each reads its size when first used, which is just below.
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "96")
    if dtype == torch.float16:
        return False
    weight = torch.arange(12, dtype=dtype).view(4, 3)
    try:
        return torch.equal(PackedLinear(weight, None)(weight), weight @ weight.T)
    except (AttributeError, RuntimeError):
        return False


class PackedLinear(nn.Module):
    """`activation(x @ weight.T + bias)` in one pass. The weight keeps its shape and dtype, in an opaque layout."""

    def __init__(self, weight: Tensor, bias: Tensor | None, activation: str = "none") -> None:
        super().__init__()
        self.out_features, self.in_features = weight.shape
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight.detach().contiguous(), TYPICAL_ROWS)
        self.bias = None if bias is None else bias.detach().clone()
        self.activation = activation

    def forward(self, x: Tensor) -> Tensor:
        operation, algorithm = FUSED[self.activation]
        result: Tensor = torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, operation, [], algorithm)
        return result
