import json
from pathlib import Path

import datasets
import polars as pl
import pytest

from ambiguity_nlu.api.load_data import load_data
from ambiguity_nlu.errors import BadInput

VOTES = {"Fine {x} 100%": ["yes", "yes", "yes"], 'Well, "maybe"': ["yes", "no", "yes"], "Café": ["no", "no", "no"]}
WANTED = [("Café", 0, "no", [3, 0]), ("Fine {x} 100%", 0, "yes", [0, 3]), ('Well, "maybe"', 1, "yes", [1, 2])]
LONG = [{"text": text, "Worker ID": n, "Label": vote} for text in VOTES for n, vote in enumerate(VOTES[text])]
LOOSE = {
    "exported twice": LONG + LONG[:4],
    "spelled loosely": [*LONG[:-1], LONG[-1] | {"text": "Cafe\u0301 ", "Label": " No."}],
}


def summary(source, *names, **options):
    return load_data(source, **options).rows.select(names).sort(names[0]).rows()


def csv(folder, content):
    (folder / "mine.csv").write_text(content, encoding="utf-8")
    return folder / "mine.csv"


@pytest.mark.parametrize("records", LOOSE.values(), ids=LOOSE)
def test_a_loose_export_gives_the_same_rows(records):
    assert summary(records, "text", "label", "gold", "votes") == WANTED


def test_text_reaches_the_prompt_unchanged():
    data = load_data(LONG)
    assert all(f"Text: {text}\n" in prompt for text, prompt in data.rows.select("text", "prompt").rows())
    assert all(prompt.endswith("Options: no, yes\nAnswer:") for prompt in data.rows["prompt"])


def test_label_sets(tmp_path):
    wanted = [("a", 0, "joy", ["joy"]), ("b", 1, None, ["fear", "joy"])]
    names = ("text", "label", "gold", "label_set")
    assert summary(csv(tmp_path, 'text,labels\na,joy\nb,"joy, fear"\nc,\n'), *names) == [
        *wanted,
        ("c", None, None, None),
    ]
    assert summary(csv(tmp_path, "text,joy,fear\na,1,0\nb,1,1\n"), *names, columns={"label_set": "joy,fear"}) == wanted


def test_a_single_task_label_gives_gold_alone_and_counts_rows_without_one(tmp_path):
    path = csv(tmp_path, "premise,hypothesis,label\na,x,0\nb,x,1\nc,x,2\nd,x,-1\ne,x,-\na,x,0\n")
    data = load_data(path, kind="ambiguity")
    assert data.rows.select("premise", "label", "gold").sort("premise").rows() == [
        (p, None, g) for p, g in ("a0", "b1", "c2", ("d", None), ("e", None))
    ]
    assert (data.counts["without_gold"], data.base_rate) == (2, None)


def test_a_files_own_gold_outranks_its_votes(tmp_path):
    path = csv(tmp_path, "text,votes,gold_label\na,x;x;y,Y\nb,x;x;x,-\n")
    assert summary(path, "text", "label", "gold") == [("a", 1, "y"), ("b", 0, None)]


def test_an_empty_column_is_no_evidence(tmp_path):
    assert summary(csv(tmp_path, "text,ambiguous,gold\na,1,\nb,0,\n"), "text", "label") == [("a", 1), ("b", 0)]


def test_gold_labels_with_a_few_ambiguity_labels(tmp_path):
    path = csv(tmp_path, "text,gold,ambiguous,split\na,yes,,train\nb,no,TRUE,Dev\nc,no,0,dev\n")
    rows = load_data(path, kind="ambiguity").rows.select("text", "split", "label", "gold").sort("text").rows()
    assert rows == [("a", "train", None, "yes"), ("b", "validation", 1, "no"), ("c", "validation", 0, "no")]


def test_the_users_splits_are_kept_and_validation_is_cut_from_train():
    rows = [{"text": f"t{n}", "ambiguous": n % 2, "split": "train" if n < 300 else "test"} for n in range(400)]
    splits = dict(summary([*rows, rows[0] | {"split": "test"}], "text", "split"))
    assert {text for text in splits if splits[text] == "test"} == {f"t{n}" for n in (0, *range(300, 400))}
    assert load_data(rows).own_splits
    assert 15 < list(splits.values()).count("validation") < 50


