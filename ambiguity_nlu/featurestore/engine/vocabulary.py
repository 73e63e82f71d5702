"""The tokens that open a text, end it and part its words, and inputs that use them."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ambiguity_nlu.errors import BadInput, ModelError
from ambiguity_nlu.featurestore.engine.checkpoint import Loaded

_SPACES = (*"ĠĊĉč▁ \n\t\r", "<0x0A>", "<0x09>", "<0x0D>", "<0x20>")
"""White space as byte-level BPE and SentencePiece spell it."""


def end_tokens(loaded: Loaded) -> frozenset[int]:
    """Chat models have several: the end of a turn, and of the text."""
    stated = loaded.module.generation_config.eos_token_id
    tokens = [*(stated if isinstance(stated, list) else [stated]), loaded.tokenizer.eos_token_id]
    return frozenset(token for token in tokens if token is not None)


def start_token(loaded: Loaded) -> int:
    """What a decoder has read when it has read nothing: BOS, or else the token that parts documents."""
    tokenizer, settings = loaded.tokenizer, getattr(loaded.module, "generation_config", loaded.module.config)
    stated = getattr(settings, "bos_token_id", None)
    # Chat models that were trained without a BOS may give that name to the marker of a turn, which wants a role next.
    adds_bos = loaded.encode([""])[0][:1] == [tokenizer.bos_token_id]
    separator = None if adds_bos else tokenizer.get_added_vocab().get("<|endoftext|>")
    for token in separator, tokenizer.bos_token_id, stated, tokenizer.eos_token_id:
        if token is not None:
            return int(token)
    raise ModelError("This model has neither a BOS nor an EOS token, so it cannot begin a text. Give it a context.")


def boundaries(loaded: Loaded) -> np.ndarray:
    """For each token, whether the word before it is complete: it begins with white space, or ends the text."""
    return _boundaries(loaded.tokenizer, end_tokens(loaded))


@lru_cache(maxsize=1)
def _boundaries(tokenizer: Any, ends: frozenset[int]) -> np.ndarray:
    pieces = tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))
    marked = np.array([bool(piece) and piece.startswith(_SPACES) for piece in pieces])
    marked[[token for token in ends if token < len(marked)]] = True
    return marked


def open_prompts(
    loaded: Loaded, texts: Sequence[str], chat: bool, new_tokens: int, truncate: bool
) -> list[tuple[list[int], bool]]:
    """Each text's ids, with room for `new_tokens` to follow, and whether its start was cut to make that room."""
    decoder = loaded.kind == "decoder"
    # A decoder never reads its last new token. T5's stated window binds only its input.
    limit = loaded.max_tokens - (new_tokens - 1) * decoder
    if limit < 2 or (new_tokens >= loaded.max_tokens and hasattr(loaded.module.config, "max_position_embeddings")):
        raise BadInput(f"{new_tokens} new tokens do not fit the model's window of {loaded.max_tokens}. Ask for fewer.")
    # Some tokenizers close every text with EOS, after which a decoder would begin another.
    closes = decoder and not chat and loaded.encode(["a"])[0][-1:] == [loaded.tokenizer.eos_token_id]
    prompts = []
    for text, ids in zip(texts, loaded.encode(texts, chat), strict=True):
        if cut := len(ids) - closes > limit:
            if not truncate:
                raise too_long(text, len(ids), limit)
            ids = loaded.truncated(text, chat, "end", limit + closes)
        prompts.append(((ids[:-1] if closes else ids) or [start_token(loaded)], cut))
    return prompts


def too_long(text: str, length: int, limit: int) -> BadInput:
    return BadInput(
        f"The context that begins {text[:60]!r} has {length} tokens, and the model has room for {limit} before what "
        "follows it. Pass --truncate to keep the end of such contexts."
    )
