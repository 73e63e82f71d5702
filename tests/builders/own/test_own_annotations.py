"""Annotations as people keep them: read rightly, or refused with the option that settles them."""

import json
from pathlib import Path

import polars as pl
import pytest

from ambiguity_nlu.api.load_data import load_data
from ambiguity_nlu.api.probe import probe
from ambiguity_nlu.builders.door import Door
from ambiguity_nlu.builders.scheme import Scheme
from ambiguity_nlu.builders.splits import balanced
from ambiguity_nlu.errors import BadInput

WIDE = "text,rater_1,rater_2,rater_3\n"


@pytest.fixture
def read(tmp_path):
    def annotated(content, scale=None, labels=None, **columns):
        path = tmp_path / ("mine.csv" if isinstance(content, str) else "mine.jsonl")
        path.write_text(content if isinstance(content, str) else "\n".join(map(json.dumps, content)), encoding="utf-8")
        return Door(columns=columns, scheme=Scheme(scale, labels)).annotated(path)

    return annotated


def labels_of(data):
    return data.rows["label"].to_list()


def test_minus_one_is_a_rating_on_a_scale_with_other_negatives(read):
    data = read(WIDE + "a,-1,-1,4\nb,-1,-1,-1\nc,-4,−4,-4.0\nd,2,2,-1\n")
    assert (labels_of(data), data.task_labels, data.left_out) == ([1, 0, 0, 1], ["-4", "-1", "2", "4"], {})


def test_the_user_settles_minus_one_beside_other_numbers(read):
    content = WIDE + "a,-1,1,1\nb,0,0,2\n"
    with pytest.raises(BadInput, match=r"line 2, column 'rater_1' .* --labels=-1,0,1,2 or --labels 0,1,2"):
        read(content)
    assert read(content, labels="-1..2").rows["votes"][0].to_list() == [1, 0, 2, 0]
    assert list(read(content, labels="0,1,2").left_out.values()) == [1]


@pytest.mark.parametrize("cast", [str, int])
def test_an_object_of_annotators(read, cast):
    votes = {"a": (2, 2, 2), "b": (0, 2, 0), "c": (0, 0, 0)}
    data = read([{"text": t, "annotations": {f"Ann{n}": cast(x) for n, x in enumerate(v)}} for t, v in votes.items()])
    assert (labels_of(data), data.task_labels, data.own_columns) == ([0, 1, 0], ["0", "2"], [])
    assert data.annotations["annotator"].to_list() == ["Ann0", "Ann1", "Ann2"] * 3


def test_an_object_of_numbers_with_two_readings(read):
    records = [{"text": "a", "votes": {"kim": 2, "lee": 2}}, {"text": "b", "votes": {"kim": 0, "lee": 3}}]
    with pytest.raises(BadInput, match="--column counts=votes or --column by_annotator=votes"):
        read(records)
    assert (labels_of(read(records, by_annotator="votes")), labels_of(read(records, counts="votes"))) == (
        [0, 1],
        [1, 0],
    )


def test_a_null_count_is_none(read):
    data = read([{"text": "a", "votes": {"no": 4.0, "yes": None}}, {"text": "b", "votes": {"no": 2.0, "yes": 2.0}}])
    assert data.rows.select("votes", "label").rows() == [([4, 0], 0), ([2, 2], 1)]


def test_raters_who_choose_the_same_set_agree(read):
    content = "text,who,x,y\nalone,r1,1,1\nsame,r1,1,1\nsame,r2,1,1\napart,r1,1,0\napart,r2,1,1\n"
    data = read(content, label_set="x,y", annotator="who")
    assert data.rows.select("label", "why_undecided").rows() == [(None, "one annotation only"), (0, None), (1, None)]


def test_one_annotator_can_give_two_labels(read):
    data = read(WIDE + 'a,cat,"dog, cat",dog\nb,"cat,dog","[""dog"", ""cat""]",cat|dog\n')
    assert (data.task_labels, labels_of(data)) == (["cat", "dog"], [1, 0])
    assert data.annotations["labels"].to_list()[:3] == [["cat"], ["cat", "dog"], ["dog"]]


