import csv
import gzip
import json
import re

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ambiguity_nlu import readers
from ambiguity_nlu.builders.door import Door
from ambiguity_nlu.errors import BadInput

ROWS = [("007", 'Café "fine", I guess'), ("1_0", "Loved it; really"), ("3", "Two\nlines")]
CLEAN = 'id,text\n007,"Café ""fine"", I guess"\n1_0,Loved it; really\n3,"Two\nlines"\n'
RECORDS = [{"id": id_, "text": text} for id_, text in ROWS]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


def save(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


SAME = {
    "clean.csv": CLEAN,
    "excel.CSV": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons.csv": 'sep=;\nid;text\n007;"Café ""fine"", I guess"\n1_0;"Loved it; really"\n3;"Two\nlines"',
    "tabs.csv": 'id\ttext\n007\t"Café ""fine"", I guess"\n1_0\tLoved it; really\n3\t"Two\nlines"\n',
    "title.csv": "My study,\n# Exported today\n,\n" + CLEAN,
    "empty-rows.csv": CLEAN.replace("\n1_0", "\n\n,\n  \n1_0") + "\n\n",
    "header-again.csv": CLEAN.replace("\n1_0", "\nid,text\n1_0"),
    "spaces.csv": 'ID , Text\n007, "Café ""fine"", I guess"\n1_0, Loved it; really\n3, "Two\nlines"\n',
    "empty-column.csv": 'id,text,\n007,"Café ""fine"", I guess",\n1_0,Loved it; really,\n3,"Two\nlines",\n',
    "fenced.csv": f"```csv\n{CLEAN}```\n",
    "zipped.csv.gz": gzip.compress(CLEAN.encode(), mtime=0),
    "lines.jsonl": "\n" + LINES + "\n",
    "lines.json": LINES,
    "list.jsonl": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "columns.json": json.dumps({"id": [row[0] for row in ROWS], "text": [row[1] for row in ROWS]}),
    "by-id.json": json.dumps({id_: {"text": text} for id_, text in ROWS}),
    "nested.jsonl": "".join(json.dumps({"id": id_, "example": {"text": text}}) + "\n" for id_, text in ROWS),
    "mixed-types.jsonl": LINES.replace('"3"', "3"),
}


@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, name):
    frame = readers.read_table(save(tmp_path, name, SAME[name]), expected=["id", "text"])
    assert frame.select(readers.column(frame, "id"), readers.column(frame, "text")).rows() == ROWS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id,text\n1,one\n2,two, three\n3,x\n", "line 3 has 3 cells"),
        ("a.csv", 'id,text\n1,"never closed\n2,two\n', "line 2: unexpected end"),
        ("a.csv", "text,text\na,b\n", "repeats 'text'"),
        ("a.csv", "id,text\n", "no rows"),
        ("a.csv", CLEAN.encode("cp1252"), "--encoding"),
        ("a.csv", CLEAN.encode("utf-16-le"), "--encoding"),
        ("a.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged"),
        ("a.jsonl", LINES + '{"id": 4,}\n', "line 4, column"),
        ("a.json", "[1, 2]", "record 1 is '1'"),
        ("a.json", "[" * 100_000, "cannot be read"),
        ("a.json", '["\\ud800"]', "damaged"),
        ("a.parquet", "text", "damaged or not .parquet"),
        ("a.xlsx", "PK", "damaged or not a workbook"),
        ("a.docx", "PK", "Save it as one of"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_fault_is_named_with_its_file_and_place(tmp_path, name, content, message):
    with pytest.raises(BadInput, match=f"{re.escape(name)}.*{message}"):
        readers.read_table(save(tmp_path, name, content))


def test_plain_tsv_keeps_its_quotation_marks(tmp_path):
    path = save(tmp_path, "glue.tsv", 'id\ttext\n1\t"Well, he said\n2\tand so on."\n3\t"Yes," she said\n')
    assert readers.read_table(path)["text"].to_list() == ['"Well, he said', 'and so on."', '"Yes," she said']


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", " One, two\r\n\r\nAnswer: \r\n"),
        ("a.csv", "My prompts\n\nPrompt\n One, two\nAnswer: \n"),
        ("a.json", '[" One, two", "Answer: "]'),
        ("a.jsonl", '{"instruction": " One, two"}\n{"instruction": "Answer: "}'),
    ],
)
def test_prompts_are_kept_exactly(tmp_path, name, content):
    assert Door().prompts(save(tmp_path, name, content))[0] == [" One, two", "Answer: "]


def test_an_empty_prompt_is_refused_with_its_line(tmp_path):
    with pytest.raises(BadInput, match="line 4 has no 'prompt'"):
        Door().prompts(save(tmp_path, "a.csv", "id,prompt\n1,a\n\n2, \n"))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.text('ab ,;|\t"\n{}%é', min_size=1).filter(str.strip), min_size=1, max_size=6), st.sampled_from(",;|")
)
def test_any_text_survives_csv(tmp_path_factory, texts, separator):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("id", "text"), *enumerate(texts)])
    assert readers.read_table(path, expected=["id", "text"])["text"].to_list() == texts


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.5", "NA", None, "−2", "1e3", "1.234"], [1.5, None, None, -2, 1000, 1.234]),
        (["1,5", "3,125", "1.200", "1 200,25", "1.200,5"], [1.5, 3.125, 1200, 1200.25, 1200.5]),
        (["1.5", "1,200", "1,200.25", "1,000,000"], [1.5, 1200, 1200.25, 1e6]),
    ],
)
def test_numbers_follow_their_column(cells, values):
    assert readers.numbers(pl.DataFrame({"x": cells}), "x").to_list() == values


@pytest.mark.parametrize(("cell", "message"), [("1,234", "1234 or 1.234"), ("about 3", "not a"), ("inf", "not a")])
def test_an_unsure_number_is_refused(cell, message):
    with pytest.raises(BadInput, match=f"row 2, column 'x'.*{message}"):
        readers.numbers(pl.DataFrame({"x": ["1", cell]}), "x")


@pytest.mark.parametrize("cell", ['["a", "b"]', "['a', 'b']", "['a' 'b']", "a; b", "a,b", "[a, b]"])
def test_lists_in_any_spelling(cell):
    assert readers.lists(pl.DataFrame({"x": [cell]}), "x", ";|,").to_list() == [["a", "b"]]
