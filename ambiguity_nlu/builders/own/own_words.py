"""A user's table with a word a row: which rows are the same word of the same passage."""

import polars as pl

from ambiguity_nlu.builders.own.roles import Roles, respelled
from ambiguity_nlu.builders.splits import short_hashes
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.readers import numbers, texts
from ambiguity_nlu.readers.names import place, quoted

ONE_PASSAGE = "1"


def holds_words(roles: Roles) -> bool:
    """Beside a sentence, a column `word` may only say which word of it is of interest."""
    if not roles.all("word") or roles.named.get("utterance"):
        return bool(roles.named.get("word"))
    return "word" in roles.named or bool(roles.all("position")) or not roles.all("utterance")


def word_items(roles: Roles) -> tuple[pl.DataFrame, dict[str, list[str]]]:
    """Each row's `passage`, `position` and `word`, with its `context` if the table has that. Also the roles taken."""
    frame, taken = roles.frame, roles.taken("word", "passage", "position", "context")
    rows = respelled(texts(frame, taken["word"][0], required=True)).to_frame("word")
    if (contexts := roles.text("context")) is not None:
        rows = rows.with_columns(context=respelled(contexts.fill_null("")))
    sentences = roles.text("utterance") if "position" in taken else None
    if "passage" in taken:
        rows = rows.with_columns(roles.text("passage", required=True))
    elif sentences is not None or contexts is not None:
        written = sentences if sentences is not None else rows["context"]
        rows = rows.with_columns(passage=short_hashes(written.fill_null("")))
        taken |= {"passage": roles.all("utterance")} if sentences is not None else {}
    else:
        rows = rows.with_columns(passage=pl.lit(ONE_PASSAGE))
    rows = rows.with_columns(position=_positions(roles, rows))
    if contexts is None and sentences is not None and (before := _before(rows, sentences)) is not None:
        rows, taken = rows.with_columns(context=before), taken | {"context": roles.all("utterance")}
    _check_places(rows, roles)
    return rows, taken


def _positions(roles: Roles, rows: pl.DataFrame) -> pl.Series:
    """With no column for them, the words stand in the order of the rows, for each participant if there are any."""
    if name := roles.one("position"):
        values = numbers(roles.frame, name)
        if len(wrong := ((values % 1 != 0) | (values.abs() > 2**53)).fill_null(True).arg_true()):
            raise BadInput(
                f"{place(roles.frame, wrong[0])}, column {name!r}: a position is a whole number. Fill it in, or take "
                "the words in the order of the rows with --column position="
            )
        return values.cast(pl.Int64)
    if "context" in rows.columns:
        first = pl.struct("context", "word").is_first_distinct().cum_sum().over("passage")
        return rows.select(first.first().over("passage", "context", "word").cast(pl.Int64) - 1).to_series()
    readers = roles.text("participant", required=True)
    counted = pl.int_range(pl.len()).over("passage", *([] if readers is None else [pl.lit(readers)]))
    return rows.select(counted).to_series()


def _before(rows: pl.DataFrame, sentences: pl.Series) -> pl.Series | None:
    """The words of each row's sentence before its own, if the positions count the sentences' words from 0 or from 1."""
    words = pl.lit(sentences).str.extract_all(r"\S+")
    for first in (0, 1):
        index = pl.col("position") - first
        found = (index >= 0) & (words.list.get(index, null_on_oob=True) == pl.col("word"))
        if rows.select(found.fill_null(False).all()).item():
            # A passage of several sentences has more before a word than its own sentence.
            if rows.with_columns(sentences).n_unique(["passage", sentences.name]) > rows["passage"].n_unique():
                return None
            return rows.select(words.list.head(index).list.join(" ")).to_series()
    return None


def _check_places(rows: pl.DataFrame, roles: Roles) -> None:
    """Refuse two words in one place, which shows that the passages are not told apart."""
    place_of = ("passage", "position")
    numbered = rows.with_row_index("row").with_columns(first=pl.col("row").first().over(place_of))
    differs = pl.any_horizontal(pl.col(name) != pl.col(name).first().over(place_of) for name in rows.columns)
    if not (clashes := numbered.filter(differs)).height:
        return
    row, first, position = clashes.select("row", "first", "position").row(0)
    advice = "Name the column that tells the passages apart with --column passage=NAME"
    if not roles.all("position"):
        advice += ", or that of the words' positions with --column position=NAME"
    words = rows["word"][first], rows["word"][row]
    raise BadInput(
        f"{place(roles.frame, first)} and {place(roles.frame, row)} are both at position {position} of one passage, "
        f"but differ ({quoted(words)}). {advice}."
    )
