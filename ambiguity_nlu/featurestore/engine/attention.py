"""Put a function of ours in place of a model's attention, through transformers' attention interface."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from transformers import AttentionInterface

from ambiguity_nlu.featurestore.engine.architectures import configs_of

NAME = "ambiguity_nlu"
HARMLESS = {"position_ids", "cache_position", "logits_to_keep"}
"""Tensors that models pass along, and that attention does not read."""


@dataclass(frozen=True)
class Asked:
    """One call of attention. Queries, keys and values are [rows, heads, tokens, width]."""

    query: Tensor
    key: Tensor
    value: Tensor
    causal: bool
    scaling: float
    softcap: float | None
    sinks: Tensor | None
    """For each head, the score of one more key, whose value is zero."""
    bias: Tensor | None
    """Added to the scores."""

    def capped(self, scores: Tensor) -> Tensor:
        """Changes the scaled `scores` in place."""
        return scores if self.softcap is None else scores.div_(self.softcap).tanh_().mul_(self.softcap)

    def weights(self, scores: Tensor, sinks_shape: tuple[int, ...]) -> Tensor:
        if self.sinks is None:
            return scores.softmax(-1)
        sinks = self.sinks.to(scores.dtype).view(sinks_shape).expand(*scores.shape[:-1], 1)
        return torch.cat([scores, sinks], -1).softmax(-1)[..., :-1]


Attend = Callable[[Asked], Tensor]
"""Returns [rows, tokens, heads, width]."""

_attend: ContextVar[Attend] = ContextVar("attend")
_configs: WeakKeyDictionary[Any, list[Any]] = WeakKeyDictionary()


@contextmanager
def attending(module: Any, attend: Attend) -> Iterator[None]:
    """While this lasts the model builds no mask, and calls `attend` wherever it would attend."""
    if module not in _configs:
        _configs[module] = configs_of(module)
    usual = [(config, config._attn_implementation) for config in _configs[module]]
    token = _attend.set(attend)
    try:
        # The public setter also overwrites the configs within a config, which may each have had their own.
        for config, _ in usual:
            config._attn_implementation_internal = NAME
        yield
    finally:
        for config, name in usual:
            config._attn_implementation_internal = name
        _attend.reset(token)


def _interface(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None = None,
    *,
    scaling: float | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    position_bias: Tensor | None = None,
    is_causal: bool | None = None,
    **others: Any,
) -> tuple[Tensor, None]:
    # On short inputs a model's own mask or choice of keys may leave out nothing, so no trial would miss it.
    unknown = [name for name, given in others.items() if isinstance(given, Tensor) and name not in HARMLESS]
    if attention_mask is not None or unknown:
        raise NotImplementedError(f"attention with its own {unknown or 'mask'}")
    causal = getattr(module, "is_causal", True) if is_causal is None else is_causal
    scaling = query.shape[-1] ** -0.5 if scaling is None else scaling
    return _attend.get()(Asked(query, key, value, causal, scaling, softcap, s_aux, position_bias)), None


AttentionInterface.register(NAME, _interface)