def test_a_hugging_face_dataset_brings_its_class_names_and_splits(tmp_path):
    features = {"text": datasets.Value("string"), "labels": datasets.List(datasets.ClassLabel(names=["no", "yes"]))}
    parts = {"validation": {"text": ["a"], "labels": [[1]]}, "test": {"text": ["b"], "labels": [[0, 1]]}}
    dataset = datasets.DatasetDict(
        {split: datasets.Dataset.from_dict(part, datasets.Features(features)) for split, part in parts.items()}
    )
    dataset.save_to_disk(tmp_path / "saved")
    for source in (dataset, tmp_path / "saved"):
        assert summary(source, "text", "split", "label_set") == [
            ("a", "validation", ["yes"]),
            ("b", "test", ["no", "yes"]),
        ]


def test_an_exported_config_reads_back_with_its_labels(tmp_path):
    sample = load_data("sample", folder=tmp_path).rows
    sample.write_parquet(tmp_path / "export.parquet")
    sample.drop("votes", "label_set").write_csv(tmp_path / "export.csv")
    for name in ("export.parquet", "export.csv"):
        rows = load_data(tmp_path / name, kind="ambiguity").rows
        assert rows.drop("why_undecided").equals(sample.drop("label_set"))


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        ("text,label\na,0\nb,1\n", {}, "--column ambiguous=label or --column gold=label"),
        ("text,label\na,0\nb,1\nc,-1\n", {}, "line 4, column 'label' has the label -1"),
        ("tweet,label\na,x\n", {}, "no column holds the text. It has 'tweet', 'label'"),
        ("text,mood\na,x\n", {}, "no column holds the labels"),
        ("text,label\na,x\n", {"votes": "nope"}, "no column 'nope'"),
        ("text,label\na,x\n", {"colour": "label"}, "cannot have the role 'colour'"),
        ("text,label\na,x\n\n,y\n", {}, "line 4 has no 'text'"),
        ("id,text,label\n1,a,x\n1,b,x\n", {}, "line 2 and line 3 are one item, but differ in column 'text'"),
        ("text,label,split\na,x,holdout\n", {}, "line 2 has the split 'holdout'"),
        ("text,ambiguous\na,1\nb,perhaps\n", {}, "line 3, column 'ambiguous'"),
        ("text,ambiguous\na,1\na,0\n", {}, "line 2 and line 3 .* --column label=ambiguous"),
        ("text,x,y\na,0.4,0.6\n", {"counts": "x,y"}, "not a number of votes"),
        ("text,x,y\na,1,2\nb,3,0\nc,0,3\nTotal,4,5\n", {"counts": "x,y"}, "line 5 holds the totals"),
        ('text,votes\na,"[3, 2, 0]"\nb,"[0, 0, 5]"\nc,"[1, 4, 0]"\n', {}, "--column counts=votes"),
    ],
)
def test_bad_annotations_are_refused_with_the_next_step(tmp_path, content, columns, message):
    with pytest.raises(BadInput, match=f"mine.csv: .*{message}"):
        load_data(csv(tmp_path, content), kind="ambiguity", columns=columns)


def test_a_list_of_counts(tmp_path):
    path = csv(tmp_path, 'text,votes\na,"[3, 2, 0]"\nb,"[0, 0, 5]"\n')
    wanted = [("a", 1, "0", [3, 2, 0]), ("b", 0, "2", [0, 0, 5])]
    assert summary(path, "text", "label", "gold", "votes", columns={"counts": "votes"}) == wanted


def test_prompt_files_keep_every_row_and_column(tmp_path):
    data = load_data(csv(tmp_path, "Prompt,label\n a ,x\nb,y\nb,y\n"))
    assert (data.kind, data.rows.select("id", "prompt", "label").rows()) == (
        "prompts",
        [("1", " a ", "x"), ("2", "b", "y"), ("3", "b", "y")],
    )
    data = load_data(csv(tmp_path, "q,Who\nWhy?,me\n"), templates=["{who}: {q}"])
    assert data.rows["prompt"].to_list() == ["me: Why?"]


