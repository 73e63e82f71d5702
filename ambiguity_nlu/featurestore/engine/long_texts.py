"""Tokenise in bounded memory. A tokenizer takes hundreds of bytes for each character that it is given at once."""

from collections.abc import Iterator, Sequence
from typing import Any

from ambiguity_nlu.errors import BadInput

WHOLE_CHARACTERS = 100_000
"""A text up to this long is always tokenised whole."""
BATCH_CHARACTERS = 500_000
MARGIN_TOKENS = 1000
"""Clipping changes the tokens next to it, so it is done this far from any token that is kept."""


def token_ids(tokenizer: Any, texts: Sequence[str], special: bool) -> list[list[int]]:
    ids: list[list[int]] = []
    for batch in _batches(texts):
        ids += tokenizer(batch, add_special_tokens=special, return_attention_mask=False, verbose=False)["input_ids"]
    return ids


def clipped(tokenizer: Any, text: str, keep: str, limit: int) -> str:
    """The text, or a part from its `start` or `end` that is itself well over `limit` tokens."""
    for size in (max(WHOLE_CHARACTERS, 4 * limit) * times for times in (1, 2, 4)):
        if size >= len(text):
            return text
        part = text[-size:] if keep == "end" else text[:size]
        if len(token_ids(tokenizer, [part], False)[0]) > limit + MARGIN_TOKENS:
            return part
    raise BadInput(
        f"The text that begins {text[:40]!r} has {len(text):,} characters, and hardly a token in {size:,} of them. "
        "Remove its long run of spaces or of unbroken letters."
    )


def token_count(text: str, found: int) -> str:
    """For a message. Of a clipped text, only the part was counted."""
    return f"{'at least ' * (len(text) > WHOLE_CHARACTERS)}{found:,} tokens"


def _batches(texts: Sequence[str]) -> Iterator[list[str]]:
    batch, size = [], 0
    for text in texts:
        batch.append(text)
        if (size := size + len(text)) >= BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