def test_a_comma_can_be_part_of_a_label(read):
    assert read(WIDE + 'a,"rude, but fair",kind,kind\n').task_labels == ["kind", "rude, but fair"]
    content = WIDE + 'a,"yes, mostly",yes,no\n'
    with pytest.raises(BadInput, match="one label or several"):
        read(content)
    assert read(content, labels="no;yes, mostly;yes").rows["votes"].to_list() == [[1, 1, 1]]


def test_a_row_for_each_label_of_a_set(read):
    content = "text,rater,label\na,r1,x\na,r1,y\na,r2,y\na,r2,x\n"
    with pytest.raises(BadInput, match=r"line 3 gives an item a second label from 'r1'.* label_set=label"):
        read(content)
    assert labels_of(read(content, label_set="label")) == [0]


def test_any_top_label_under_sixty_percent_is_ambiguous(read):
    data = read("text,votes\na,w;x;y;z\nb,w;w;x;y\nc,w;w;w;x\nd,w;w;w;w\ne,w;w\nf,\n")
    assert labels_of(data) == [1, 1, None, 0, None, None]
    reasons = ["between clear and ambiguous", "agreed, but by fewer than 4 annotations", "no annotation"]
    assert data.rows["why_undecided"].drop_nulls().to_list() == reasons


@pytest.mark.parametrize("scale", ["ordinal", "interval"])
def test_on_a_scale_disagreement_is_distance(read, scale):
    content = "text,votes\nnear,7;7;7;6;6\nfar,7;7;7;7;1\n"
    assert labels_of(read(content)) == [1, None]
    data = read(content, scale)
    assert labels_of(data) == [0, 1]
    assert data.rows["spread"].to_list() == pytest.approx([0.24**0.5, 2.4])


def test_words_on_a_scale_need_their_order(read):
    content = WIDE + "a,Low,High,low\nb,mid,mid,mid\n"
    with pytest.raises(BadInput, match="lowest to highest with --labels"):
        read(content, "ordinal")
    data = read(content, "ordinal", ["Low", "Mid", "High"])
    assert data.rows.select("votes", "gold", "label").rows() == [([2, 0, 1], "Low", 1), ([0, 3, 0], "Mid", 0)]