def test_a_file_never_takes_a_configs_name(tmp_path):
    (tmp_path / "snli.txt").write_text("a\n")
    assert load_data(tmp_path / "snli.txt").name == "snli.txt"


@pytest.mark.parametrize(
    "content",
    [
        'context,production\nHi,"a, b"\nBye,[c]\nHi,"a, b"\n',
        'source,ref1,ref2\nHi,"a, b","a, b"\nBye,[c],\n',
        'context,references\nHi,"[""a, b"", ""a, b""]"\nBye,"[\'[c]\']"\n',
    ],
)
def test_productions_in_any_layout_keep_their_duplicates(tmp_path, content):
    data = load_data(csv(tmp_path, content))
    assert data.rows.select("context", "productions", "producer").rows() == [
        ("Hi", ["a, b", "a, b"], "human"),
        ("Bye", ["[c]"], "human"),
    ]


@pytest.mark.parametrize(
    "content",
    [
        "context;utterance;rater;rating;freq\nHi;a;1;4,5;7\nHi;b;1;1;8\nHi;a;2;2;7\nHi;b;2;NA;8\n",
        "context,utterance,rating_1,rating_2,freq\nHi,a,4.5,2,7\nHi,b,1,,8\n",
        'context,utterance,ratings,freq\nHi,a,"[4.5, 2]",7\nHi,b,1,8\n',
    ],
)
def test_ratings_in_any_layout_keep_each_rating_and_the_items_columns(tmp_path, content):
    rows = load_data(csv(tmp_path, content)).rows
    assert rows.select("judgements", "response", "freq").rows() == [([4.5, 2], 3.25, "7"), ([1], 1, "8")]
    assert (rows["context_id"].n_unique(), "rater" in rows.columns) == (1, False)


def test_reading_times_stay_aligned_with_their_words(tmp_path):
    record = {"context": ["A", "B"], "utterance": "a", "times": [600, None, 300], "words_fixated": [3, 9, 1]}
    (path := tmp_path / "mine.jsonl").write_text(json.dumps(record))
    data = load_data(path)
    assert data.rows.select("context", "judgements", "controls", "response").rows() == [
        ("A\nB", [600, 300], [3, 1], 250)
    ]
    assert data.measure == "reading-time"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('context,utterance,ratings\nHi,a,"4,5"\n', "one number or two"),
        ('context,utterance,times,words_fixated\nHi,a,"1; 2",3\n', "line 2 needs one positive number of words"),
        ("context,production\nHi,a\nTotal,\n", "line 3 has a context with no"),
        ("context,production,producer\nHi,a,me\nHi,b,gpt\n", "several producers"),
        ("id,context,production\n1,Hi,a\n2,Hi,b\n", "may number the rows"),
    ],
)
def test_bad_language_data_is_refused(tmp_path, content, message):
    with pytest.raises(BadInput, match=message):
        load_data(csv(tmp_path, content))


def test_a_built_file_is_a_config_like_any_other(ambi, tmp_path):
    pl.DataFrame(LONG).rename({"text": "tweet"}).write_csv("my tweets.csv")
    Path("de.csv").write_text("context,production\nHi,Hallo\n")
    assert ambi("build", "my tweets.csv", "--column", "text=tweet", "--no-balance").exit_code == 0
    assert ambi("build", "de.csv", "--task", "translation", "--language", "de").exit_code == 0
    assert load_data("my-tweets").rows.select("text", "label", "gold", "votes").sort("text").rows() == WANTED
    assert "Translate to German: Hi" in load_data("de", templates=["all"]).rows["prompt"]
    loaded = datasets.load_dataset("ambiguity-nlu", "de", split="test", cache_dir=str(tmp_path / "hf"))
    assert loaded[0]["productions"] == ["Hallo"]
