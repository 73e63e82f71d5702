"""A model in memory, with its tokenizer."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from inspect import signature
from typing import Any

import torch

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.engine.chat_turns import wrapped
from ambiguity_nlu.featurestore.engine.devices import input_device
from ambiguity_nlu.featurestore.engine.long_texts import clipped, token_ids
from ambiguity_nlu.featurestore.engine.trial import Trial
from ambiguity_nlu.template import Chat

MOST_TOKENS = 131_072
"""The limit for a model that states none."""


@dataclass
class Loaded:
    module: Any
    tokenizer: Any
    head: bool = False
    """Whether `module` has its language-modelling head."""
    reader: Any = None
    """Kept here by `states.reader_of`."""

    @property
    def device(self) -> torch.device:
        return input_device(self.module)

    @cached_property
    def trial(self) -> Trial:
        return Trial(self.module, self.tokenizer, self.head)

    @property
    def kind(self) -> str:
        """`decoder`, `encoder` or `encoder-decoder`."""
        return self.trial.kind

    @cached_property
    def max_tokens(self) -> int:
        config = self.module.config.get_text_config()
        positions = getattr(config, "max_position_embeddings", None) or getattr(config, "n_positions", None)
        if not positions or positions < 0:
            return int(min(self.tokenizer.model_max_length, MOST_TOKENS))
        # RoBERTa and its kin number positions from just after the padding index.
        table = getattr(getattr(self.module.base_model, "embeddings", None), "position_embeddings", None)
        padding = getattr(table, "padding_idx", None)
        return int(positions if padding is None else positions - padding - 1)

    def encode(self, texts: Sequence[str], chat: bool | Chat = False) -> list[list[int]]:
        """Token ids as the tokenizer alone gives them, or those of one user turn awaiting its answer.

        Of a text that is far beyond the window, only an end that is still beyond it is read.
        """
        texts = [self.clipped(text) for text in texts]
        if chat and texts:
            return self.bare(wrapped(self.tokenizer, texts, chat if isinstance(chat, Chat) else Chat()))
        return self.embeddable(token_ids(self.tokenizer, texts, True))

    def bare(self, texts: Sequence[str]) -> list[list[int]]:
        """With no special token added, and nothing clipped."""
        return self.embeddable(token_ids(self.tokenizer, texts, False))

    def clipped(self, text: str, keep: str = "end") -> str:
        return clipped(self.tokenizer, text, keep, self.max_tokens)

    def truncated(self, text: str, chat: bool | Chat, keep: str, limit: int) -> list[int]:
        """At most `limit` ids, from the `start` or the `end` of the text. Special tokens and chat wrapping stay."""
        text = clipped(self.tokenizer, text, keep, limit)
        if not chat:
            return self._cut([text], keep, limit)[0]
        own = self.bare([text])[0]
        while (excess := len(ids := self.encode([text], chat)[0]) - limit) > 0:
            if excess >= len(own):
                raise BadInput(f"The chat template alone takes more than {limit} tokens.")
            own = own[excess:] if keep == "end" else own[:-excess]
            text = self.tokenizer.decode(own)
        return ids

    def paired(self, texts: Sequence[str], keep: str, limit: int | None) -> tuple[list[int], list[int] | None]:
        """Two texts as the tokenizer joins them, and their token types if the model takes any. The longer is cut."""
        ids, types = self._cut([self.clipped(text, keep) for text in texts], keep, limit)
        return ids, types if self._takes_types else None

    def embeddable(self, inputs: list[list[int]]) -> list[list[int]]:
        """The same inputs, unless one has a token that was added to the tokenizer alone."""
        if (rows := self._embedding_rows) and (highest := max(map(max, filter(None, inputs)), default=0)) >= rows:
            raise BadInput(
                f"An input has the token {self.tokenizer.convert_ids_to_tokens(highest)!r}, number {highest}, and the "
                f"model's embedding has only {rows} rows. Remove it from the text, or save the model again after "
                "model.resize_token_embeddings(len(tokenizer))."
            )
        return inputs

    def _cut(self, texts: list[str], keep: str, limit: int | None) -> tuple[list[int], list[int] | None]:
        self.tokenizer.truncation_side = "left" if keep == "end" else "right"
        found = self.tokenizer(*texts, truncation=bool(limit), max_length=limit, verbose=False)
        return self.embeddable([found["input_ids"]])[0], found.get("token_type_ids")

    @cached_property
    def _takes_types(self) -> bool:
        return "token_type_ids" in signature(self.module.forward).parameters

    @cached_property
    def _embedding_rows(self) -> int | None:
        try:
            return getattr(self.module.get_input_embeddings(), "num_embeddings", None)
        except NotImplementedError:
            return None
