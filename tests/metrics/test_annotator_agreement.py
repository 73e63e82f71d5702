import json
import math

import krippendorff
import numpy as np
import polars as pl
import pytest

from ambiguity_nlu import agreement
from ambiguity_nlu.errors import BadInput


def table(*items, **own):
    """Each item is a string with a character for each annotator's label, and a space where they gave none."""
    rows = [
        {"text": f"item {number}", "annotator": f"r{rater}", "label": label} | {key: own[key][number] for key in own}
        for number, labels in enumerate(items)
        for rater, label in enumerate(labels)
        if label != " "
    ]
    return pl.DataFrame(rows)


@pytest.mark.parametrize("seed", range(6))
def test_a_table_with_gaps_gives_the_krippendorff_packages_alphas(seed):
    random = np.random.default_rng(seed)
    matrix = random.choice([-2, 0, 1, 10, np.nan], (4, 30))
    raters, items = np.nonzero(~np.isnan(matrix))
    rows = pl.DataFrame({"id": items, "annotator": raters, "label": matrix[raters, items].astype(int)})
    found = agreement(rows.sample(fraction=1, shuffle=True, seed=seed), scale="ordinal").row(0, named=True)
    for level in ("nominal", "ordinal", "interval"):
        assert found[f"alpha_{level}"] == pytest.approx(krippendorff.alpha(matrix, level_of_measurement=level))
    assert found["alpha_low"] < found["alpha"] == found["alpha_ordinal"] < found["alpha_high"]
    assert (found["annotations"], found["annotators"], found["fleiss_kappa"]) == (len(items), 4, None)
    assert found["clear"] + found["ambiguous"] + found["undecided"] == found["items"] == len(set(items))


def test_items_keep_their_own_columns_and_come_most_disputed_first():
    items = agreement(
        table("yyyyy", "yyyyn", "nnyyn", "y    ", topic=list("abcd"), entropy=[1, 2, 3, 4]), table="items"
    )
    assert items.select("topic", "file_entropy", "votes", "label", "votes_y").rows() == [
        ("c", 3, "n 3, y 2", "ambiguous", 2),
        ("b", 2, "y 4, n 1", None, 4),
        ("a", 1, "y 5", "clear", 5),
        ("d", 4, "y 1", None, 1),
    ]
    assert items["entropy"][0] == pytest.approx(-0.6 * math.log(0.6) - 0.4 * math.log(0.4))
    assert items["why_undecided"].is_null().equals(items["label"].is_not_null(), check_names=False)


def test_on_a_scale_disagreement_is_distance():
    ratings = table("11122", "11115", "33333", "44444")
    assert agreement(ratings, table="items")["votes"][0] == "1 ×3, 2 ×2"
    items = agreement(ratings, table="items", scale="interval")
    assert items.select("votes", "spread").row(0) == ("1 ×4, 5 ×1", pytest.approx(1.6))


def test_words_on_a_scale_follow_the_order_given():
    words = table("ll", "lm", "hh", "mh", "mm", "lh")
    found = agreement(words, scale="ordinal", labels="l,m,h").row(0, named=True)
    numbers = agreement(words.with_columns(pl.col("label").replace({"l": "1", "m": "2", "h": "3"})))
    assert (found["alpha"], found["alpha_interval"]) == (pytest.approx(numbers["alpha_ordinal"][0]), None)


def test_annotators_who_give_the_same_set_agree():
    rows = [{"text": text, "annotator": rater, "labels": ["joy", "fear"]} for text in "ab" for rater in "pq"]
    rows += [{"text": "c", "annotator": rater, "labels": ["anger"]} for rater in "pq"]
    summary, items = agreement(rows, table=["summary", "items"])
    assert (summary["alpha"][0], items["entropy"].sum(), items["votes"][0]) == (1, 0, "fear + joy 2")


def test_each_annotator_is_compared_with_the_others_alone():
    found = agreement(table("113", "224", "335", " 4 "), table="annotators", scale="interval")
    assert found.select("annotator", "annotations", "compared", "agreement", "distance", "bias").rows() == [
        ("r2", 3, 3, 0, 2, 2),
        ("r0", 3, 3, 0.5, 1, -1),
        ("r1", 4, 3, 0.5, 1, -1),
    ]


def test_votes_without_names_have_no_table_of_annotators():
    with pytest.raises(BadInput, match="annotator=NAME"):
        agreement([{"text": "a", "votes": ["x", "y"]}], table="annotators")


@pytest.mark.parametrize(
    ("items", "finding"),
    [
        (["y", "n"], "No item has two"),
        (["yy", "yy"], "undefined"),
        (["yn"], "alpha is 0.00,"),
        (["yy", "nn"], "is 1.00"),
    ],
)
def test_the_command_and_its_report_say_what_was_found(ambi, tmp_path, items, finding):
    table(*items).write_csv("votes.csv")
    assert finding in " ".join(ambi("agreement", "votes.csv", "--report", "r.html").stdout.split())
    assert finding in (tmp_path / "work" / "r.html").read_text()
    listed = json.loads(ambi("agreement", "votes.csv", "--table", "items", "--format", "json").stdout)
    assert len(listed) == len(items)


@pytest.mark.parametrize("own", [False, True], ids=["catalog", "own file"])
def test_the_known_values_of_real_corpora(sources, own):
    summary, items = agreement(sources / "md-agreement" if own else "md-agreement", table=["summary", "items"])
    assert summary.select("items", "annotators").row(0) == (10_753, 819)
    assert summary.select("alpha", "fleiss_kappa").row(0) == pytest.approx((0.3587, 0.3587), abs=5e-5)
    assert ((items["entropy"] > 0).sum(), items["votes"].str.contains("3, .*2$").sum()) == (6218, 3062)

    if own:
        (file,) = (sources / "popquorn").iterdir()
        summary = agreement(file, columns={"label": "offensiveness", "annotator": "user_id"}, scale="ordinal")
    else:
        summary = agreement("popquorn")
    assert summary.select("items", "annotators", "annotations").row(0) == (1500, 262, 13_036)
    alphas = summary.select("alpha_nominal", "alpha_ordinal", "alpha_interval").row(0)
    assert alphas == pytest.approx((0.1339, 0.2865, 0.2872), abs=5e-5)
