import csv
import io
import json
import re
from pathlib import Path

import polars as pl
import pytest

from ambiguity_nlu import information_value, variability
from ambiguity_nlu.errors import BadInput

REPLIES = {
    "Is it raining? <b>$5 {x}</b>": ["Yes, it is.", "No, it is not.", "I think that it is.", "It is =pouring."],
    "Where is the key?": ["On the table.", "In the door.", "You have the key.", "On the table."],
}
UTTERANCES = [text for texts in REPLIES.values() for text in texts]


@pytest.fixture
def files(ambi):
    """One row for each production, or for each rated utterance."""
    rows = pl.DataFrame({"context": list(REPLIES), "text": list(REPLIES.values())}).explode("text")
    rows.rename({"text": "production"}).write_csv("replies.csv")
    rows.rename({"text": "utterance"}).write_csv("unrated.csv")
    ratings = [json.dumps([number % 5, number % 3]) for number in range(rows.height)]
    rated = rows.rename({"text": "utterance"}).with_columns(ratings=pl.Series(ratings))
    rated.with_columns(length=pl.col("utterance").str.len_chars()).write_csv("rated.csv")


@pytest.fixture
def models(tiny):
    return ["--model", tiny("gpt2"), "--embedder", tiny("bert"), "--max-new-tokens", 6]


def records(result):
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def samples_line(result):
    return (
        next(line for line in result.stderr.splitlines() if ": samples by " in line)
        .rpartition(": ")[2]
        .removesuffix(" (samples)")
    )


def test_without_a_model_it_gives_human_variability(ambi, files):
    found = records(ambi("variability", "replies.csv", "--distance", "lexical-1", "--format", "json"))
    assert [(row["producer"], row["set"]) for row in found] == [("human", "H"), *[("human control", s) for s in "MC"]]
    assert found[0]["mean"] == pytest.approx(
        variability("replies.csv", distance="lexical-1", table="pairs")["value"].mean()
    )
    assert found[0]["measured_with"].startswith("spacy-")


def test_only_missing_samples_are_drawn_whatever_is_measured(ambi, files, models):
    command = ["variability", "replies.csv", *models]
    first = ambi(*command)
    assert samples_line(first) == "8 computed, 0 reused"
    again = ambi(*command)
    assert again.stdout == first.stdout
    assert again.stderr.splitlines()[-1].startswith("0 computed")
    assert samples_line(ambi(*command, "--distance", "all", "--table", "worst")) == "0 computed, 8 reused"
    assert samples_line(ambi(*command, "-n", 8)) == "8 computed, 8 reused"


def test_decoders_are_compared_and_reported_with_users_text_as_text(ambi, files, models):
    decodings = ["--decoding", "unbiased", "--decoding", "top-k=1"]
    command = ["variability", "replies.csv", *models, *decodings, "--distance", "cosine"]
    result = ambi(*command, "--report", "page.html")
    assert "Each producer minus the first" in result.stdout
    page = Path("page.html").read_text()
    assert page.count("<img") == 4
    assert "&lt;b&gt;$5 {x}" in page
    assert "<b>" not in page
    rows = list(csv.DictReader(io.StringIO(ambi(*command, "--format", "csv").stdout)))
    greedy = next(row for row in rows if row["producer"].endswith("top-k=1") and row["set"] == "M")
    assert float(greedy["mean"]) == 0
    assert float(greedy["d_mu"]) == pytest.approx(-float(rows[0]["mean"]))


def test_a_users_distance_is_one_function_in_a_file(ambi, files):
    Path("mine.py").write_text("def length(a, b):\n    return abs(len(a) - len(b))\n")
    found = records(
        ambi("variability", "replies.csv", "--distance", "mine.py:length", "--table", "pairs", "--format", "json")
    )
    assert (found[0]["distance"], found[0]["value"]) == ("length", len(UTTERANCES[1]) - len(UTTERANCES[0]))


def test_information_value_of_a_users_utterances(ambi, files, models, tiny, store):
    command = ["information-value", "unrated.csv", *models, "-n", 5]
    found = pl.DataFrame(records(ambi(*command, "--format", "json")))
    assert found["utterance"].gather_every(8).to_list() == UTTERANCES
    assert found.select((pl.col("min") <= pl.col("mean")).all(), pl.col("informativeness").is_finite().all()).row(
        0
    ) == (True, True)

    seen = []
    information_value(
        "unrated.csv",
        tiny("gpt2"),
        n=5,
        max_new_tokens=6,
        store=store,
        distance=lambda a, b: seen.append((a, b)),
        limit=1,
    )
    assert store.counts.computed == 0
    own = store.sql("SELECT text FROM generations WHERE prompt = '' OR prompt LIKE 'Is it%'")["text"]
    assert {b for a, b in seen if a == UTTERANCES[0]} == set(own)

    assert ambi(*command, "--distance", "cosine", "--report", "figures.png").exit_code == 0
    assert sorted(path.name for path in Path().glob("*.png")) == ["figures-2-convergence.png", "figures.png"]


