"""The tokens that open a text, end it and part its words, and inputs that use them."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ambiguity_nlu.errors import BadInput, ModelError
from ambiguity_nlu.featurestore.engine.loaded import Loaded
from ambiguity_nlu.featurestore.engine.long_texts import token_count, token_ids
from ambiguity_nlu.featurestore.engine.translators import require_target
from ambiguity_nlu.template import Chat

_SPACES = (*"ĠĊĉč▁ \n\t\r", "<0x0A>", "<0x09>", "<0x0D>", "<0x20>")
"""White space as byte-level BPE and SentencePiece spell it."""


def end_tokens(loaded: Loaded) -> frozenset[int]:
    """Chat models have several: the end of a turn, and of the text."""
    stated = loaded.module.generation_config.eos_token_id
    tokens = [*(stated if isinstance(stated, list) else [stated]), loaded.tokenizer.eos_token_id]
    return frozenset(token for token in tokens if token is not None)


def own_opening(tokenizer: Any) -> list[int]:
    """The special tokens that a tokenizer puts before every text."""
    (whole,), (bare,) = (token_ids(tokenizer, ["a"], special) for special in (True, False))
    return whole[: next((place for place in range(len(whole)) if whole[place : place + len(bare)] == bare), 0)]


def opening(loaded: Loaded, bos: bool) -> list[int]:
    """What a decoder reads before a text that it continues or scores."""
    return (own_opening(loaded.tokenizer) or [start_token(loaded)]) if bos else []


def start_token(loaded: Loaded) -> int:
    """What a decoder has read when it has read nothing: BOS, or else the token that parts documents."""
    tokenizer, settings = loaded.tokenizer, getattr(loaded.module, "generation_config", loaded.module.config)
    stated = getattr(settings, "bos_token_id", None)
    if own := own_opening(tokenizer):
        return own[-1]
    # Chat models that were trained without a BOS may give that name to the marker of a turn, which wants a role next.
    separator = tokenizer.get_added_vocab().get("<|endoftext|>")
    for token in separator, tokenizer.bos_token_id, stated, tokenizer.eos_token_id:
        if token is not None:
            return int(token)
    raise ModelError(
        "This model has neither a BOS nor an EOS token, so it cannot begin a text. Pass --no-bos and a context."
    )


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
    loaded: Loaded, texts: Sequence[str], chat: bool | Chat, new_tokens: int, truncate: bool, bos: bool
) -> list[tuple[list[int], bool]]:
    """Each text's ids, with room for `new_tokens` to follow, and whether its start was cut to make that room.

    A chat template and an encoder open a text in their own way. An empty one is opened even without `bos`.
    """
    require_target(loaded.module, loaded.tokenizer)
    decoder = loaded.kind == "decoder"
    # A decoder never reads its last new token. T5's stated window binds only its input.
    limit = loaded.max_tokens - (new_tokens - 1) * decoder
    if limit < 2 or (new_tokens >= loaded.max_tokens and hasattr(loaded.module.config, "max_position_embeddings")):
        raise BadInput(f"{new_tokens} new tokens do not fit the model's window of {loaded.max_tokens}. Ask for fewer.")
    running = decoder and not chat
    start = opening(loaded, bos and running)
    room, prompts = limit - len(start), []
    # Some tokenizers close every text with EOS, after which a decoder would begin another.
    encoded = loaded.bare([loaded.clipped(text) for text in texts]) if running else loaded.encode(texts, chat)
    for text, ids in zip(texts, encoded, strict=True):
        if cut := len(ids) > room:
            if not truncate:
                raise too_long(text, len(ids), room)
            ids = ids[len(ids) - room :] if running else loaded.truncated(text, chat, "end", room)
        prompts.append((start + ids or opening(loaded, True), cut))
    return prompts


def too_long(text: str, length: int, limit: int) -> BadInput:
    return BadInput(
        f"The context that begins {text[:60]!r} has {token_count(text, length)}, and the model has room for {limit:,} "
        "before what follows it. Pass --truncate to keep the end of such contexts."
    )
