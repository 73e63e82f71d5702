"""Workbooks, encodings, tables saved as .txt, limits, and the fast way through CSV."""

import gzip
import json

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.readers import LINE, delimited, limits, read_table, records
from ambiguity_nlu.readers.names import places
from ambiguity_nlu.readers.table import read_lines

TABLE = "text\tmood\r\nUn café.\tcalm\r\n"


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in rows.items():
                sheet.write_row(number - 1, 1, row)
    return path


def test_a_sheet_with_a_title_and_empty_rows(tmp_path):
    rows = {2: ["Round 1"], 4: ["id", "text"], 5: [1, "a"], 7: [2.0, 3.5]}
    frame = read_table(workbook(tmp_path / "a.xlsx", Empty={}, Notes={1: ["Read me"]}, Votes=rows), places=True)
    assert (frame.columns, frame.rows()) == (["id", "text", LINE], [("1", "a", "row 5"), ("2", "3.5", "row 7")])


def test_one_of_several_sheets_is_named_after_a_colon(tmp_path):
    path = workbook(tmp_path / "a.xlsx", One={1: ["text"], 2: ["a"]}, Two={1: ["text"], 2: ["b"]})
    with pytest.raises(BadInput, match=r"'One', 'Two'.* 'a\.xlsx:One'"):
        read_table(path)
    assert read_table(f"{path}:two").rows() == [("b",)]
    with pytest.raises(BadInput, match="no sheet 'Three'"):
        read_table(f"{path}:Three")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_an_encoding_is_named_and_never_guessed(tmp_path, encoding):
    (path := tmp_path / "a.txt").write_bytes(TABLE.encode(encoding))
    with pytest.raises(BadInput, match="--encoding"):
        read_table(path)
    assert read_table(path, encoding=encoding).to_dicts() == [{"text": "Un café.", "mood": "calm"}]


@pytest.mark.parametrize("encoding", ["klingon", "hex"])
def test_an_unknown_encoding_is_refused(tmp_path, encoding):
    (path := tmp_path / "a.csv").write_text("a\nb\n")
    with pytest.raises(BadInput, match=f"--encoding '{encoding}' is not a text encoding"):
        read_table(path, encoding=encoding)


@pytest.mark.parametrize("content", ["Text, please\nYes, thanks\n", "Say this:\tone\nSay that:\ttwo\n"])
def test_lines_with_separators_are_still_prompts(tmp_path, content):
    (path := tmp_path / "a.txt").write_text(content)
    assert read_table(path, expected=["text"])["prompt"].to_list() == content.splitlines()


def test_lines_keep_their_blanks_and_cells_their_carriage_returns(tmp_path):
    (path := tmp_path / "a.csv").write_bytes(b'id,text\n\n1,"a\rb\r\nc"\n')
    assert read_table(path)["text"].to_list() == ["a\rb\r\nc"]
    assert read_lines(path) == ["id,text", "", '1,"a\rb', 'c"']


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.txt.gz", lambda path: path.write_bytes(gzip.compress(b"a" * 60_000) * 4)),
        ("a.parquet", lambda path: pl.DataFrame({"text": ["a" * 1000] * 200}).write_parquet(path)),
        ("b.parquet", lambda path: pl.DataFrame({"number": [0] * 200_000}).write_parquet(path)),
        ("a.xlsx", lambda path: workbook(path, A={n: [f"{n}" + "a" * 30_000] for n in range(1, 9)})),
        ("b.xlsx", lambda path: workbook(path, A={1: ["text"], 1_000_000: ["a"]})),
    ],
)
def test_the_limit_holds_for_what_a_file_inflates_to(tmp_path, monkeypatch, name, write):
    monkeypatch.setattr(limits, "MAX_BYTES", 100_000)
    write(path := tmp_path / name)
    assert path.stat().st_size < 100_000
    with pytest.raises(BadInput, match="over the limit"):
        read_table(path)


def outcome(content):
    try:
        return delimited.read_delimited(content, ["id", "text"], ",").rows()
    except BadInput as error:
        return str(error)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.sampled_from(["id,text\n1,a\n", "text\na\n"]),
    st.lists(
        st.sampled_from(
            ["\u00a0", "a", " ", ",", "\n", '"', '""', '"b,\n"', "1,x\n", '2,"y"\n', "id,text\n", "é", "```"]
        )
    ),
)
def test_the_fast_way_through_csv_equals_the_careful_way(top, pieces):
    content = (top + "".join(pieces)).encode()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "read_plain", lambda *_: None)
        careful = outcome(content)
    assert outcome(content) == careful


CELLS = st.sampled_from(["a", "2024-03-01", "", 1, 2**70, 1.5, True, None, [1], {"b": "c"}])


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    CELLS, st.lists(st.dictionaries(st.sampled_from("aab"), CELLS), max_size=2), st.sampled_from(["\n", "\r\n", "\n\n"])
)
def test_the_fast_way_through_json_lines_equals_the_careful_way(first, later, end):
    content = end.join(map(json.dumps, [{"a": first}] * 3 + later)).encode()
    careful = records.read_json(content)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(records, "TOP_ROWS", 2)
        fast = records.read_json(content)
    assert fast.drop(LINE).equals(careful.drop(LINE))
    assert places(fast).to_list() == places(careful).to_list()
