"""T5's first decoder steps, without projecting a key and a value for every encoder token.

With a query q, q.(K e) = (K'q).e and the sum of a(V e) = V(sum of a e): the projections move to the side of the few
decoder tokens, and cost the same for a prompt of any length.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ambiguity_nlu.featurestore.engine.kernels import is_spread
from ambiguity_nlu.featurestore.engine.packing import Pack
from ambiguity_nlu.featurestore.engine.stack import replaced


def absorbs(decoder: Any) -> bool:
    return bool(_named(decoder, "EncDecAttention")) and not is_spread(decoder)


@contextmanager
def absorbed_steps(decoder: Any, mask: Tensor, pack: Pack) -> Iterator[None]:
    """`mask` is the encoder's. Every row of the decoder reads `pack`, a tree of the first tokens of some outputs."""
    with ExitStack() as patches:
        for attention in _named(decoder, "EncDecAttention"):
            patches.enter_context(replaced(attention, "forward", partial(_attend, attention, mask[:, None] == 0)))
        for attention in _named(decoder, "SelfAttention"):
            if attention.has_relative_attention_bias:
                bias = _tree_bias(attention, pack)
                patches.enter_context(replaced(attention, "compute_bias", lambda *_, bias=bias, **__: bias))
        yield


def _named(decoder: Any, leaf: str) -> list[Any]:
    return [module for name, module in decoder.named_modules() if name.endswith(f".{leaf}")]


def _tree_bias(attention: Any, pack: Pack) -> Tensor:
    """The bias between two tokens' depths if they lie on one path, and else no attention."""
    related = np.zeros((len(pack.tokens),) * 2, bool)
    for path in pack.paths:
        related[np.ix_(path, path)] = True
    depth = int(pack.positions.max()) + 1
    bias: Tensor = attention.compute_bias(depth, depth)
    depths, apart = torch.from_numpy(pack.positions), torch.from_numpy(~related).to(bias.device)
    return bias[:, :, depths[:, None], depths].masked_fill(apart, -torch.inf)


def _attend(
    attention: Any, padding: Tensor, state: Tensor, *, key_value_states: Tensor, **_: Any
) -> tuple[Tensor, None, None]:
    prompts, width, heads = len(state), key_value_states.shape[-1], attention.n_heads
    keys, values = (layer.weight.view(heads, -1, width) for layer in (attention.k, attention.v))
    query = attention.q(state).view(-1, heads, attention.key_value_proj_dim).transpose(0, 1)
    query = torch.bmm(query, keys).transpose(0, 1).reshape(prompts, -1, width)
    weights = torch.bmm(query, key_value_states.mT).masked_fill_(padding, -torch.inf).softmax(-1)
    mixed = torch.bmm(weights, key_value_states).view(-1, heads, width).transpose(0, 1)
    return attention.o(torch.bmm(mixed, values.mT).transpose(0, 1).reshape(*state.shape[:2], -1)), None, None
