"""A file of any supported format, as one frame."""

import gzip
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import TextIO

import polars as pl

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.readers.delimited import read_delimited
from ambiguity_nlu.readers.names import LINE, header
from ambiguity_nlu.readers.records import read_json

SUFFIXES = (".txt", ".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet")
MAX_BYTES = 4 * 2**30


def read_table(
    path: str | Path, *, expected: Collection[str] = (), places: bool = False, encoding: str | None = None
) -> pl.DataFrame:
    """Read a user's file. Cells of text formats stay text, and empty ones are null; `numbers` and `lists` parse them.

    A .txt file, or a JSON list of strings, is one column named `prompt`. `expected` names columns that the header may
    have, which tells it from a title above it. `places` adds the column LINE, for messages about a row.
    """
    path = Path(path).expanduser()
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if not path.is_file():
        raise BadInput(f"There is no file {path}. Check the path.")
    if suffix not in SUFFIXES:
        raise BadInput(f"{path}: cannot read this format. Save it as one of {', '.join(SUFFIXES)}.")
    if path.stat().st_size > MAX_BYTES:
        raise BadInput(f"{path} is over the limit of {MAX_BYTES // 2**30} GB for one file. Split it.")
    try:
        frame = _read(path, suffix, expected, encoding)
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel: CSV UTF-8).") from None
    except (EOFError, gzip.BadGzipFile, zlib.error, pl.exceptions.PolarsError, UnicodeEncodeError) as error:
        raise BadInput(f"{path} is damaged or not {suffix} ({error}). Export it again.") from None
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
    if frame.is_empty() or not header(frame):
        raise BadInput(f"{path} has no rows. Check that it is the right file.")
    return frame if places else frame.drop(LINE, strict=False)


def open_text(path: Path, encoding: str | None = None) -> TextIO:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding=encoding or "utf-8-sig")


def _read(path: Path, suffix: str, expected: Collection[str], encoding: str | None) -> pl.DataFrame:
    if suffix == ".parquet":
        frame = pl.read_parquet(path, glob=False)
        return frame.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
    with open_text(path, encoding) as file:
        if "\0" in file.read(4096):
            raise BadInput("it holds NUL characters, as UTF-16 does. Save it as UTF-8 text (in Excel: CSV UTF-8).")
        file.seek(0)
        if suffix == ".txt":
            lines = [(line.removesuffix("\n"), f"line {n}") for n, line in enumerate(file, 1) if line.strip()]
            return pl.DataFrame(lines, schema={"prompt": pl.String, LINE: pl.String}, orient="row")
        if suffix in (".csv", ".tsv"):
            return read_delimited(file, expected, "\t" if suffix == ".tsv" else ",")
        return read_json(file)
