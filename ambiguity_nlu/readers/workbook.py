"""A sheet of a spreadsheet workbook, with its cells as text."""

import re
import zipfile
from collections.abc import Collection
from pathlib import Path

import polars as pl

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.progress import note
from ambiguity_nlu.readers.delimited import SAMPLE_ROWS, find_header, under_header
from ambiguity_nlu.readers.limits import check_size
from ambiguity_nlu.readers.names import LINE, fold, quoted

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
CELL_BYTES = 32
"""What a cell takes in memory, even an empty one between two that are far apart."""


def file_and_sheet(path: Path) -> tuple[Path, str | None]:
    """`book.xlsx:Round 2` names a sheet."""
    file, colon, sheet = path.name.rpartition(":")
    return (path.with_name(file), sheet) if colon and file.lower().endswith(WORKBOOKS) else (path, None)


def read_workbook(path: Path, sheet: str | None, expected: Collection[str]) -> pl.DataFrame:
    import fastexcel

    _check_inflated(path)
    try:
        book = fastexcel.read_excel(path)
        names = [name for name in book.sheet_names if sheet is None or name.casefold() == sheet.casefold()]
        if not names:
            raise BadInput(f"it has no sheet {sheet!r}. Its sheets are {quoted(book.sheet_names)}.")
        sheets = [book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in names]
        sheets = [each for each in sheets if each.height and (sheet or each.visible == "visible")]
        if len(tables := [each for each in sheets if each.width > 1]) == 1 < len(sheets):
            note(f"{path}: reading the sheet {tables[0].name!r}, as no other has more than one column.")
            sheets = tables
        if len(sheets) > 1:
            filled = [each.name for each in sheets]
            raise BadInput(f"it has the sheets {quoted(filled)}. Name one after a colon: '{path.name}:{filled[0]}'.")
        cells = sheets[0].to_polars() if sheets else pl.DataFrame()
    except fastexcel.FastExcelError as error:
        raise BadInput(f"it is damaged or not a workbook ({str(error).splitlines()[0]}). Save it again.") from None
    top = [(number, [cell or "" for cell in row]) for number, row in enumerate(cells.head(10 * SAMPLE_ROWS).rows(), 1)]
    if not (top := [(number, row) for number, row in top if any(map(str.strip, row))][:SAMPLE_ROWS]):
        return pl.DataFrame()
    number, header = find_header(top, {fold(name) for name in expected if name})
    body = cells.with_columns(pl.format("row {}", pl.int_range(pl.len()) + 1).alias(LINE)).slice(number)
    return under_header(body, header, f"row {number}")


def _check_inflated(path: Path) -> None:
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        check_size(sum(member.file_size for member in archive.infolist()))
        for name in (name for name in archive.namelist() if name.startswith("xl/worksheets/")):
            with archive.open(name) as member:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', member.read(4096))
            if corner:
                columns = sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(corner[1][::-1]))
                check_size(columns * int(corner[2]) * CELL_BYTES)
