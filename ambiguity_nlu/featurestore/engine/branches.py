"""Extend many continuations of a few prompts by a token at a time, computing what they have in common once.

Each prompt is run once. Continuations that have the same tokens so far share one row of the batch, until they part.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import Cache, GenerationConfig
from transformers.modeling_outputs import BaseModelOutput

from ambiguity_nlu.errors import ModelError
from ambiguity_nlu.featurestore.engine.checkpoint import Loaded
from ambiguity_nlu.featurestore.engine.packing import Ints, Tokens


class Branches:
    """Right for any model, as it pads nothing and uses the model's own cache. The prompts must be equally long."""

    def __init__(self, loaded: Loaded, prompts: Sequence[Tokens]) -> None:
        self.loaded = loaded
        self.prompts = prompts
        self.owners = np.arange(len(prompts))
        """The prompt that each row continues."""
        self.cache: Any = None

    def start(self) -> Tensor:
        """The logits of the first new token, a row for each prompt."""
        module, self.ids = self.loaded.module, self.tensor(np.array(self.prompts))
        if module.config.is_encoder_decoder:
            self.encoded = module.get_encoder()(input_ids=self.ids).last_hidden_state
            self.ids = self.tensor(np.tile(decoder_opening(module), (len(self.prompts), 1)))
        return self._forward(self.ids)

    def advance(self, rows: Ints, tokens: Ints) -> tuple[Tensor, Ints]:
        """Add a token to each continuation, given its row. Returns the next logits, and each one's row in them.

        A row that no continuation names is dropped.
        """
        parents, tokens, rows = fork(rows, tokens)
        self.owners = self.owners[parents]
        return self.step(parents, tokens), rows

    def step(self, parents: Ints, tokens: Ints) -> Tensor:
        self.ids = torch.cat([self.ids[self.tensor(parents)], self.tensor(tokens)[:, None]], 1)
        if self.cache is None:
            return self._forward(self.ids)
        self.cache.reorder_cache(self.tensor(parents))
        return self._forward(self.ids[:, -1:])

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.loaded.device)

    def _forward(self, ids: Tensor) -> Tensor:
        module = self.loaded.module
        inputs: dict[str, Any] = {"input_ids": ids}
        if module.config.is_encoder_decoder:
            encoded = BaseModelOutput(self.encoded[self.tensor(self.owners)])
            inputs = {"decoder_input_ids": ids, "encoder_outputs": encoded}
        elif module._supports_logits_to_keep():
            inputs["logits_to_keep"] = 1
        if self.cache is not None:
            inputs["cache"] = self.cache
        output = module(**inputs, use_cache=True)
        # A state of any other kind cannot be forked, so such a model reads the whole sequence at each step.
        cache = getattr(output, "cache", None)
        self.cache = cache if isinstance(cache, Cache) and module._supports_default_dynamic_cache() else None
        logits: Tensor = output.logits[:, -1]
        return logits


def fork(rows: Ints, tokens: Ints) -> tuple[Ints, Ints, Ints]:
    """A new row for each distinct (row, token): the new rows' parents and tokens, and each pair's new row.

    A first child takes its parent's place if the batch still has it, so that few rows' keys and values must move.
    """
    pairs, pair_of = np.unique(rows << 32 | tokens, return_inverse=True)
    parents = pairs >> 32
    stays = (parents < len(pairs)) & (np.diff(parents, prepend=-1) > 0)
    places = parents.copy()
    places[~stays] = np.setdiff1d(np.arange(len(pairs)), parents[stays], assume_unique=True)
    order = np.argsort(places)
    return parents[order], pairs[order] & 0xFFFFFFFF, places[pair_of]


def decoder_opening(module: Any) -> list[int]:
    """What an encoder-decoder's output begins with. BART's and mBART's have a second token, such as the language."""
    settings = getattr(module, "generation_config", None) or GenerationConfig.from_model_config(module.config)
    starts = settings.decoder_start_token_id, getattr(module.config, "decoder_start_token_id", None)
    start = next((token for token in (*starts, settings.bos_token_id) if token is not None), None)
    if start is None:
        raise ModelError("The model's config has no decoder_start_token_id. Add the one that it was trained with.")
    return [start] if settings.forced_bos_token_id is None else [start, settings.forced_bos_token_id]
