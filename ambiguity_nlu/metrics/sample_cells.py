"""The samples in a table's cells: a text, a list of texts, or a reply of an OpenAI-style server or of vLLM."""

import ast
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.readers.cells import items
from ambiguity_nlu.readers.names import place, quoted

Found = Iterator[tuple[str | None, str | None]]
"""Each sample's text, and why it ended."""
FAILED, NO_TEXT = "failed requests", "replies without text, such as refusals and tool calls"
_QUOTED_LIST = re.compile(r"""\[\s*["'“‘].*["'”’]\s*\]""", re.DOTALL)
"""What is meant as a list of texts, even if it is not a valid one."""


def sample_lists(
    frame: pl.DataFrame, names: Sequence[str], listed: bool, verbatim: bool, left_out: Counter[str]
) -> pl.DataFrame:
    """A row for each sample: its `row` in the frame, `text` and `ended`. `listed` columns are meant to hold lists."""
    columns = [[cell if verbatim else _parsed(cell) for cell in frame[name].to_list()] for name in names]
    filled = [cell for cell in columns[0] if cell is not None]
    replies = any(isinstance(cell, dict) for cell in filled)
    lists = listed or all(isinstance(cell, list) for cell in filled)
    rows: list[tuple[int, str | None, str | None]] = []
    models: set[str] = set()
    for row, cells in enumerate(zip(*columns, strict=True)):
        for name, cell in zip(names, cells, strict=True):
            try:
                if cell is None and (replies or lists or len(names) > 1):
                    left_out[FAILED if replies else "blank cells"] += 1
                elif isinstance(cell, list) and not lists:
                    raise ValueError("is a list, and other cells are not. Name the column 'samples' to take lists.")
                elif isinstance(cell, str) and (listed or (not verbatim and _QUOTED_LIST.fullmatch(cell))):
                    rows += [(row, text, None) for text in items(cell, "")]
                elif isinstance(cell, int | float) and not verbatim:
                    raise ValueError("is not text. Name the column that holds the samples' texts 'text'.")
                else:
                    rows += [(row, *sample) for sample in _samples(cell, left_out, models)]
            except ValueError as error:
                raise BadInput(f"{place(frame, row)}, column {name!r}: {quoted([cell])} {error}") from None
    if len(models) > 1:
        raise BadInput(f"it has replies of several models ({quoted(sorted(models))}). Import each from its own file.")
    return pl.DataFrame(rows, schema={"row": pl.UInt32, "text": pl.String, "ended": pl.String}, orient="row")


def _parsed(cell: Any) -> Any:
    """A list or an object that is written as JSON or as Python prints it. Text such as `[1]` or `{}` stays text."""
    if not isinstance(cell, str) or cell.strip()[:1] not in ("[", "{"):
        return cell
    for parse in (json.loads, ast.literal_eval):
        try:
            value = parse(cell.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        if isinstance(value, dict) and value:
            return value
        if isinstance(value, list) and not (len(value) == 1 and isinstance(value[0], int)):
            # Python would join the adjacent strings of NumPy's ['a' 'b'], which `items` keeps apart.
            return items(cell.strip(), "") if all(isinstance(item, str) for item in value) else value
    return cell


def _samples(value: Any, left_out: Counter[str], models: set[str]) -> Found:
    if value is None or isinstance(value, str):
        yield value, None
    elif isinstance(value, list) and not any(isinstance(item, list) for item in value):
        for item in value:
            if item is None:
                left_out["blank cells"] += 1
            else:
                yield from _samples(item, left_out, models)
    elif isinstance(value, dict):
        yield from _reply({key: item for key, item in value.items() if item is not None}, left_out, models)
    else:
        raise ValueError("holds something that is not text. Give the samples' texts.")


def _reply(reply: dict[str, Any], left_out: Counter[str], models: set[str]) -> Found:
    if isinstance(reply.get("model"), str):
        models.add(reply["model"])
    if str(reply.get("status_code", 200)) != "200" or reply.get("error"):
        left_out[FAILED] += 1
    elif inner := next(
        (key for key in ("body", "choices", "outputs") if isinstance(reply.get(key), dict | list)), None
    ):
        yield from _samples(reply[inner], left_out, models)
    elif isinstance(reply.get("output"), list):
        # The Responses API: one sample, after any items of reasoning.
        messages = [item for item in reply["output"] if isinstance(item, dict) and item.get("type") == "message"]
        why = (reply.get("incomplete_details") or {}).get("reason") or "stop"
        yield from _text(messages[-1].get("content") if messages else None, why, left_out)
    elif isinstance(reply.get("message"), dict):
        yield from _text(reply["message"].get("content"), reply.get("finish_reason"), left_out)
    elif isinstance(text := reply.get("text", reply.get("generated_text")), str):
        yield from _text(text, reply.get("finish_reason"), left_out)
    else:
        raise ValueError(
            "is an object, and no reply of an OpenAI-style server or of vLLM. Give the samples' texts; where they are "
            "JSON themselves, give them as a list of strings in a column 'samples'."
        )


def _text(content: Any, why: Any, left_out: Counter[str]) -> Found:
    """A message's content is a text, or a list of parts."""
    if isinstance(content, list):
        parts = [part["text"] for part in content if isinstance(part, dict) and isinstance(part.get("text"), str)]
        content = "".join(parts) if parts else None
    if isinstance(content, str):
        yield content, why if isinstance(why, str) else None
    else:
        left_out[NO_TEXT] += 1
