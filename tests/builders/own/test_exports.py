import json

import polars as pl
import pytest

from ambiguity_nlu.api.load_data import load_data
from ambiguity_nlu.errors import BadInput


def saved(folder, name, records):
    if name.endswith(".csv"):
        pl.DataFrame(records).write_csv(folder / name)
    else:
        (folder / name).write_text(json.dumps(records))
    return folder / name


def assignment(hit, worker, answers, status="Approved"):
    return {"HITId": hit, "WorkerId": worker, "AssignmentStatus": status, "Input.post": f"Post {hit}"} | answers


@pytest.mark.parametrize("spelled", [str, str.upper])
def test_a_rejected_assignment_does_not_vote(tmp_path, spelled):
    rows = [("a", "w1", "Calm"), ("a", "w2", "Calm"), ("b", "w1", "Calm"), ("b", "w2", "Angry")]
    rows = [assignment(hit, who, {"Answer.tone": label}) for hit, who, label in rows]
    rows += [assignment(hit, "w3", {"Answer.tone": "Angry"}, "Rejected") for hit in "ac"]
    data = load_data(saved(tmp_path, "batch.csv", [{spelled(key): row[key] for key in row} for row in rows]))
    assert data.rows.select("id", "text", "label").rows() == [("a", "Post a", 0), ("b", "Post b", 1)]
    assert data.left_out == {"rejected assignments": 2, "items whose assignments were all rejected": 1}


def test_an_input_named_label_is_not_an_answer(tmp_path):
    rows = [assignment("a", who, {"Input.label": "x", "Answer.tone": who, "Answer.sure": "yes"}) for who in "vw"]
    path = saved(tmp_path, "batch.csv", rows)
    with pytest.raises(BadInput, match=r"'Answer.tone', 'Answer.sure'. Name one with --column label="):
        load_data(path)
    assert load_data(path, columns={"label": "tone", "text": "post"}).task_labels == ["v", "w"]


@pytest.mark.parametrize(
    ("answer", "columns"),
    [
        (lambda x: {"Answer.taskAnswers": json.dumps([{"tone": {"label": x}}])}, {}),
        (lambda x: {"Answer.taskAnswers": json.dumps([{"tone": {"calm": x == "calm", "sad": x == "sad"}}])}, {}),
        (lambda x: {"Answer.calm.on": x == "calm", "Answer.sad.on": x == "sad"}, {"label_set": "Answer.*"}),
    ],
)
def test_mturks_forms(tmp_path, answer, columns):
    rows = [assignment("a", f"w{n}", answer(label)) for n, label in enumerate(["calm", "sad", "sad"])]
    data = load_data(saved(tmp_path, "batch.csv", rows), columns=columns)
    assert (data.task_labels, data.rows["votes"].to_list()) == (["calm", "sad"], [[1, 2]])


def annotation(who, cancelled=False, **values):
    results = [{"from_name": name, "to_name": "post", "value": value} for name, value in values.items()]
    return {"completed_by": {"id": who, "email": "a@example.org"}, "was_cancelled": cancelled, "result": results}


def test_label_studio_with_several_questions_and_skips(tmp_path):
    first = annotation(1, tone={"choices": ["Calm", "Sad"]}, stars={"rating": 5}, why={"text": ["Because."]})
    second = annotation(2, tone={"choices": ["Sad"]}, stars={"rating": 1})
    tasks = [
        {"id": 7, "data": {"post": "a", "topic": "tea"}, "annotations": [first, second, annotation(3, True)]},
        {"id": 8, "data": {"post": "b", "topic": "jam"}, "annotations": []},
    ]
    path = saved(tmp_path, "project.json", tasks)
    with pytest.raises(BadInput, match="the answers 'tone', 'stars'"):
        load_data(path)
    data = load_data(path, columns={"label": "tone"})
    assert data.rows.select("id", "text", "topic", "votes").rows() == [
        ("7", "a", "tea", [1, 2]),
        ("8", "b", "jam", [0, 0]),
    ]
    assert data.left_out == {"skipped annotations": 1}
    assert load_data(path, columns={"label": "stars"}, scale="interval").rows["spread"][0] == 2


def test_label_studios_flat_export(tmp_path):
    cells = ['{"choices": ["Calm", "Sad"]}', "Sad"]
    rows = [
        {"id": 1, "text": "a", "tone": x, "annotator": n, "annotation_id": n, "lead_time": 2}
        for n, x in enumerate(cells)
    ]
    data = load_data(saved(tmp_path, "project.csv", rows), columns={"label": "tone"})
    assert data.annotations["labels"].to_list() == [["calm", "sad"], ["sad"]]


@pytest.mark.parametrize(
    ("parts", "fields"),
    [(("context", "statement"), ["premise", "hypothesis"]), (("context", "response"), ["context", "response"])],
)
def test_lewidi_2025_has_its_texts_in_an_object(tmp_path, parts, fields):
    item = {"text": dict(zip(parts, "ab", strict=True)), "annotators": "Ann1,Ann2", "split": "dev"}
    item |= {"annotations": {"Ann1": "-5", "Ann2": "-1"}, "other_info": {"explanations": ["So."]}}
    data = load_data(saved(tmp_path, "X_dev.json", {"3": item}))
    assert data.rows.select("id", "split", *fields, "votes").rows() == [("3", "validation", "a", "b", [1, 1])]
    assert (data.fields, data.own_columns) == (fields, ["other_info"])
