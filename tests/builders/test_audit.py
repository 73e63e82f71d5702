import json
import random
from dataclasses import replace
from pathlib import Path

import polars as pl

from ambiguity_nlu.api.load_data import load_data
from ambiguity_nlu.builders.audit_checks import audit, audited


def table(rate=0.5, size=1200):
    draw = random.Random(0)

    def sentence():
        return " ".join(f"w{draw.randrange(60)}" for _ in range(draw.randint(4, 9)))

    return pl.DataFrame(
        {
            "premise": sentence(),
            "hypothesis": sentence(),
            "source": draw.choice("ab"),
            "ambiguous": draw.random() < rate,
        }
        for _ in range(size)
    )


def findings(rows):
    return " ".join(load_data(rows, kind="ambiguity").audit["findings"])


def test_random_labels_pass():
    found = load_data(table()).audit
    assert found["passed"]
    assert set(found["shortcuts"]) == {"source", "length", "tfidf:premise", "tfidf:hypothesis", "tfidf:all"}
    assert all(0.4 < accuracy < 0.6 for accuracy in found["shortcuts"].values())


def test_each_planted_shortcut_is_found():
    ambiguous, hypothesis = pl.col("ambiguous"), pl.col("hypothesis")
    found = findings(table().with_columns(source=ambiguous.cast(pl.String)))
    assert "`source` gets 100.0%" in found
    assert "with the source true are ambiguous" in found
    found = findings(
        table().with_columns(hypothesis=hypothesis + pl.when(ambiguous).then(pl.lit(" aa")).otherwise(pl.lit(" bb")))
    )
    assert "`tfidf:hypothesis`" in found
    assert not any(name in found for name in ("`tfidf:premise`", "`length`", "`source`"))
    assert "`length`" in findings(
        table().with_columns(hypothesis=pl.when(ambiguous).then(hypothesis + "!" * 80).otherwise(hypothesis))
    )


def test_a_template_that_follows_the_label_is_found():
    data = load_data(table())
    rows = data.rows.with_columns(template=pl.format("nli-{}", pl.col("label") + 1))
    assert "with the template nli-2 are ambiguous" in audited(replace(data, rows=rows)).audit["findings"][0]


def test_a_majority_class_is_no_shortcut():
    data = load_data(table())
    skewed = data.rows.filter((pl.col("label") == 0) | (pl.int_range(pl.len()) % 8 == 0))
    assert audited(replace(data, rows=skewed)).audit["passed"]


def test_leaks_across_splits_and_datasets():
    rows = table(size=40).with_columns(split=pl.Series(["train"] * 26 + ["dev"] * 4 + ["test"] * 10), label=pl.lit("x"))
    rows = rows.drop("ambiguous").with_columns(premise=pl.Series([*rows["premise"][:37], *rows["premise"][:3]]))
    data = load_data(rows)
    assert data.audit["findings"] == ["3 of 10 test rows share their group with train."]
    other = replace(data, name="other", rows=data.rows.tail(4).with_columns(split=pl.lit("train")))
    shared = audit([data], [other]).filter(check="overlap")["finding"]
    assert shared[0] == "4 of 10 test rows are also in the train split of other."


def test_the_command_and_the_card(ambi):
    table().with_columns(source=pl.col("ambiguous").replace_strict({True: "<b>|x", False: "b"})).write_csv("mine.csv")
    result = ambi("audit", "mine.csv", "--format", "json")
    assert result.exit_code == 0
    assert [row["value"] for row in json.loads(result.stdout) if row["subject"] == "source"] == [1.0]
    assert [ambi("audit", name, "--strict").exit_code for name in ("mine.csv", "sample")] == [1, 0]
    ambi("build", "mine.csv")
    card = Path("ambiguity-nlu/mine/README.md").read_text()
    assert "| shortcut | source |" in card
    assert r"| test: \<b\>\|x |" in card
