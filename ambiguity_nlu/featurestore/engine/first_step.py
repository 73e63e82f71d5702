"""T5's first decoder step, without projecting a key and a value for every encoder token.

With one query q per head, q.(K e) = (K'q).e and the sum of a(V e) = V(sum of a e): the projections move to the one
token's side, and cost the same for a prompt of any length.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ambiguity_nlu.featurestore.engine.kernels import is_spread


@contextmanager
def absorbed_cross_attention(decoder: Any, real: Tensor) -> Iterator[None]:
    """`real` is [prompts, tokens], false for padding. Leaves any other decoder as it is."""
    absorbs = decoder.config.model_type == "t5" and not is_spread(decoder)
    attentions = [module for name, module in decoder.named_modules() if absorbs and name.endswith(".EncDecAttention")]
    for attention in attentions:
        attention.forward = partial(_attend, attention, ~real[:, None, :])
    try:
        yield
    finally:
        for attention in attentions:
            del attention.forward


def _attend(
    attention: Any, padding: Tensor, state: Tensor, *, key_value_states: Tensor, **_: Any
) -> tuple[Tensor, None, None]:
    shape = (attention.n_heads, attention.key_value_proj_dim, -1)
    query = attention.q(state).view(len(state), *shape[:2]).transpose(0, 1)
    query = torch.bmm(query, attention.k.weight.view(shape)).transpose(0, 1)
    weights = torch.bmm(query, key_value_states.transpose(1, 2)).masked_fill_(padding, -torch.inf).softmax(-1)
    mixed = torch.bmm(weights, key_value_states).transpose(0, 1)
    heads = torch.bmm(mixed, attention.v.weight.view(shape).transpose(1, 2))
    return attention.o(heads.transpose(0, 1).reshape(len(state), 1, -1)), None, None