def test_psychometrics_from_a_model_and_a_column_of_the_file(ambi, files, models):
    command = ["psychometrics", "rated.csv", *models, "-n", 40]
    found = records(ambi(*command, "--format", "json", "--report", "page.html"))
    assert [row["dimension"] for row in found] == ["surprisal", "lexical", "syntactic", "semantic"]
    assert Path("page.html").read_text().count("<img") == 2
    named = ["--predictor", "surprisal:max", "--predictor", "length", "--only", "surprisal"]
    result = ambi(*command, *named, "--table", "deltas", "--format", "json")
    assert [row["predictors"] for row in records(result)] == ["surprisal:max", "length", "surprisal:max + length"]
    assert "samples" not in result.stderr


def test_imported_alternatives_need_no_generator(ambi, files):
    assert ambi("generate", "unrated.csv", "--model", "people", "--import", "replies.csv").exit_code == 0
    command = ["information-value", "unrated.csv", "--model", "people", "-n", 4, "--distance", "lexical-1"]
    assert "--no-out-of-context" in ambi(*command).stderr
    assert {row["min"] for row in records(ambi(*command, "--no-out-of-context", "--format", "json"))} == {0}


@pytest.mark.parametrize(
    "command",
    [
        "variability single.csv --decoding unbiased --decoding top-k=2 -n 2",
        "variability single.csv --table worst -n 1",
        "information-value unrated.csv --table convergence -n 1 --no-out-of-context",
    ],
)
def test_one_reference_and_undefined_pairs_print_and_report_without_nan(ambi, files, command):
    pl.DataFrame({"context": list(REPLIES), "production": "Yes."}).write_csv("single.csv")
    pl.DataFrame({"context": list(REPLIES), "samples": [["", "No"]] * 2}).write_ndjson("empty.jsonl")
    for decoding in ("unbiased", "top-k=2"):
        imported = ambi("generate", "single.csv", "--model", "mute", "--import", "empty.jsonl", "--decoding", decoding)
        assert imported.exit_code == 0, imported.stderr
    result = ambi(*command.split(), "--model", "mute", "--distance", "lexical-3", "--report", "page.html")
    assert result.exit_code == 0, result.stderr
    assert "are empty. They are kept." in result.stderr
    assert not re.search(r"[\s>\[,]nan\b", result.stdout + Path("page.html").read_text(), re.IGNORECASE)


def test_a_context_longer_than_the_window_is_refused_or_cut(ambi, models):
    pl.DataFrame({"context": "the " * 200, "utterance": ["It is.", "Is it?"]}).write_csv("long.csv")
    command = ["information-value", "long.csv", *models, "-n", 2, "--distance", "lexical-1", "--format", "json"]
    refused = ambi(*command)
    assert refused.exit_code == 1
    assert "--truncate" in refused.stderr
    assert all(0 <= row["mean"] <= 1 for row in records(ambi(*command, "--truncate")))


def test_another_language_is_not_measured_as_english(store):
    texts = ["Viele Firmen haben bisher vorsichtig reagiert.", "Einige Unternehmen reagierten mit Vorsicht."] * 3
    data = pl.DataFrame({"context": "x", "production": texts})
    with pytest.raises(BadInput, match=r"do not look English.*--language"):
        variability(data, distance="syntactic-2", store=store)
    assert variability(data, distance="syntactic-2", language="de", store=store)["measured_with"][0].endswith("/de")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--distance", "jaccard"], "Unknown distance 'jaccard'"),
        (["--distance", "none.py:f"], "does not exist"),
        (["--language", "fr", "--model", "never-loaded"], "knows en and de, not 'fr'"),
        (["--table", "worst"], "Name one with --model"),
        (["--table", "comparison"], "at least two models or decodings"),
        (["--distance", "lexical-1", "--context", "nope"], "No context has the id 'nope'"),
        (["--distance", "lexical-1", "--model", "never-loaded", "-n", 5000], "from 1 to 2,000"),
        (["--report", "page.docx"], "must end in .html"),
    ],
)
def test_bad_options_are_refused_before_a_model_is_loaded(ambi, files, arguments, message):
    result = ambi("variability", "replies.csv", *arguments)
    assert result.exit_code == 1
    assert message in result.stderr