def test_an_interval_scale_takes_any_number(read):
    data = read([{"id": n // 2, "rater": n % 2, "label": f"{n},5"} for n in range(1200)], "interval")
    assert (data.label_values[:2], data.rows["votes"].count(), set(data.rows["spread"])) == ([0.5, 1.5], 0, {0.5})


def test_names_and_the_question_reach_the_prompts():
    records = [{"text": "a", "votes": [0, 1, 1], "gold": 1}, {"text": "b", "votes": [0, 0, 0], "gold": 0}]
    data = load_data(records, labels={1: "Rude", 0: "Polite"}, question="Is {it} rude?")
    assert data.rows.select("gold", "votes").rows() == [("Rude", [2, 1]), ("Polite", [0, 3])]
    assert all("Is {it} rude?" in p and p.endswith("Options: Rude, Polite\nAnswer:") for p in data.rows["prompt"])
    assert len({template.text for template in data.templates.values()}) == 6


def test_every_item_stays_in_order_with_its_own_columns(read):
    data = read("id,text,rater,label,topic,secs,Prompt_Hash\n9,z,r1,x,tea,3,h\n2,a,r1,y,jam,4,i\n9,,r2,y,tea,5,h\n")
    assert data.rows.select("id", "text", *data.own_columns).rows() == [("9", "z", "tea", "h"), ("2", "a", "jam", "i")]
    assert data.own_columns == ["topic", "file_Prompt_Hash"]
    assert data.annotations.select("id", "annotator", "secs").rows() == [
        ("9", "r1", "3"),
        ("9", "r2", "5"),
        ("2", "r1", "4"),
    ]


def test_rows_with_the_same_text_stay_apart_where_a_row_is_an_item(read):
    data = read(WIDE + "lol,x,x,x\nlol,y,y,y\n")
    assert (labels_of(data), data.rows["id"].n_unique()) == ([0, 0], 2)
    joined = read(WIDE + "lol,x,x,y\nlol,x,x,y\n", id="text")
    assert joined.rows.select("text", "votes").rows() == [("lol", [4, 2])]


def test_ids_that_number_the_rows_are_not_items(read):
    data = read("id,text,rater,label\n1,a,r1,x\n2,a,r2,y\n3,b,r1,x\n4,b,r2,x\n")
    assert (labels_of(data), data.annotations["file_id"].to_list()) == ([1, 0], ["1", "2", "3", "4"])


def test_a_row_of_votes_exported_twice_counts_once(read):
    data = read("id," + WIDE + "1,a,x,x,y\n2,b,x,x,x\n1,a,x,x,y\n")
    assert (data.rows["votes"].to_list(), list(data.left_out.values())) == ([[2, 1], [3, 0]], [3])


def test_a_cell_can_be_said_to_be_no_label(read):
    for labels in ("Skip=", "1..3,skip="):
        data = read(WIDE + "a,1,2,3e+00\nb,skip,2,#DIV/0!\n", "ordinal", labels)
        assert (data.task_labels, list(data.left_out.values())) == (["1", "2", "3"], [2])


def test_annotators_who_mostly_agree_are_not_counts(read):
    votes = [{"kim": 1, "lee": int(n > 0)} for n in range(20)]
    with pytest.raises(BadInput, match="by_annotator"):
        read([{"votes": each} for each in votes])
    assert read([{"votes": {who: str(each[who]) for who in each}} for each in votes]).task_labels == ["0", "1"]
    assert read([{"votes": {"tea": n % 4, "jam": 3 - n % 4}} for n in range(8)]).task_labels == ["jam", "tea"]


def test_minus_is_a_label_beside_plus(read):
    assert read(WIDE + "a,+,-,-\n").rows["votes"].to_list() == [[1, 2]]


def test_a_rejected_row_is_left_out_or_pointed_out(read, capsys):
    rows = "a,r1,x,Approved\na,r2,x,Approved\na,r3,y,Rejected\n"
    assert labels_of(read("text,rater,label,assignment_status\n" + rows)) == [0]
    assert labels_of(read("text,rater,label,status\n" + rows)) == [1]
    assert "'status' is 'rejected'" in capsys.readouterr().err


def test_ratings_serve_as_labels(read):
    assert read("text,rater,rating\na,r1,1\na,r2,5\n", "interval").rows["spread"].to_list() == [2]


def test_agreement_needs_no_text(read):
    assert labels_of(read("item,coder,label\n1,a,x\n2,a,x\n1,b,y\n2,b,x\n")) == [1, 0]
    assert labels_of(read("a,b\nx,y\nx,x\n", votes="a,b")) == [1, 0]


def test_it_says_the_roles_and_what_it_left_out(read, capsys):
    read("tweet,rater,label,note\na,r1,x,n\na,r1,x,n\na,r2,NA,n\na,r3,y,n\n", text="tweet")
    said = capsys.readouterr().err
    for part in ("text from 'tweet'; label from 'label'; annotator from 'rater'", "no role: 'note'"):
        assert part in said
    assert "Left out: 1 annotation with no label (empty, NA or the like); 1 repeat of" in said


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        ("text,ann1,ann2,annotated_on\na,x,x,today\n", {"votes": "ann*"}, "also 'annotated_on'"),
        ("text,jo,al,day\na,x,x,2031-05-06\n", {"votes": "jo,al,day"}, "column 'day' cannot hold votes: it has dates"),
        ("text,a_jo,a_al,a_secs\na,x,y,12\n", {"votes": "a_*"}, "column 'a_secs' cannot hold votes: it has numbers"),
        ("text,rater,day\na,r,2031-05-06\n", {"label": "day"}, "column 'day': .* dates or free text"),
        ("text,rater,rudeness\na,r1,1\na,r2,5\n", {}, "'rudeness'; name one with --column label=NAME"),
        ("text,x\na,b\n", {"label": "text", "text": "text"}, "column 'text' cannot be both"),
        ("text,x,y\na,1,4\n", {"label_set": "x,y"}, "line 2, column 'y'.* --column counts="),
        ("text,x,y\na,999999999,1\n", {"counts": "x,y"}, "over the limit of 20,000,000"),
        ("text,votes,gold\na,x;y,x\nb,x;x,z\n", {}, "line 3, column 'gold': 'z' is not one of the labels"),
        ("text,votes,annotators\na,x;y,jo;al\nb,x;y,jo\n", {}, "line 3 does not have one of 'annotators'"),
        ("text,rater,label,group\na,r1,x,g\na,r2,x,h\n", {}, "line 2 and line 3 .* column 'group'"),
        ("text,labels\na,x;x;y\n", {}, "--column votes=labels or --column label_set=labels"),
        ('text,label\na,"[""x"", ""y""]"\n', {}, "--column votes=label or --column label_set=label"),
        (WIDE + "a,1,2,1\nb,5,5,5\nc,2,2,1\nSum,8,9,7\n", {}, "line 5 holds the totals"),
        (WIDE + "a,1,2,3\nb,about 2,2,2\n", {}, "line 3, column 'rater_1': 'about 2' stands among numbers"),
        ("text,a_jo,a_al,a_note\na,x,y,hard\nb,y,x,\n", {"votes": "a_*"}, "column 'a_note' .* none of the labels"),
        ("rater,label\nr1,x\nr2,x\n", {}, "no column holds the items"),
        (WIDE + 'a,"1,5",1,5\n', {}, "one number or two labels"),
        (WIDE + "a,0,1,1\n", {"labels": "no,yes"}, "'0' is not among --labels .*0=NAME"),
        (WIDE + "a,x,y,x\n", {"labels": "x,y", "scale": "interval"}, "needs labels that are numbers"),
        (WIDE + "a,x,y,x\n", {"labels": "x,X,y"}, "repeats a label"),
    ],
)
def test_what_cannot_be_is_refused_by_name(read, content, columns, message):
    with pytest.raises(BadInput, match=message):
        read(content, **columns)


SKEWED = [{"text": f"t{n}", "votes": ["x"] * 3 + list("xy"[n % 5 == 0] + "xy"[n % 5 < 2])} for n in range(300)]


def test_loading_balances_nothing_and_building_balances_training_rows_alone(ambi):
    whole = load_data(SKEWED)
    assert whole.rows["text"].to_list() == [row["text"] for row in SKEWED]
    Path("mine.json").write_text(json.dumps(SKEWED))
    assert "--no-balance" in ambi("build", "mine.json").stderr
    built = load_data("mine")
    train, held_out = built.rows.filter(split="train"), built.rows.filter(pl.col("split") != "train")
    assert train["id"].equals(balanced(whole.rows.filter(split="train"), ["text"])["id"])
    assert (train["label"].mean(), train["label"].null_count()) == (0.5, 0)
    assert set(held_out["id"]) == set(whole.rows.filter(pl.col("split") != "train")["id"])
    assert built.rows.height + sum(built.left_out.values()) == 300
    again = load_data("mine", every_item=True)
    assert (again.name, again.rows.height, again.annotations.equals(whole.annotations)) == ("mine-all", 300, True)
    ambi("build", "mine.json", "--no-balance")
    assert load_data("mine").rows.height == 300


def test_a_file_that_tunes_or_tests_a_probe_is_used_whole(store, tiny):
    def table(name, every):
        return pl.DataFrame(
            {"text": [f"{name} {n}" for n in range(100)], "ambiguous": [n % every == 0 for n in range(100)]}
        )

    held_out = {"tune_on": table("tune", 10), "test_on": table("test", 10)}
    found = probe(
        table("train", 2), tiny("gpt2"), **held_out, layers=[1], seeds=1, epochs=1, entropy=False, store=store
    )
    assert sorted(found.predictions["config"].value_counts()["count"])[-2:] == [100, 100]


def test_any_column_can_be_a_target_without_annotations(capsys):
    records = [{"text": f"t{n}", "label": n % 2 if n else None, "group": f"g{n // 4}"} for n in range(80)]
    rows = Door(target="Label").open(records, "ambiguity").rows
    assert rows["target"].to_list() == [row["label"] for row in records]
    assert (rows["label"].count(), rows.select("group", "split").n_unique(), rows["split"].n_unique()) == (0, 20, 3)
    assert "  80 items.\n" in capsys.readouterr().err


def test_a_table_as_given_keeps_blank_texts_and_every_column(tmp_path):
    records = [{"id": 1, "post": " a ", "meta": {"by": "jo"}}, {"id": 1, "post": None, "meta": {"by": "al"}}]
    (tmp_path / "new.json").write_text(json.dumps(records))
    data = Door(columns={"text": "post"}).as_given(tmp_path / "new.json")
    assert (data.table.columns, data.table["post"].to_list()) == (["id", "post", "meta"], [" a ", None])
    assert (data.rows["text"].to_list(), data.rows["id"].to_list()) == ([" a ", None], ["1", "2"])
