"""One set of annotations reads back as the same record, in every layout and format."""

import csv
import gzip
import json
from collections import Counter

import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from ambiguity_nlu.builders.door import Door

PEOPLE, LABELS = ("rater_1", "rater_2", "rater_3"), ("fear", "joy", "none")
TEXTS = st.text('ab ,;"\n{}é', min_size=1, max_size=8).map(lambda text: f"t{text}.")
VOTES = st.dictionaries(st.sampled_from(PEOPLE), st.sampled_from(LABELS), min_size=2).map(
    lambda v: dict(sorted(v.items()))
)


def choice(label):
    return [{"from_name": "mood", "to_name": "text", "type": "choices", "value": {"choices": [label]}}]


def each_item(cells):
    return lambda items: [{"text": text} | cells(votes) for text, votes in items.items()]


def each_vote(cells):
    return lambda items: [
        cells(number, text, who, votes[who])
        for who in PEOPLE
        for number, (text, votes) in enumerate(items.items())
        if who in votes
    ]


NAMED = {
    "long": (each_vote(lambda n, text, who, label: {"Text": text, "Worker ID": who, "Label": label.upper()}), {}),
    "long with ids": (each_vote(lambda n, text, who, label: {"id": n, "text": text, "rater": who, "label": label}), {}),
    "mturk": (
        each_vote(lambda n, text, who, label: {"HITId": n, "WorkerId": who, "Input.post": text, "Answer.mood": label}),
        {},
    ),
    "ticks": (
        each_vote(lambda n, text, who, label: {"text": text, "rater": who} | {x: int(x == label) for x in LABELS}),
        {"label_set": LABELS},
    ),
    "wide": (each_item(lambda votes: {who: votes.get(who) for who in PEOPLE}), {}),
    "paired": (
        each_item(
            lambda votes: {
                f"{stem}{n}": who if stem == "worker" else votes.get(who)
                for n, who in enumerate(PEOPLE)
                for stem in ("worker", "label")
            }
        ),
        {},
    ),
    "lewidi 2023": (each_item(lambda v: {"annotations": ",".join(v.values()), "annotators": ",".join(v)}), {}),
    "lewidi 2025": (each_item(lambda votes: {"annotations": votes, "annotators": ",".join(votes)}), {}),
    "objects": (each_item(lambda v: {"annotations": [{"annotator": who, "label": v[who]} for who in v]}), {}),
    "label studio": (
        lambda items: [
            {"data": {"text": text}, "annotations": [{"completed_by": who, "result": choice(v[who])} for who in v]}
            for text, v in items.items()
        ],
        {},
    ),
}
UNNAMED = {
    "list": (each_item(lambda votes: {"votes": list(votes.values())}), {}),
    "joined": (each_item(lambda votes: {"votes": "; ".join(votes.values())}), {}),
    "counter": (each_item(lambda votes: {"label_counter": Counter(votes.values())}), {}),
    "counts": (each_item(lambda v: {f"n_{x}": list(v.values()).count(x) for x in LABELS}), {"counts": "n_*"}),
}


def flat(records):
    rows = [{k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in each.items()} for each in records]
    return pl.DataFrame(rows, infer_schema_length=None)


def write_semicolons(records, path):
    frame = flat(records)
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        file.write("My study\r\n\r\n")
        csv.writer(file, delimiter=";").writerows([frame.columns, *frame.rows()])


FORMATS = {
    "a.csv": lambda records, path: flat(records).write_csv(path),
    "b.csv": write_semicolons,
    "a.tsv": lambda records, path: flat(records).write_csv(path, separator="\t"),
    "a.xlsx": lambda records, path: flat(records).write_excel(path),
    "a.parquet": lambda records, path: pl.DataFrame(records, infer_schema_length=None).write_parquet(path),
    "a.json": lambda records, path: path.write_text(json.dumps(records, indent=1)),
    "a.jsonl.gz": lambda records, path: path.write_bytes(gzip.compress("\n".join(map(json.dumps, records)).encode())),
}


@pytest.mark.parametrize("layout", NAMED | UNNAMED)
@settings(max_examples=2, phases=[Phase.generate], derandomize=True, deadline=None)
@given(items=st.dictionaries(TEXTS, VOTES, min_size=3, max_size=6))
def test_every_layout_in_every_format_gives_the_same_record(tmp_path_factory, layout, items):
    shaped, columns = (NAMED | UNNAMED)[layout]
    wanted = Counter(
        (text, who if layout in NAMED else None, label) for text in items for who, label in items[text].items()
    )
    for name, write in FORMATS.items():
        write(shaped(items), path := tmp_path_factory.getbasetemp() / name)
        data = Door(columns=columns).annotated(path)
        record = data.annotations.join(data.rows.select("id", "text"), "id")
        assert Counter(record.select("text", "annotator", pl.col("labels").list.item()).rows()) == wanted, name
        for text, votes, label in data.rows.select("text", "votes", "label").rows():
            given_labels = list(items[text].values())
            assert votes == [given_labels.count(each) for each in data.task_labels]
            assert (label == 1) == (len(set(given_labels)) > 1)
