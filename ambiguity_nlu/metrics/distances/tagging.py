"""Tokens and UPOS tags, made once for each distinct text and kept in the store under their maker's identity."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import polars as pl

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.compute.counts import Counts
from ambiguity_nlu.featurestore.storage.tables.declaration import Table
from ambiguity_nlu.featurestore.storage.tables.tagged_texts import TAGGED, TOKENIZED
from ambiguity_nlu.featurestore.store import FeatureStore
from ambiguity_nlu.metrics.distances import hanta
from ambiguity_nlu.progress import progress
from ambiguity_nlu.template import text_hash

HANTA = "hanta"
TEXTS_PER_COMMIT = 10_000


def tokenizer_identity(language: str) -> str:
    return f"spacy-{version('spacy')}/{language}"


def tagger_identity(tagger: str, language: str) -> str:
    """Refuses a tagger that is not there or lacks the language. No other is ever used in its place."""
    if tagger == HANTA:
        if language not in hanta.LANGUAGES:
            raise BadInput(
                f"The default tagger knows {' and '.join(hanta.LANGUAGES)}, not {language!r}. Name an installed spaCy "
                "pipeline with --tagger, or choose lexical and semantic distances with --distance."
            )
        return f"hanta-{version('HanTa')}+upos{hanta.RULES}/{tokenizer_identity(language)}"
    try:
        edition = version(tagger)
    except (PackageNotFoundError, ValueError):
        if not (Path(tagger) / "config.cfg").is_file():
            raise BadInput(
                f"The tagger {tagger!r} is neither {HANTA!r}, an installed spaCy pipeline nor a pipeline's folder. "
                f"Install it with `python -m spacy download {tagger}`."
            ) from None
        edition = _folder_digest(Path(tagger))
    return f"{Path(tagger).name}-{edition}/{tokenizer_identity(language)}"


def tokens(store: FeatureStore, texts: Sequence[str], language: str) -> pl.Series:
    """Each text's tokens, punctuation included and white space left out."""

    def tokenize(batch: list[str]) -> list[list[str]]:
        return [[token.text for token in doc if not token.is_space] for doc in _tokenizer(language).pipe(batch)]

    return _stored(store, TOKENIZED, tokenizer_identity(language), texts, tokenize)[0]


def tags(store: FeatureStore, texts: Sequence[str], language: str, tagger: str = HANTA) -> pl.Series:
    """Each text's UPOS tags, by HanTa or by the spaCy pipeline of that name."""
    identity = tagger_identity(tagger, language)
    load: Any = functools.cache(lambda: hanta.tagger(language) if tagger == HANTA else _pipeline(tagger, language))

    # Tokens are asked for even where the tags are stored, so that a rerun restores any that a damaged store has lost.
    tokenized = tokens(store, texts, language) if tagger == HANTA else None
    row_of = {text: row for row, text in enumerate(texts)}

    def tag(batch: list[str]) -> Any:
        if tokenized is not None:
            return map(load(), tokenized.gather([row_of[text] for text in batch]).to_list())
        return ([token.pos_ for token in doc if not token.is_space] for doc in load().pipe(batch))

    found, computed = _stored(store, TAGGED, identity, texts, tag)
    store.counted(Counts(computed, len(set(texts)) - computed, "tagged texts"))
    return found


def _stored(
    store: FeatureStore, table: Table, maker: str, texts: Sequence[str], make: Callable[[list[str]], Any]
) -> tuple[pl.Series, int]:
    """The table's list for each text, and how many had to be made."""
    maker_column, _, column = table.columns
    keys = pl.DataFrame({"text_hash": [text_hash(text) for text in texts], "text": texts}).with_columns(
        pl.lit(maker).alias(maker_column)
    )
    distinct = keys.unique("text_hash", maintain_order=True)
    parts = [store.lookup(table, distinct.select(table.key)).select("text_hash", column)]
    missing = distinct.join(parts[0], on="text_hash", how="anti", maintain_order="left")
    with progress(f"Making {column}", missing.height, "texts") as advance:
        for batch in missing.iter_slices(TEXTS_PER_COMMIT):
            lists = []
            for made in make(batch["text"].to_list()):
                lists.append(made)
                advance(1)
            rows = batch.with_columns(pl.Series(column, lists, dtype=pl.List(pl.String))).select(*table.columns)
            if store.writable:
                store.append(table, rows)
            parts.append(rows.select("text_hash", column))
    return keys.join(pl.concat(parts), on="text_hash", how="left", maintain_order="left")[column], missing.height


@functools.cache
def _tokenizer(language: str) -> Any:
    import spacy

    try:
        return spacy.blank(language).tokenizer
    except ImportError as error:
        reason = str(error).split("\n")[0]
        raise BadInput(
            f"spaCy cannot tokenise the language {language!r}: {reason}\n"
            "Give --language a code such as en, de or fr, or xx for spaCy's language-neutral rules."
        ) from None


def _pipeline(name: str, language: str) -> Any:
    import spacy

    try:
        pipeline = spacy.load(name, exclude=["parser", "ner", "lemmatizer"])
    except (OSError, ValueError, AttributeError) as error:
        raise BadInput(f"The tagger {name!r} does not load as a spaCy pipeline: {error}") from None
    if pipeline.lang not in (language, "xx"):
        raise BadInput(f"The tagger {name!r} is for {pipeline.lang!r}, and the texts are {language!r}. See --language.")
    if not pipeline("a")[0].pos_:
        raise BadInput(f"The spaCy pipeline {name!r} assigns no part-of-speech tags. Name one that does.")
    return pipeline


def _folder_digest(folder: Path) -> str:
    """A pipeline retrained into the same folder must not be served the old tags."""
    digest = hashlib.sha256()
    for file in sorted(path for path in folder.rglob("*") if path.is_file()):
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()[:12]
