import csv
import io
import json
from pathlib import Path

import click
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ambiguity_nlu.cli import main, row_formats
from ambiguity_nlu.formula_guard import unguarded

TEXTS = [
    "- Yes.",
    "=1+1",
    "'=x",
    "a\r=1+1",
    "a\r\nb",
    " padded ",
    "007",
    "1e3",
    "<r><t>x</t></r>",
    "_x000D_",
    "ü\u2028",
]
TEXTS += ['say "hi", then; go', "http://example.org", "\x1b[2J"]
READERS = {
    ".parquet": pl.read_parquet,
    ".jsonl": pl.read_ndjson,
    ".xlsx": pl.read_excel,
    ".csv": lambda path: pl.read_csv(path).with_columns(pl.col("text").map_elements(unguarded, pl.String)),
}


@pytest.mark.parametrize("suffix", READERS)
def test_a_file_holds_every_text_as_it_is(ambi, suffix):
    rows = pl.DataFrame({"text": TEXTS * 20}).with_columns(n=-pl.int_range(pl.len()))
    rows.write_parquet("in.parquet")
    result = ambi("sql", "FROM 'in.parquet'", "--output", f"out{suffix}")
    assert (result.stdout, READERS[suffix](f"out{suffix}").rows()) == ("", rows.rows())
    assert f"Wrote {len(rows)} rows" in result.stderr
    assert ("60 CSV cells got a leading '" in result.stderr) == (suffix == ".csv")


@settings(derandomize=True, database=None, max_examples=200, deadline=None)
@given(st.lists(st.text("'=+-@\t\r\n\",; a\u2028", max_size=4), min_size=2, max_size=2))
def test_csv_keeps_a_row_whole_and_frees_no_formula(texts):
    row_formats.write_csv(file := io.StringIO(newline=""), ["a", "b"], [texts])
    _, cells = csv.reader(io.StringIO(file.getvalue(), newline=""))
    assert list(map(unguarded, cells)) == texts
    assert not any(cell.startswith(tuple("=+-@\t\r")) for cell in cells)


@pytest.mark.parametrize("suffix", READERS)
def test_a_failed_write_leaves_the_older_file(ambi, suffix):
    (older := Path(f"out{suffix}")).write_text("older")
    failing = "SELECT if(range = 9000, error('late'), 'x') FROM range(9001)"
    assert "late" in ambi("sql", failing, "--output", older).stderr
    assert (older.read_text(), list(Path().iterdir())) == ("older", [older])


def test_what_a_sheet_cannot_hold_is_refused_or_kept_as_text(ambi):
    assert (
        "Row 1 has 40,000 characters in 't'" in ambi("sql", "SELECT repeat('a', 40000) t", "--output", "o.xlsx").stderr
    )
    ambi("sql", "SELECT 9007199254740993 AS id, [1, 2] AS id, 'nan'::DOUBLE AS x", "--output", "o.xlsx")
    assert pl.read_excel("o.xlsx").to_dicts() == [{"id": "9007199254740993", "id_1": "[1, 2]", "x": None}]


@pytest.mark.parametrize(
    ("words", "message"),
    [(["o.txt"], ".jsonl"), (["no/o.csv"], "no folder no"), (["o.xlsx", "--format", "csv"], "two formats")],
)
def test_a_bad_output_is_refused_before_any_work(ambi, words, message):
    assert message in ambi("extract", "sample", "--model", "./absent", "--output", *words).stderr


def test_a_file_gets_the_rows_for_machines(ambi):
    for command in (["catalog", "list"], ["catalog", "show", "snli"]):
        printed = json.loads(ambi(*command, "--format", "json").stdout)
        ambi(*command, "--output", "o.jsonl")
        ambi(*command, "--output", "o.parquet")
        assert list(map(json.loads, Path("o.jsonl").read_text().splitlines())) == printed
        assert pl.read_parquet("o.parquet").shape == (len(printed), len(printed[0]))


def test_every_command_that_prints_rows_can_write_them():
    context = click.Context(main)
    for command in (main.get_command(context, name) for name in main.list_commands(context)):
        for leaf in getattr(command, "commands", {"": command}).values():
            assert {"--format", "--output"} <= {name for option in leaf.params for name in option.opts}, leaf.name
