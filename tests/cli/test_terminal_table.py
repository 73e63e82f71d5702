import random

import pytest

from ambiguity_nlu.cli.terminal_table import print_table


@pytest.mark.parametrize("seed", range(25))
def test_any_table_fits_100_columns_and_breaks_no_value_or_heading(capsys, seed):
    draw = random.Random(seed)
    headings = [f"heading {number}{' of it' * draw.randrange(4)}" for number in range(draw.randrange(1, 20))]
    kinds = [
        lambda: f"{draw.random():.3f} [0.100, 0.900]",
        lambda: "x" * draw.randrange(1, 45),
        lambda: str(draw.randrange(3)),
        lambda: "some running text " * draw.randrange(2, 9) + "ends.",
    ]
    makers = [draw.choice(kinds) for _ in headings]
    rows = [[make() for make in makers] for _ in range(draw.choice([0, 1, 5]))]
    print_table(headings, rows, "A title")
    printed = capsys.readouterr().out
    assert max(map(len, printed.splitlines())) <= 100
    assert all(
        text in printed for text in [*headings, *(cell for row in rows for cell in row if "running" not in cell)]
    )
    assert printed.count("ends.") >= sum("running" in cell for row in rows for cell in row)


def test_columns_that_do_not_fit_follow_under_the_rows_names(capsys):
    print_table(
        ["method", *(f"measure_number_{n}" for n in range(8))], [["first", *range(8)], ["next", *range(8)]], None
    )
    assert capsys.readouterr().out.count("first") == 2


def test_a_word_longer_than_a_line_is_folded_and_kept(capsys):
    print_table(["id", "text"], [["a", "z" * 250], ["b", "\x1b[31m"]], None)
    printed = capsys.readouterr().out
    assert (printed.count("z"), "\x1b" in printed) == (250, False)
    assert max(map(len, printed.splitlines())) <= 100


def test_a_huge_cell_is_clipped_and_says_so(capsys):
    print_table(["text"], [["word " * 2_000_000]], None)
    assert "10,000,000" in capsys.readouterr().out[:2000]
