"""A linear layer's weight, held once, in whichever layout is fastest, and still there for any code that reads it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from ambiguity_nlu.featurestore.engine import heap, onednn

LARGEST_COPY = 256 * 2**20
"""A weight that another module shares, as a head shares the embedding, is packed only as a copy of at most this."""
_PROPERTIES = ("dtype", "shape", "device", "ndim", "layout", "requires_grad", "is_cpu", "is_cuda", "is_meta")
_METHODS = ("size", "dim", "numel", "element_size", "is_floating_point", "__len__")
_NEED_NO_VALUES = {
    *(getattr(Tensor, name).__get__ for name in _PROPERTIES),
    *(getattr(Tensor, name) for name in _METHODS),
}


class Matrix:
    """Takes over a weight's values. The model keeps a `HiddenWeight` in their place, unless they are `shared`."""

    def __init__(self, weight: nn.Parameter, transposed: bool, shared: bool, dtype: torch.dtype) -> None:
        self.transposed, self.shared, self.dtype = transposed, shared, dtype
        self.values = weight.detach().T if transposed else weight.detach()
        """[outputs, inputs]. Half-precision values may stand for a weight whose `dtype` is float32."""
        self.packable = self.values.dtype == dtype and (not shared or weight.nbytes <= LARGEST_COPY)
        self._regret = 0.0
        if not shared:
            HiddenWeight.hide(weight, self)

    def lay_out(self, packed: bool) -> None:
        old = self.values
        if old.is_mkldnn:
            self.values = old if packed else old.to_dense()
        else:
            self.values = onednn.pack(old) if packed else old.contiguous()
            if not self.shared and self.values is not old:
                heap.release(old.T if self.transposed else old)

    def note(self, saving: float) -> None:
        """Take what being packed would save on a batch, in units of the time that packing takes.

        The layout changes once the wrong one has cost as much as changing it, so that no mix of batches loses much.
        """
        if self.packable:
            packed = self.values.is_mkldnn
            self._regret = max(0.0, self._regret + (-saving if packed else saving))
            if self._regret > 1:
                self._regret = 0.0
                self.lay_out(not packed)

    def give_back(self, weight: nn.Parameter) -> None:
        """Put the values in `weight` again, and from now on read them there, as the model may change them."""
        with torch.inference_mode(False):
            values = self.values.to_dense().to(self.dtype)
            values = (values.T if self.transposed else values).contiguous()
            weight.data = values.clone() if values.is_inference() else values
            self.values = weight.T if self.transposed else weight
        self.packable = False


class HiddenWeight(nn.Parameter):
    """Tells its shape and dtype for nothing, and becomes the real weight again as soon as its values are needed.

    Code that gets past `__torch_function__` reads NaN, which no check lets through.
    """

    matrix: Matrix

    @classmethod
    def hide(cls, weight: Any, matrix: Matrix) -> None:
        weight.data = torch.full((), torch.nan, dtype=matrix.dtype).expand(weight.shape)
        weight.__class__, weight.matrix = cls, matrix

    def reveal(self: Any) -> None:
        self.__class__ = nn.Parameter
        vars(self).pop("matrix").give_back(self)

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if function not in _NEED_NO_VALUES:
            for argument in tree_leaves((args, kwargs)):
                if isinstance(argument, cls):
                    argument.reveal()
        with torch._C.DisableTorchFunctionSubclass():
            return function(*args, **kwargs or {})
