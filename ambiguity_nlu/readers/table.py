"""A file of any supported format, as one frame."""

import codecs
import gzip
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TextIO

import polars as pl

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.readers.delimited import SAMPLE_ROWS, SEPARATORS, as_file, read_delimited
from ambiguity_nlu.readers.limits import check_gzip, check_size
from ambiguity_nlu.readers.names import LINE, fold, header
from ambiguity_nlu.readers.records import read_json
from ambiguity_nlu.readers.workbook import WORKBOOKS, file_and_sheet, read_workbook

SUFFIXES = (".txt", ".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", *WORKBOOKS)
_DAMAGE = (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, pl.exceptions.PolarsError, UnicodeEncodeError)
_NAME_ENCODING = "Name its encoding with --encoding, such as cp1252 or utf-16, or save it as UTF-8."


def read_table(
    path: str | Path, *, expected: Collection[str] = (), places: bool = False, encoding: str | None = None
) -> pl.DataFrame:
    """Read a user's file. Cells of text formats stay text, and empty ones are null; `numbers` and `lists` parse them.

    A .txt file of lines, or a JSON list of strings, is one column named `prompt`. `expected` names columns that the
    header may have, which tells it from a title above it. `places` adds the column LINE, for messages about a row.
    """
    path, sheet = file_and_sheet(Path(path).expanduser())
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if not path.is_file():
        raise BadInput(f"There is no file {path}. Check the path.")
    if suffix not in SUFFIXES:
        raise BadInput(f"{path}: cannot read this format. Save it as one of {', '.join(SUFFIXES)}.")
    with _naming(path, suffix):
        frame = read_workbook(path, sheet, expected) if suffix in WORKBOOKS else _read(path, suffix, expected, encoding)
    if frame.is_empty() or not header(frame):
        raise BadInput(f"{path} has no rows. Check that it is the right file.")
    return frame if places else frame.drop(LINE, strict=False)


def open_text(path: Path, encoding: str | None = None) -> TextIO:
    """A text file, perhaps gzipped, with every kind of line ending read as a line feed."""
    return as_file(_utf8(path, encoding), newline=None)


def read_lines(path: str | Path, encoding: str | None = None) -> list[str]:
    """Every line of a text file, blank ones too. Only a line feed ends one."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise BadInput(f"There is no file {path}. Check the path.")
    with _naming(path, "text"):
        text = _utf8(path, encoding).decode().replace("\r\n", "\n")
    return text.removesuffix("\n").split("\n") if text else []


@contextmanager
def _naming(path: Path, kind: str) -> Iterator[None]:
    """Hold a file to the limit, and name it in any fault."""
    try:
        check_size(path.stat().st_size)
        yield
    except _DAMAGE as error:
        raise BadInput(f"{path} is damaged or not {kind} ({error}). Export it again.") from None
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None


def _read(path: Path, suffix: str, expected: Collection[str], encoding: str | None) -> pl.DataFrame:
    if suffix == ".parquet":
        return _parquet(path)
    content = _utf8(path, encoding)
    if suffix in (".json", ".jsonl", ".ndjson"):
        return read_json(content)
    separator = {".csv": ",", ".tsv": "\t"}.get(suffix) or _table_separator(content, expected)
    return read_delimited(content, expected, separator) if separator else _lines(content)


def _utf8(path: Path, encoding: str | None) -> bytes:
    """The file's text as UTF-8, with no byte order mark."""
    zipped = path.suffix.lower() == ".gz"
    if zipped:
        check_gzip(path)
    with gzip.open(path) if zipped else path.open("rb") as file:
        content = file.read()
    try:
        if encoding is not None:
            content = content.decode(encoding).encode()
        elif not content.isascii():
            pl.Series([content]).cast(pl.String)
    except LookupError:
        raise BadInput(f"--encoding {encoding!r} is not a text encoding that Python knows, such as cp1252.") from None
    except (UnicodeError, pl.exceptions.PolarsError):
        raise BadInput(f"it is not {encoding or 'UTF-8'} text. {_NAME_ENCODING}") from None
    if b"\0" in content[:4096]:
        raise BadInput(f"it holds NUL characters when read as {encoding or 'UTF-8'}. {_NAME_ENCODING}")
    return content.removeprefix(codecs.BOM_UTF8)


def _lines(content: bytes) -> pl.DataFrame:
    text = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    lines = pl.Series("prompt", text.split(b"\n"), pl.Binary).cast(pl.String).to_frame()
    return lines.with_row_index(LINE, offset=1).filter(pl.col("prompt").str.contains(r"\S")).select("prompt", LINE)


def _table_separator(content: bytes, expected: Collection[str]) -> str | None:
    """The separator of a .txt file that holds a table, as spreadsheets save one; None for lines of text."""
    lines = list(islice(filter(str.strip, as_file(content, newline=None)), SAMPLE_ROWS))
    known = {fold(name) for name in expected if name}
    for separator in SEPARATORS if len(lines) > 1 else ():
        names = [name.strip('"\n') for name in lines[0].split(separator)]
        if len(names) < 2 or 2 * sum(line.count(separator) >= len(names) - 1 for line in lines) <= len(lines):
            continue
        plain = all(re.fullmatch(r"[\w.#-]+( [\w.#-]+)?|", name) for name in names)
        if (plain or separator == "\t") and (
            any(fold(name) in known for name in names) or (plain and separator == "\t")
        ):
            return separator
    return None


def _parquet(path: Path) -> pl.DataFrame:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        about = pq.read_metadata(path)
    except (pa.ArrowException, OSError) as error:
        raise EOFError(error) from None
    groups = [about.row_group(number) for number in range(about.num_row_groups)]
    chunks = [group.column(number) for group in groups for number in range(group.num_columns)]
    check_size(sum(max(chunk.total_uncompressed_size, 8 * chunk.num_values) for chunk in chunks))
    frame = pl.read_parquet(path, glob=False).with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
    # A text that many rows repeat is stored once, so only its rows show what it inflates to.
    check_size(sum(int(cells.str.len_bytes().cast(pl.Int64).sum()) for cells in frame if cells.dtype == pl.String))
    return frame
