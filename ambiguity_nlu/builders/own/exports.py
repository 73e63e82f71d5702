"""What annotation tools and shared tasks write, known by its columns: its shape, and which columns take which role."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import polars as pl

from ambiguity_nlu.builders.own.roles import USUAL_NAMES, Columns, Roles, numbered_runs
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.readers import LINE, column, find_column, texts
from ambiguity_nlu.readers.cells import as_json, as_text, literal, parsed
from ambiguity_nlu.readers.names import fold, header, place, places, quoted
from ambiguity_nlu.readers.records import records_frame

_ANSWERS = ("choices", "rating", "number", "taxonomy")
"""The keys under which Label Studio keeps a judgement of a whole item."""
_LAYOUTS = ("label", "label_set", "votes", "counts", "by_annotator", "gold", "ambiguous", "target")


def annotation_roles(frame: pl.DataFrame, columns: Columns) -> Roles:
    """The roles of a table that may hold annotations."""
    names = set(frame.columns)
    if patterns := [name for name in frame.columns if re.fullmatch(r"\*|\^.*\$", name)]:
        raise BadInput(f"the name of column {patterns[0]!r} would be taken for a pattern. Rename it.")
    folded = set(map(fold, names))
    if {"hitid", "workerid"} <= folded and any(name.startswith("answer") for name in folded):
        return _mturk(frame, columns)
    if {"annotations", "data"} <= names and as_text(frame["annotations"]).str.contains('"from_name"').any():
        return _label_studio(frame, columns)
    if {"annotationid", "annotator", "leadtime"} <= folded:
        return Roles.of(frame.with_columns(_flat_answers(frame)), columns)
    if {"prompt_hash", "template", "label", "source"} <= names:
        ours = frame.drop("prompt_hash", "template", "why_undecided", "votes", "label_set", strict=False)
        ours = ours.drop("prompt", strict=False) if names & {"text", "premise"} else ours
        return Roles.of(ours, columns, {"ambiguous": ["label"], "label": []})
    frame, left_out = _without_rejected(frame)
    return replace(Roles.of(frame, columns, _nested_texts(frame) | _paired_runs(frame)), left_out=left_out)


def _text_among(frame: pl.DataFrame, inputs: list[str], shown: Collection[str] = ()) -> list[str]:
    """The text is one of a task's inputs, and never an answer, even one called `comment`."""
    if len(only := [name for name in inputs if name in shown] or inputs) == 1:
        return only
    found = find_column(frame.select(pl.selectors.by_name(inputs)), *USUAL_NAMES["text"])
    return [found] if found else []


def _without_rejected(frame: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, int]]:
    """MTurk's verdict holds in any table that kept its column."""
    if (status := find_column(frame, "AssignmentStatus")) is None:
        return frame, {}
    kept = frame.filter(~texts(frame, status).str.to_lowercase().eq_missing("rejected"))
    if kept.is_empty():
        raise BadInput("every assignment was rejected, so there are no annotations.")
    left_out = {"rejected assignments": frame.height - kept.height}
    if hit := find_column(frame, "HITId"):
        left_out["items whose assignments were all rejected"] = frame[hit].n_unique() - kept[hit].n_unique()
    return kept, left_out


def _nested_texts(frame: pl.DataFrame) -> dict[str, list[str]]:
    """LeWiDi 2025 keeps an item's texts as an object under `text`."""
    parts = [name for name in frame.columns if name.startswith("text.")]
    if parts == ["text.context", "text.statement"]:
        return {"premise": parts[:1], "hypothesis": parts[1:]}
    return {"text": parts} if parts and "text" in frame.columns else {}


def _paired_runs(frame: pl.DataFrame) -> dict[str, list[str]]:
    """Beside label_1, label_2, the columns annotator_1, annotator_2 say who gave them."""
    runs = numbered_runs(header(frame))
    people = next((runs[stem] for stem in ("annotator", "rater", "worker", "coder") if stem in runs), [])
    labels = next((runs[stem] for stem in ("label", "vote", "annotation") if stem in runs), [])
    return {"votes": labels, "annotator": people} if people and len(people) == len(labels) else {}


def _with_one_answer(roles: Roles, answers: list[str], tool: str) -> Roles:
    """The only question is the label. Of several, the user names one."""
    if any(roles.named.get(role) for role in _LAYOUTS):
        return replace(roles, usual=roles.usual | {"label": []})
    if len(answers) != 1:
        raise BadInput(
            f"this {tool} export has {f'the answers {quoted(answers)}' if answers else 'no answer that is a label'}. "
            "Name one with --column label=NAME, or a tick box for each label with --column label_set=NAME,NAME."
        )
    return replace(roles, usual=roles.usual | {"label": answers, "label_set": [], "votes": []})


