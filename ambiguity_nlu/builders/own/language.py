"""The user's production sets, ratings and reading times: a list in a cell, a column each, or a row each."""

from collections.abc import Sequence
from itertools import zip_longest

import polars as pl

from ambiguity_nlu.builders.ambiguity import content_ids
from ambiguity_nlu.builders.own.roles import Roles, check_ids
from ambiguity_nlu.builders.splits import short_hashes
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.readers import LINE, lists, numbers, texts
from ambiguity_nlu.readers.cells import items, number, parsed
from ambiguity_nlu.readers.names import place


def own_productions(name: str, roles: Roles) -> Data:
    names = roles.all("productions")
    if not roles.one("context"):
        raise roles.missing("the contexts", "context=NAME")
    if not names:
        raise roles.missing("the productions", "productions=NAME", "productions=NAME,NAME")
    cells = [lists(roles.frame, names[0])] if len(names) == 1 else [texts(roles.frame, name) for name in names]
    producer = roles.text("producer")
    rows = _items(roles, [_context(roles)]).with_columns(
        productions=pl.concat_list(cells), producer=pl.lit("human") if producer is None else producer.fill_null("human")
    )
    if rows["producer"].n_unique() > 1:
        raise BadInput(
            f"column {roles.one('producer')!r} names several producers, and a dataset has one. Keep each in a file of "
            "its own, or pool them (as for human speakers) with --column producer="
        )
    rows = rows.group_by("id", maintain_order=True).agg(
        pl.col("split", "context").first(), pl.col("productions").explode().drop_nulls(), pl.col("producer").first()
    )
    if rows["productions"].list.len().sum() == 0:
        raise BadInput(f"column {names[0]!r} is empty. Name the right one with --column productions=NAME.")
    return Data(name, "productions", rows, {}, {"notes": []})


def own_psychometric(name: str, roles: Roles) -> Data:
    frame = roles.frame
    utterance = roles.one("utterance") or roles.one("prompt")
    if utterance is None:
        raise roles.missing("the utterances", "utterance=NAME")
    rows = _items(roles, [_context(roles), texts(frame, utterance, required=True).alias("utterance")])
    context_ids = roles.text("context_id", required=True)
    if context_ids is None:
        # Utterances without a context have nothing in common, so each is its own group.
        context_ids = short_hashes(context or id_ for context, id_ in rows.select("context", "id").iter_rows())
    role = "times" if roles.named.get("times") or (roles.all("times") and not roles.all("ratings")) else "ratings"
    judgements, controls = _numbers(roles, role), _numbers(roles, "words")
    rows = rows.with_columns(context_id=context_ids, judgements=judgements, controls=controls)
    rows = _paired(rows, frame) if roles.all("words") and roles.all(role) else rows

    used = {utterance, LINE, *(name for each in (role, "words", "id", "split", "context") for name in roles.all(each))}
    taken = {*rows.columns, "response"}
    extra = [name for name in frame.columns if name not in used and name.lower() not in taken]
    rows = rows.with_columns(frame.select(extra))
    # A column that varies between the rows of one item, such as the rater, says nothing about the item.
    extra = [name for name in extra if rows.select("id", name).n_unique() == rows["id"].n_unique()]
    rows = rows.group_by("id", maintain_order=True).agg(
        pl.col("split", "context_id", "context", "utterance").first(),
        pl.col("judgements", "controls").explode().drop_nulls(),
        *(pl.nth(rows.columns.index(name)).first() for name in extra),
    )
    rows = rows.with_columns(pl.when(pl.col(name).list.len() > 0).then(name) for name in ("judgements", "controls"))
    per_word = (pl.col("judgements") / pl.col("controls")).list.mean()
    rows = rows.with_columns(response=per_word if roles.all("words") else pl.col("judgements").list.mean())
    measure = "reading-time" if role == "times" else "acceptability"
    return Data(name, "psychometric", rows, {}, {"task": "text", "measure": measure, "notes": []})


def _context(roles: Roles) -> pl.Series:
    """A context is text, or a list of dialogue turns."""
    name = roles.one("context")
    if name is None:
        return pl.repeat("", roles.frame.height, eager=True).alias("context")
    return lists(roles.frame, name).list.join("\n").fill_null("").alias("context")


def _items(roles: Roles, fields: Sequence[pl.Series]) -> pl.DataFrame:
    rows, names = pl.DataFrame(list(fields)), [field.name for field in fields]
    ids, splits = roles.text("id", required=True), roles.splits()
    rows = rows.with_columns(
        id=content_ids(rows, names) if ids is None else ids, split=pl.lit("test") if splits is None else splits
    )
    check_ids(rows, roles.frame, names)
    if (
        ids is not None
        and "id" not in roles.named
        and ids.n_unique() == rows.height >= 2 * rows.select(names).n_unique()
    ):
        raise BadInput(
            f"every row has its own {roles.one('id')!r} although the texts repeat, so it may number the rows and not "
            "the items. Ignore it with --column id= or name the column of item ids with --column id=NAME."
        )
    return rows


def _numbers(roles: Roles, role: str) -> pl.Series:
    """Each row's numbers as a list, with nulls left in place."""
    frame, names = roles.frame, roles.all(role)
    if not names:
        return pl.repeat(None, frame.height, dtype=pl.List(pl.Float64), eager=True)
    if len(names) > 1:
        return pl.select(pl.concat_list(numbers(frame, name) for name in names)).to_series()
    if frame.schema[names[0]].is_nested():
        frame = frame.with_columns(lists(frame, names[0]).list.eval(pl.element().fill_null("")).list.join(";"))
    return parsed(frame, names[0], _number_list, pl.List(pl.Float64))


def _number_list(cell: str) -> list[float | None]:
    """`4,5` alone is one number with a decimal comma; `4, 5` and `4,5,3` are lists."""
    several = cell[0] in "[(" or any(mark in cell for mark in (";", "|", ", ")) or cell.count(",") > 1
    return [number(item) for item in items(cell, ";|,")] if several else [number(cell)]


def _paired(rows: pl.DataFrame, frame: pl.DataFrame) -> pl.DataFrame:
    """Check that each reading has its number of words, so that the two lists stay aligned when blanks go."""
    kept = []
    for row, (times, words) in enumerate(rows.select("judgements", "controls").iter_rows()):
        pairs = [(time, count) for time, count in zip_longest(times or [], words or []) if time is not None]
        if (times and len(words or []) > len(times)) or not all(count and count > 0 for _, count in pairs):
            raise BadInput(
                f"{place(frame, row)} needs one positive number of words for each reading time. "
                "Mend the row, or ignore that column with --column words="
            )
        kept.append([count for _, count in pairs])
    return rows.with_columns(controls=pl.Series(kept, dtype=pl.List(pl.Float64)))
