"""Groups, splits and balancing. Every choice is a hash of the text, so it holds across configs, runs and machines."""

import hashlib
from collections.abc import Iterable, Sequence

import polars as pl

from ambiguity_nlu.catalog.configs import VALIDATION_SHARE
from ambiguity_nlu.template import text_hash

SPLITS = ("train", "validation", "test")
TEST_FROM = 0.8


def text_keys(rows: pl.DataFrame, fields: Sequence[str]) -> pl.Series:
    """The fields without case, spacing and punctuation, in which copies of a corpus differ."""
    parts = []
    for field in fields:
        text = pl.col(field).cast(pl.String).fill_null("")
        letters = text.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\W+", "")
        parts.append(pl.when(letters != "").then(letters).otherwise(text))
    return rows.select(pl.concat_str(parts, separator="\n")).to_series()


def short_hashes(texts: Iterable[str]) -> pl.Series:
    return pl.Series([text_hash(text)[:16] for text in texts], dtype=pl.String)


def content_ids(rows: pl.DataFrame, fields: Sequence[str]) -> pl.Series:
    """Ids that follow from the text, so that they outlast a change in the order of the rows."""
    return short_hashes(rows.select(pl.concat_str(fields, separator="\n")).to_series())


def draws(keys: Iterable[str], purpose: str, seed: int) -> pl.Series:
    """A number in [0, 1) for each key, independent between purposes and seeds."""
    digests = (hashlib.sha256(f"{purpose}\n{seed}\n{key}".encode()).digest() for key in keys)
    return pl.Series([int.from_bytes(digest[:6]) / 2**48 for digest in digests], dtype=pl.Float64)


def with_splits(rows: pl.DataFrame, seed: int, validation_share: float = VALIDATION_SHARE) -> pl.DataFrame:
    """Split by `group`. Splits that the rows bring are kept, and a missing validation split is cut from train."""
    draw = pl.lit(draws(rows["group"], "split", seed))
    train, validation, test = map(pl.lit, SPLITS)
    if "split" not in rows.columns:
        split = pl.when(draw < TEST_FROM - validation_share).then(train).when(draw < TEST_FROM).then(validation)
        return rows.with_columns(split=split.otherwise(test))
    if "validation" in rows["split"]:
        return rows
    held_out = (pl.col("split") == train) & (draw < validation_share / TEST_FROM)
    return rows.with_columns(split=pl.when(held_out).then(validation).otherwise("split"))


def balanced(rows: pl.DataFrame, fields: Sequence[str], seed: int = 0) -> pl.DataFrame:
    """The labelled rows, in order, with as many clear as ambiguous items in each split. A lone class stays whole."""
    items = rows.drop_nulls("label").unique("id", keep="first", maintain_order=True)
    items = items.select("id", "split", "label").sort(draws(content_ids(items, fields), "order", seed), "id")
    items = items.with_columns(size=pl.len().over("split", "label"))
    kept = items.filter(pl.int_range(pl.len()).over("split", "label") < pl.col("size").min().over("split"))
    return rows.join(kept, on="id", how="semi", maintain_order="left")


def in_split_order(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.sort(pl.col("split").cast(pl.Enum(SPLITS)), maintain_order=True)