def _mturk(frame: pl.DataFrame, columns: Columns) -> Roles:
    (frame, left_out), hit = _without_rejected(frame), column(frame, "HITId")
    if forms := find_column(frame, "Answer.taskAnswers"):
        cells = zip(places(frame), as_text(frame[forms]), strict=True)
        frame = frame.drop(forms).with_columns(records_frame((at, _form(at, cell)) for at, cell in cells).drop(LINE))
    inputs, answers = (
        [name for name in frame.columns if re.match(rf"(?i){start}[. _]", name)] for start in ("input", "answer")
    )
    own_id = find_column(frame.select(pl.selectors.by_name(inputs)), "id", "item_id")
    usual = {"id": [own_id or hit], "annotator": [column(frame, "WorkerId")], "text": _text_among(frame, inputs)}
    return _with_one_answer(replace(Roles.of(frame, columns, usual), left_out=left_out), answers, "MTurk")


def _form(where: str, cell: str | None) -> dict[str, Any]:
    """A form's answers, such as [{"tone": {"label": "warm"}}] or [{"tone": {"warm": true, "cold": false}}]."""
    parts = literal(cell or "[]")
    if not isinstance(parts, list) or not all(isinstance(part, dict) for part in parts):
        raise BadInput(f"{where}: 'Answer.taskAnswers' is not a JSON list of answers. Export the batch again.")
    answers = {}
    for question, answer in (pair for part in parts for pair in part.items()):
        if isinstance(answer, dict):
            answer = answer.get("label", answer.get("labels", [name for name in answer if answer[name] is True]))
        answers[f"Answer.{question}"] = answer
    return answers


def _label_studio(frame: pl.DataFrame, columns: Columns) -> Roles:
    """A row for each annotation, with its task's data and a column for each question."""
    questions: dict[str, None] = {}
    inputs: dict[str, None] = {}
    shown: set[str] = set()
    left_out: Counter[str] = Counter()

    def records() -> Iterator[tuple[str, dict[str, Any]]]:
        ids = frame["id"] if "id" in frame.columns else range(1, frame.height + 1)
        for row, (id_, data, annotations) in enumerate(
            zip(ids, *map(as_text, frame["data", "annotations"]), strict=True)
        ):
            try:
                task, given = {"task_id": id_} | json.loads(data), json.loads(annotations or "[]")
                done = [_answers(each, questions) for each in given if not each.get("was_cancelled")]
                shown.update(result.get("to_name") for each in given for result in each["result"])
            except (ValueError, TypeError, KeyError, AttributeError):
                raise BadInput(f"{place(frame, row)} is not a task as Label Studio exports it. Export again.") from None
            inputs.update(dict.fromkeys(task.keys() - {"task_id"}))
            left_out["skipped annotations"] += len(given) - len(done)
            for answers in done or [{}]:
                clashing = {f"data.{name}": task[name] for name in task.keys() & answers.keys()}
                yield place(frame, row), task | clashing | answers

    tasks = records_frame(records())
    usual = {"id": ["task_id"], "annotator": ["annotator"], "text": _text_among(tasks, list(inputs), shown)}
    roles = replace(Roles.of(tasks, columns, usual), left_out=left_out)
    return _with_one_answer(roles, list(questions), "Label Studio")


def _answers(annotation: dict[str, Any], questions: dict[str, None]) -> dict[str, Any]:
    who = annotation.get("completed_by")
    answers: dict[str, Any] = {"annotator": who.get("id", who.get("email")) if isinstance(who, dict) else who}
    for result in annotation["result"]:
        value = result.get("value", {})
        if (answer := _answer(value)) is not None and "start" not in value:
            questions[result["from_name"]] = None
            answers[result["from_name"]] = answer
        elif value:
            answers.setdefault(result["from_name"], []).append(value)
    return answers


def _answer(value: dict[str, Any]) -> list[Any] | None:
    answer = next((value[key] for key in _ANSWERS if key in value), None)
    if not isinstance(answer, list):
        return None if answer is None else [str(answer)]
    return [" > ".join(each) if isinstance(each, list) else str(each) for each in answer]


def _flat_answers(frame: pl.DataFrame) -> list[pl.Series]:
    """Label Studio's CSV and JSON-MIN write several choices as {"choices": […]} and a rating as [{"rating": 4}]."""
    wrapped = r'^\[?\{\s*"(' + "|".join(_ANSWERS) + ')"'

    def unwrapped(cell: str) -> list[Any] | None:
        if not re.match(wrapped, cell):
            return [cell]
        value = json.loads(cell)
        return _answer(value[0] if isinstance(value, list) else value)

    names = [cells.name for cells in frame if cells.dtype == pl.String and cells.str.contains(wrapped).any()]
    return [as_json(parsed(frame, name, unwrapped, pl.List(pl.String))) for name in names]
