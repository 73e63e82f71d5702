"""Draw next tokens from logits, each sample with its own random generator.

A token is picked by two exponential races: one among blocks of the vocabulary, one inside the winning block. Inverting
the cumulative distribution would be simpler, but a rounding error in any logit moves every boundary after it, so a
sample would change with its batch. A race changes only when its two leaders all but tie.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ambiguity_nlu.errors import ModelError
from ambiguity_nlu.featurestore.engine.decoding import Decoding

CPU_CHUNK = 1 << 20
"""Probabilities handled at once, few enough to stay in the cache between passes."""


def draw(logits: Tensor, rows: np.ndarray, generators: Sequence[np.random.Generator], decoding: Decoding) -> np.ndarray:
    """One token for each generator, from the row of `logits` that `rows` gives it."""
    size = max(1, CPU_CHUNK // logits.shape[1]) if logits.is_cpu else len(rows)
    tokens = np.empty(len(rows), np.int64)
    for start in range(0, len(rows), size):
        part = slice(start, start + size)
        scores = logits.index_select(0, torch.from_numpy(rows[part]).to(logits.device)).float()
        if decoding.temperature != 1:
            scores /= decoding.temperature
        tokens[part] = _draw(scores, generators[part], decoding).cpu().numpy()
    return tokens


def _draw(scores: Tensor, generators: Sequence[np.random.Generator], decoding: Decoding) -> Tensor:
    """Top-k, nucleus and typical sampling keep a token if little ranks ahead of it, which needs no sorting to check.

    So draw from everything, and if the token is cut, draw again among those ahead of it. Each draw is from a superset
    of the kept tokens, in their own proportions, so the first that is kept has exactly the cut distribution.
    """
    weights = scores.softmax(-1)
    tokens = _race(weights, generators)
    limit = decoding.top_k or decoding.nucleus or decoding.typical
    if limit is None:
        return tokens
    rank = scores
    if decoding.typical:
        logs = scores.log_softmax(-1).clamp_(min=torch.finfo(scores.dtype).min)
        rank = logs.sub_((weights * logs).sum(-1, keepdim=True)).abs_().neg_()
    pending = torch.arange(len(scores), device=scores.device)
    while True:
        ahead = torch.gt(rank, rank.gather(1, tokens[pending, None]), out=torch.empty_like(rank))
        weights *= ahead
        cut = ((ahead if decoding.top_k else weights).sum(-1) >= limit).nonzero()[:, 0]
        if not len(cut):
            return tokens
        pending, rank, weights = pending[cut], rank.index_select(0, cut), weights.index_select(0, cut)
        tokens[pending] = _race(weights, [generators[index] for index in pending.tolist()])


def _race(weights: Tensor, generators: Sequence[np.random.Generator]) -> Tensor:
    vocabulary = weights.shape[1]
    width = math.isqrt(vocabulary) + 1
    whole = vocabulary // width * width
    blocks = weights[:, :whole].unflatten(1, (-1, width)).sum(-1)
    blocks = torch.cat([blocks, weights[:, whole:].sum(-1, keepdim=True)], 1)
    if blocks.isnan().any():
        raise ModelError("The model's logits are not finite. Run it with --dtype bfloat16 or float32.")
    times = np.stack([generator.standard_exponential(2 * width) for generator in generators])
    arrivals = torch.from_numpy(times.astype(np.float32)).to(weights.device).clamp_(min=1e-30)
    block = (blocks / arrivals[:, : blocks.shape[1]]).argmax(-1, keepdim=True)
    candidates = block * width + torch.arange(width, device=weights.device)
    inside = weights.gather(1, candidates.clamp(max=vocabulary - 1)) * (candidates < vocabulary)
    return candidates.gather(1, (inside / arrivals[:, width:]).argmax(-1, keepdim=True))[:, 0]
