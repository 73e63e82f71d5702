"""Whether a dataset's utterances are next words or whole sentences, so that alternatives are of the same kind."""

from dataclasses import replace

import polars as pl

from ambiguity_nlu.builders.language_data import has_word_rows
from ambiguity_nlu.catalog.generation import NEXT_WORD
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Khmer}\p{Lao}\p{Myanmar}]"
_SENTENCE_END = r"""[.!?…。！？]["'”’»)\]]*$"""


def in_language(data: Data, language: str | None) -> Data:
    return replace(data, language=language.lower()) if language else data


def with_task(data: Data, task: str | None, language: str | None = None, stop: str | None = None) -> Data:
    """`data` under the task and language that the user gave. With no task, its utterances decide on words."""
    data = in_language(data, language)
    if data.kind != "psychometric":
        return replace(data, task=task or data.task)
    words = holds_single_words(data)
    if not (task or words) and data.task == "text":
        words = stop == "word"
        if not stop:
            _refuse_unsure(data)
    task = task or (NEXT_WORD if words else data.task)
    # A turn of dialogue can be one word, after a context without punctuation.
    if (words and task != NEXT_WORD and (task != "dialogue" or has_word_rows(data))) or (
        stop and (stop == "word") != (task == NEXT_WORD)
    ):
        unit = "single words" if words or task == NEXT_WORD else "whole utterances"
        raise BadInput(
            f"The items of {data.name} are {unit}, and so must their alternatives be. Leave out --task and --stop."
        )
    if task == NEXT_WORD and len(several := data.rows["utterance"].filter(data.rows["utterance"].str.contains(r"\s"))):
        raise BadInput(
            f"{data.name} has {len(several):,} items of several words, such as {several[0][:60]!r}, which cannot be "
            "compared with next words. Give one word a row."
        )
    return replace(data, task=task)


def holds_single_words(data: Data) -> bool:
    """Whether each item is a word that continues its context."""
    if has_word_rows(data) or data.task == NEXT_WORD:
        return True
    return data.task == "text" and bool(_single(data).all() and _continues(data).any())


def _single(data: Data) -> pl.Series:
    return ~data.rows["utterance"].str.contains(rf"\s|{_UNSPACED}")


def _continues(data: Data) -> pl.Series:
    contexts = data.rows["context"].str.strip_chars()
    return _single(data) & (contexts != "") & ~contexts.str.contains(_SENTENCE_END)


def _refuse_unsure(data: Data) -> None:
    unsure = _continues(data)
    if _single(data).all():
        unsure = ~data.rows["utterance"].str.contains(_SENTENCE_END)
    if unsure.any():
        example = data.rows["utterance"].filter(unsure)[0]
        raise BadInput(
            f"{data.name}: {example[:60]!r} could be a next word or a whole utterance, and its alternatives must be "
            "the same. Say which with --task next-word, or with --task text or --task dialogue."
        )


def bare_words(words: pl.Expr) -> pl.Expr:
    """Without the punctuation around them, as cloze answers are compared. A lone mark stays."""
    bare = words.str.replace_all(r"^\p{P}+|\p{P}+$", "")
    return pl.when(bare != "").then(bare).otherwise(words)
