"""Extend many continuations of a few prompts by a token at a time, computing what they have in common once.

Each prompt is run once. Continuations that have the same tokens so far share one row of the batch, until they part.
"""

import inspect
from collections.abc import Sequence
from typing import Any, Protocol, Self

import numpy as np
import torch
from torch import Tensor
from transformers import Cache

from ambiguity_nlu.errors import ModelError
from ambiguity_nlu.featurestore.engine.architectures import decoder_opening
from ambiguity_nlu.featurestore.engine.devices import as_input, take_rows
from ambiguity_nlu.featurestore.engine.head import Logits
from ambiguity_nlu.featurestore.engine.layouts import padded_inputs
from ambiguity_nlu.featurestore.engine.loaded import Loaded
from ambiguity_nlu.featurestore.engine.packing import Ints, Tokens


class Branches(Protocol):
    """At first there is a row for each prompt."""

    @property
    def held(self) -> int:
        """For how many tokens' keys and values it may come to need memory."""

    def start(self) -> Logits:
        """The logits of the first new token, a row for each prompt."""

    def regroup(self, parents: Ints) -> None:
        """Each new row goes on from the row that `parents` names."""

    def shrink(self, continuations: int) -> None:
        """Make room for other branches, as no more than `continuations` rows will be needed here."""

    def advance(self, tokens: Sequence[Ints], others: Sequence[Self]) -> Sequence[Logits]:
        """Add a token to each row, here and in `others`, which started later. Returns each one's next logits."""


class PlainBranches:
    """As `generate` does it: a decoder's prompts are padded on the left, and the cache is the model's own."""

    def __init__(self, loaded: Loaded, prompts: Sequence[Tokens], held: int, padded: bool, cached: bool) -> None:
        self.module, self.encodes, self.held, self.cached = loaded.module, loaded.trial.encodes, held, cached
        inputs = padded_inputs(self.module, prompts, left=not self.encodes)
        self.ids, self.mask = inputs["input_ids"], inputs["attention_mask"]
        self.positioned = padded and "position_ids" in inspect.signature(self.module.forward).parameters
        self.cache: Any = None

    def start(self) -> Tensor:
        if self.encodes:
            self.encoded = self.module.get_encoder()(input_ids=self.ids, attention_mask=self.mask)
            self.ids = as_input(self.module, np.tile(decoder_opening(self.module), (len(self.ids), 1)))
        return self._forward()

    def regroup(self, parents: Ints) -> None:
        if np.array_equal(parents, np.arange(len(self.ids))):
            return
        self.ids, self.mask = take_rows(self.ids, parents), take_rows(self.mask, parents)
        if self.encodes:
            self.encoded = type(self.encoded)(last_hidden_state=take_rows(self.encoded.last_hidden_state, parents))
        if self.cache is not None:
            self.cache.reorder_cache(as_input(self.module, parents))

    def shrink(self, continuations: int) -> None:
        """The model's cache never holds spare rows."""

    def advance(self, tokens: Sequence[Ints], others: Sequence[Self]) -> Sequence[Tensor]:
        (own,) = tokens
        self.ids = torch.cat([self.ids, as_input(self.module, own[:, None])], 1)
        if not self.encodes:
            self.mask = torch.nn.functional.pad(self.mask, (0, 1), value=1)
        return [self._forward()]

    def _forward(self) -> Tensor:
        module = self.module
        inputs: dict[str, Any] = {"attention_mask": self.mask, "use_cache": self.cached}
        if self.encodes:
            inputs["encoder_outputs"] = self.encoded
        elif self.positioned:
            inputs["position_ids"] = (self.mask.cumsum(1) - 1).clamp_(min=0)
        if module._supports_logits_to_keep():
            inputs["logits_to_keep"] = 1
        if self.cache is None:
            inputs["decoder_input_ids" if self.encodes else "input_ids"] = self.ids
        else:
            # The model may drop its cache here, as Phi-3 does where its rotary positions change their scale.
            inputs = module.prepare_inputs_for_generation(self.ids, next_sequence_length=1, cache=self.cache, **inputs)
        output = module(**inputs)
        # A state of any other kind cannot be forked, so such a model reads the whole sequence at each step.
        cache = getattr(output, "cache", None)
        self.cache = cache if self.cached and isinstance(cache, Cache) else None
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


def require_causal(loaded: Loaded) -> None:
    if loaded.kind == "encoder":
        raise ModelError(
            f"{type(loaded.module).__name__} lets each token see the later ones, so it gives no probability to a next "
            "token. Use a decoder or an encoder-decoder."
        )
