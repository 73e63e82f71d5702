"""A user's file of samples, matched to a dataset's contexts."""

import re
import unicodedata
from collections import Counter
from pathlib import Path

import polars as pl

from ambiguity_nlu import readers
from ambiguity_nlu.builders.door import Source
from ambiguity_nlu.builders.language_data import ITEM
from ambiguity_nlu.builders.own.aligned_files import aligned_lines, is_lines
from ambiguity_nlu.builders.own.own_table import open_table
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.formula_guard import unguarded
from ambiguity_nlu.metrics.productions import contexts
from ambiguity_nlu.metrics.sample_cells import sample_lists
from ambiguity_nlu.progress import note
from ambiguity_nlu.readers.names import fold, header, place, quoted

ONE = ("text", "production", "completion", "output", "response", "generated_text")
SEVERAL = ("samples", "productions", "completions", "outputs", "responses", "choices")
KEYS = ("context", "custom_id", "id", "prompt", "request_id")
"""A `prompt` may have been wrapped, so it comes late. Where there is a `custom_id`, the `id` is the server's."""
ENDED = ("ended", "finish_reason")
SETTINGS = ("model", "producer", "decoding", "temperature", "top_p", "top_k")
"""Samples that differ in one of these are of different distributions, and must not be pooled."""

_NUMBERED = re.compile(rf"(sample|{'|'.join(ONE)})\d+")


def read_sample_file(source: Source, data: Data, encoding: str | None = None) -> pl.DataFrame:
    """The samples in the file's order, as `prompt` (their context in `data`), `text` and `ended`."""
    if is_lines(source):
        where, rows = str(source), _aligned(Path(str(source)), data, encoding)
    else:
        frame, where, _ = open_table(source, (*KEYS, *ONE, *SEVERAL), encoding)
        try:
            rows = _tabled(frame, data, where)
        except BadInput as error:
            raise BadInput(f"{where}: {error}") from None
    # A model can end at once, so an empty sample is a sample.
    ended = pl.col("ended").str.to_lowercase().replace(["max_tokens", "max_output_tokens"], "length")
    rows = rows.with_columns(pl.col("text").fill_null("").str.strip_chars(), ended.fill_null("unknown"))
    if (rows["text"] == "").all():
        raise BadInput(f"{where}: every sample is empty or missing. Check that it is the right file.")
    return rows


def _aligned(path: Path, data: Data, encoding: str | None) -> pl.DataFrame:
    """A line for each context, in the order of the user's file."""
    ids = data.rows["id"]
    if data.table is not None and ITEM in data.table.columns:
        # Rows of one item are one context, unless each row has all its productions.
        whole = data.kind == "productions" and data.rows["productions"].list.len().sum() > data.table.height
        ids = data.table[ITEM] if whole else data.table[ITEM].unique(maintain_order=True)
    # A blank line of line-aligned sources has no context, but keeps its place.
    numbered = data.kind == "productions" and data.table is not None and is_lines(data.origin.removeprefix("file:"))
    places = ids.cast(pl.Int64) - 1 if numbered else pl.int_range(len(ids), eager=True)
    lines = pl.Series(aligned_lines(path, places[-1] + 1, data.name, encoding), dtype=pl.String).gather(places)
    if len(wrapped := lines.str.contains(r'^\s*\{\s*".*\}\s*$').arg_true()):
        raise BadInput(f"{path}: line {places[wrapped[0]] + 1} holds JSON, not a sample. Rename the file to .jsonl.")
    note(f"{path}: each line is the sample for the context in the same place in {data.name}.")
    prompts = ids.replace_strict(data.rows["id"], contexts(data))
    return pl.DataFrame({"prompt": prompts, "text": lines}).with_columns(ended=pl.lit(None, pl.String))


def _tabled(frame: pl.DataFrame, data: Data, where: str) -> pl.DataFrame:
    # Only the rows that `ambi generate` writes have these columns. Their texts are never lists or replies.
    exported = {"sample", "text", "ended"} <= set(frame.columns)
    if exported and where.lower().removesuffix(".gz").endswith((".csv", ".tsv")):
        guarded = [name for name in ("id", "context", "text") if name in frame.columns]
        frame = frame.with_columns(pl.col(guarded).map_elements(unguarded, return_dtype=pl.String))
    for name in filter(None, (readers.find_column(frame, usual) for usual in SETTINGS)):
        if frame[name].drop_nulls().n_unique() > 1:
            raise BadInput(f"it has several values of {name!r}. Import each from a file of its own.")
    names, key = _sample_columns(frame), next(filter(None, (readers.find_column(frame, key) for key in KEYS)), None)
    if key is None:
        raise BadInput(f"it needs a column 'id' or 'context', and has {quoted(header(frame))}. Add or rename one.")
    listed = len(names) == 1 and fold(names[0]) in map(fold, SEVERAL)
    left_out = Counter[str]()
    cells = sample_lists(frame, names, listed, exported, left_out)
    note(f"{where}: the samples are in {quoted(names)}, and {key!r} says whose they are.")
    if left_out:
        note(f"{where}: left out {', '.join(f'{count:,} {reason}' for reason, count in left_out.items())}.")
    rows = cells.with_columns(prompt=_contexts_of(frame, key, data).gather(cells["row"]))
    if (why := readers.find_column(frame, *ENDED)) and not frame.schema[why].is_nested():
        rows = rows.with_columns(pl.col("ended").fill_null(readers.texts(frame, why).gather(cells["row"])))
    return rows.select("prompt", "text", "ended")


def _sample_columns(frame: pl.DataFrame) -> list[str]:
    plain = frame.select(column for column in frame if "." not in column.name)
    found = [name for usual in (*ONE, *SEVERAL) if (name := readers.find_column(plain, usual))]
    numbered = [name for name in frame.columns if _NUMBERED.fullmatch(fold(name))]
    if not (found or numbered):
        found = [name for usual in (*ONE, *SEVERAL) if (name := readers.find_column(frame, usual))]
    if len(found) > 1 or not (found or numbered):
        fault = f"the columns {quoted(found)} could each hold" if found else f"none of {quoted(header(frame))} holds"
        raise BadInput(f"{fault} the samples. Keep one, named 'text' for a sample a row or 'samples' for a list.")
    return found or numbered


def _contexts_of(frame: pl.DataFrame, name: str, data: Data) -> pl.Series:
    own = contexts(data)
    if fold(name).endswith("id"):
        written, known = readers.texts(frame, name, required=True), dict(zip(data.rows["id"], own, strict=True))
    else:
        # Psychometric data also takes alternatives from the empty context.
        exact = {context: context for context in [*own, *[""] * (data.kind == "psychometric")]}
        if frame.schema[name] == pl.String and set(frame[name].fill_null("")) <= set(exact):
            written = frame[name].fill_null("")
        else:
            written = readers.lists(frame, name).list.join("\n").fill_null("")
        alike = {_look(context): context for context in exact}
        known = exact | {text: alike[look] for text in set(written) - set(exact) if (look := _look(text)) in alike}
    found = written.replace_strict(known, default=None, return_dtype=pl.String)
    if found.has_nulls():
        row = found.is_null().arg_true()[0]
        raise BadInput(
            f"{place(frame, row)} has the {name} {quoted([written[row]])}, which {data.name} does not have "
            f"({found.null_count():,} rows match nothing). Its own look like {quoted(list(known)[:1])}."
        )
    return found


def _look(text: str) -> str:
    """Other programs change a text's kinds of space and its Unicode form."""
    return " ".join(unicodedata.normalize("NFC", text).split())
