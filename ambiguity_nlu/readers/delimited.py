"""CSV and TSV as people save them: any usual separator, a title above the header, empty rows and columns."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice
from typing import NamedTuple, TextIO

import polars as pl

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.readers.names import LINE, fold, quoted
from ambiguity_nlu.readers.plain_csv import read_plain

SEPARATORS = ",\t;|"
SAMPLE_ROWS = 100
TITLE_ROWS = 5
WHOLE_LINE = "\x1f"
"""A separator that text does not hold, for a table of one column."""
CHUNK_ROWS = 20_000
MAX_CELL = 2**24


class Dialect(NamedTuple):
    """One way to read the top of a file. The greater is the likelier."""

    known_names: int
    evenness: float
    """The share of rows as wide as the header, or 0 for a single column."""
    usual: bool
    width: int
    separator: str
    header_line: int
    names: list[str]


def as_file(content: bytes, newline: str | None = "") -> TextIO:
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", newline=newline)


def read_delimited(content: bytes, expected: Collection[str], usual: str) -> pl.DataFrame:
    # Only a file whose own lines end as on Windows has had the line breaks in its cells changed too.
    if content[: content.find(b"\n") + 1].endswith(b"\r\n"):
        content = content.replace(b"\r\n", b"\n")
    file = as_file(content)
    csv.field_size_limit(max(MAX_CELL, csv.field_size_limit()))
    known = {fold(name) for name in expected if name}
    dialects = [found for separator in SEPARATORS if (found := _dialect(file, separator, known, usual))]
    if not dialects:
        return pl.DataFrame()
    dialect = max(dialects)
    # In TSV a quotation mark may be only text, which the careful reader alone can tell.
    unsure = dialect.separator == "\t" and b'"' in content
    if not unsure and not _spaced(file, dialect):
        plain = read_plain(content, dialect.separator, dialect.header_line, dialect.width)
        if plain is not None:
            return under_header(plain, dialect.names, f"line {dialect.header_line}")
    try:
        return _body(file, dialect, quoting=True)
    except BadInput as error:
        if dialect.separator != "\t":
            raise
        # TSV has two dialects: quoted as CSV is, and plain, where a quotation mark is only text.
        try:
            return _body(file, dialect, quoting=False)
        except BadInput:
            raise error from None


def _dialect(file: TextIO, separator: str, known: set[str], usual: str) -> Dialect | None:
    file.seek(0)
    reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
    try:
        rows = list(islice(((reader.line_num, row) for row in reader if _filled(row)), SAMPLE_ROWS))
    except csv.Error as error:
        raise BadInput(f"line {reader.line_num}: {error}. Look for a quotation mark that is never closed.") from None
    if not rows:
        return None
    line, names = find_header(rows, known)
    known_names = sum(fold(cell) in known for cell in names)
    below = [row for number, row in rows if number >= line]
    evenness = sum(len(row) == len(names) for row in below) / len(rows) if len(names) > 1 else 0
    if separator != usual and evenness < 0.5 and not known_names:
        evenness = -1
    widths = {len(row) for row in below[1:]}
    whole_lines = len(names) == 1 and 1 in widths
    return Dialect(
        known_names, evenness, separator == usual, len(names), WHOLE_LINE if whole_lines else separator, line, names
    )


def find_header(rows: list[tuple[int, list[str]]], known: set[str]) -> tuple[int, list[str]]:
    """The header and its number, among the first rows that are not empty."""
    # A title has fewer cells than the header under it, unless the table has one column.
    candidates: list[tuple[int, list[str]]] = []
    for position, (line, row) in enumerate(rows):
        widest = _filled(candidates[-1][1]) if candidates else 0
        if _filled(row) > widest or (position < TITLE_ROWS and len(row) == 1 and fold(row[0]) in known):
            candidates.append((line, row))
    width = Counter(_filled(row) for _, row in reversed(rows)).most_common(1)[0][0]

    def merit(row: list[str]) -> tuple[int, bool]:
        unnamed_index = not row[0].strip() and _filled(row) == width - 1
        return sum(fold(cell) in known for cell in row), _filled(row) >= width or unnamed_index

    return max(candidates, key=lambda candidate: merit(candidate[1]))


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def under_header(body: pl.DataFrame, header: list[str], where: str) -> pl.DataFrame:
    """Name the columns before LINE, make blank cells null, and drop empty rows or columns and repeated headers."""
    names = [name.strip() or f"column_{number}" for number, name in enumerate(header, 1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise BadInput(f"{where}: the header repeats {quoted(repeated)}. Name each column once.")
    cells = [pl.nth(position) for position in range(len(names))]
    body = pl.DataFrame([column.alias(name) for column, name in zip(body, [*names, LINE], strict=True)])
    again = pl.all_horizontal(
        cell.eq_missing(name if name.strip() else None) for cell, name in zip(cells, header, strict=True)
    )
    # Only a column with a cell that starts with white space, or is empty, can have a blank one.
    blanks = body.select(((cell < "!") | (cell >= "\x85")).any() for cell in cells).row(0)
    body = body.with_columns(
        pl.when(cell.str.contains(r"\S")).then(cell) for cell, blank in zip(cells, blanks, strict=True) if blank
    )
    unwanted = body.select(again | pl.all_horizontal(cell.is_null() for cell in cells)).to_series()
    body = body.filter(~unwanted) if unwanted.any() else body
    unnamed = [name for name, written in zip(names, header, strict=True) if not written.strip()]
    return body.drop(name for name in unnamed if body[name].null_count() == body.height)


def _body(file: TextIO, dialect: Dialect, quoting: bool) -> pl.DataFrame:
    rows = _rows(file, dialect, quoting)
    schema = dict.fromkeys(map(str, range(dialect.width + 1)), pl.String)
    chunks = [pl.DataFrame(schema=schema)]
    while chunk := list(islice(rows, CHUNK_ROWS)):
        chunks.append(pl.DataFrame(list(zip(*chunk, strict=True)), schema=schema, orient="col"))
    body = pl.concat(chunks).with_columns(pl.nth(dialect.width).cast(pl.Int64))
    return under_header(body, dialect.names, f"line {dialect.header_line}")


def _spaced(file: TextIO, dialect: Dialect) -> bool:
    """Spaces that start a cell are the user's text, unless the header has them too. Reads past the header."""
    file.seek(0)
    return f"{dialect.separator} " in list(islice(file, dialect.header_line))[-1]


def _rows(file: TextIO, dialect: Dialect, quoting: bool) -> Iterator[list[str]]:
    reader = csv.reader(
        file,
        delimiter=dialect.separator,
        quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
        skipinitialspace=_spaced(file, dialect),
        strict=True,
    )
    line = dialect.header_line + 1
    try:
        for row in reader:
            start, line = line, dialect.header_line + reader.line_num + 1
            if row in (dialect.names, ["```"]) or not any(map(str.strip, row)):
                continue
            if line > start + 1 and dialect.separator == "\t" and any("\t" in cell and "\n" in cell for cell in row):
                raise BadInput(f"line {start}: a quotation mark opens a cell that swallows the next row. Close it.")
            if len(row) != dialect.width:
                if _filled(row[dialect.width :]) or not quoting:
                    raise BadInput(
                        f"line {start} has {len(row)} cells, and the header ({quoted(dialect.names)}) has "
                        f"{dialect.width}. Put double quotes around text that holds {dialect.separator!r}."
                    )
                row = (row + [""] * dialect.width)[: dialect.width]
            row.append(str(start))
            yield row
    except csv.Error as error:
        raise BadInput(f"line {line}: {error}. Close the quoted cell, and double each quotation mark in it.") from None
