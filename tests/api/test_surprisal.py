import math
from pathlib import Path

import polars as pl
import pytest

from ambiguity_nlu import generate, surprisal
from ambiguity_nlu.errors import BadInput

SENTENCE = "a fox met a hen and a hen met no fox at all"
WORDS = pl.DataFrame({"word": SENTENCE.split(), "zone": range(1, 14), "story": "tale", "rt": range(300, 313)})


def test_words_come_back_on_the_users_rows_with_the_values_of_their_text(store, tiny, tmp_path):
    table = pl.concat(WORDS.with_columns(subject=pl.lit(who), entropy=7) for who in "ab").sample(
        fraction=1, shuffle=True, seed=0
    )
    table.write_csv(tmp_path / "words.tsv", separator="\t")
    rows = surprisal(tmp_path / "words.tsv", tiny("gpt2"), store=store)
    assert rows.columns == ["id", "word", "zone", "story", "rt", "subject", "file_entropy", "surprisal", "entropy"]
    assert rows[:, 1:7].rows() == table.rows()
    as_text = surprisal([SENTENCE], tiny("gpt2"), "word", store=store)
    for name in ("surprisal", "entropy"):
        assert rows.filter(subject="a").sort("zone")[name].to_list() == pytest.approx(as_text[name].to_list(), abs=1e-4)


def test_without_the_correction_a_word_is_the_sum_of_its_tokens(store, tiny):
    words = surprisal(["We go"], tiny("gpt2"), "word", boundary_correction=False, unit="bits", store=store)
    tokens = surprisal(["We go"], tiny("gpt2"), "token", out_of_context=False, store=store)
    nats = [tokens["surprisal"][:2].sum(), tokens["surprisal"][2:].sum()]
    assert (words["surprisal"] * math.log(2)).to_list() == pytest.approx(nats)
    assert (words["entropy"] * math.log(2)).to_list() == pytest.approx(tokens["entropy"].gather([0, 2]).to_list())


def test_a_region_has_the_sum_of_its_words(store, tiny):
    words = surprisal(WORDS.head(4), tiny("gpt2"), store=store)["surprisal"]
    regions = surprisal({"word": ["a fox", "met", "a"]}, tiny("gpt2"), store=store)["surprisal"]
    assert regions.to_list() == pytest.approx([words[0] + words[1], words[2], words[3]])


def test_repeated_lines_are_not_merged(store, tiny, tmp_path):
    (tmp_path / "lines.txt").write_text("Go on.\nStop.\nGo on.\n")
    assert surprisal(tmp_path / "lines.txt", tiny("gpt2"), store=store)["utterance"].to_list() == [
        "Go on.",
        "Stop.",
        "Go on.",
    ]
    assert surprisal(tmp_path / "lines.txt", tiny("gpt2"), "word", store=store).height == 5


def test_a_text_beyond_the_window_is_scored_and_the_least_context_is_stated(ambi, tiny, store):
    Path("long.txt").write_text("So it goes on. " * 275)
    result = ambi("surprisal", "long.txt", "--model", tiny("gpt2"), "--level", "word", "--output", "words.parquet")
    assert "window of 512 tokens" in result.stderr
    assert "after at least 256 others" in result.stderr
    assert pl.read_parquet("words.parquet")["surprisal"].count() == 1100
    assert surprisal("long.txt", tiny("gpt2"), store=store)["tokens"].to_list() == [275 * 15 - 1]
    assert store.counts.computed == 0


@pytest.mark.parametrize(("rows", "position"), [(WORDS.filter(pl.col("zone") != 5), 5), (WORDS.slice(1), 1)])
def test_a_passage_with_a_word_missing_is_refused(store, tiny, rows, position):
    with pytest.raises(BadInput, match=f"'tale' has no word at position {position}"):
        surprisal(rows, tiny("gpt2"), store=store)


def test_scoring_and_sampling_have_one_distribution(store, tiny):
    items, model = {"context": ["Once upon a"], "utterance": ["x"]}, tiny("gpt2", initializer_range=0.5)
    drawn = generate(["Once upon a"], model, 600, max_new_tokens=1, store=store)["text"]
    likeliest, count = drawn.filter(drawn.str.contains("^[!-~]$")).value_counts(sort=True).row(0)
    scored = surprisal(items | {"utterance": [likeliest]}, model, join="none", store=store)
    assert count / 600 == pytest.approx(math.exp(-scored["sum"][0]), abs=0.06)
    assert count > 60


def test_the_terminal_and_the_report_give_the_finding(ambi, tiny):
    WORDS.write_csv("words.csv")
    result = ambi("surprisal", "words.csv", "--model", tiny("gpt2"), "--report", "page.html")
    assert "The 13 words have a mean surprisal of" in result.stdout
    assert "The 13 words have a mean surprisal of" in Path("page.html").read_text()
