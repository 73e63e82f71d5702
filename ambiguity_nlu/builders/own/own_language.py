"""The user's production sets, ratings and reading times: a list in a cell, a column each, or a row each."""

from collections.abc import Sequence
from itertools import zip_longest

import polars as pl

from ambiguity_nlu.builders.assembly import content_ids
from ambiguity_nlu.builders.own.roles import Roles, check_ids, respelled
from ambiguity_nlu.builders.splits import short_hashes
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.readers import LINE, lists, numbers, texts
from ambiguity_nlu.readers.cells import items, number, parsed
from ambiguity_nlu.readers.names import place


def own_productions(name: str, roles: Roles) -> Data:
    names = roles.all("productions")
    context = roles.one("context") or roles.one("source") or roles.one("prompt")
    if not context:
        raise roles.missing("the contexts", "context=NAME")
    if not names:
        raise roles.missing("the productions", "productions=NAME", "productions=NAME,NAME")
    cells = [lists(roles.frame, names[0])] if len(names) == 1 else [texts(roles.frame, name) for name in names]
    producer = roles.text("producer")
    rows = _items(roles, [_context(roles.frame, context)]).with_columns(
        productions=pl.concat_list(cells), producer=pl.lit("human") if producer is None else producer.fill_null("human")
    )
    if rows["producer"].n_unique() > 1:
        raise BadInput(
            f"column {roles.one('producer')!r} names several producers, and a dataset has one. Keep each in a file of "
            "its own, or pool them (as for human speakers) with --column producer="
        )
    bare = rows.select(pl.col("productions").list.drop_nulls().list.len().sum().over("id") == 0).to_series().arg_true()
    if len(bare):
        raise BadInput(f"{place(roles.frame, bare[0])} has a context with no {names[0]!r}. Fill or remove the row.")
    rows = rows.group_by("id", maintain_order=True).agg(
        pl.col("split", "context").first(), pl.col("productions").explode().drop_nulls(), pl.col("producer").first()
    )
    return Data(name, "productions", rows)


def own_psychometric(name: str, roles: Roles) -> Data:
    frame = roles.frame
    utterance = roles.one("utterance") or roles.one("prompt")
    if utterance is None:
        raise roles.missing("the utterances", "utterance=NAME")
    rows = _items(
        roles, [_context(frame, roles.one("context")), texts(frame, utterance, required=True).alias("utterance")]
    )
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
    return Data(name, "psychometric", rows, task="text", measure=measure)


def _context(frame: pl.DataFrame, name: str | None) -> pl.Series:
    """A context is text, or a list of dialogue turns."""
    if name is None:
        return pl.repeat("", frame.height, eager=True).alias("context")
    return lists(frame, name).list.join("\n").fill_null("").alias("context")


def _items(roles: Roles, fields: Sequence[pl.Series]) -> pl.DataFrame:
    rows, names = pl.DataFrame(list(map(respelled, fields))), [field.name for field in fields]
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
    name = names[0]
    if frame.schema[name].is_nested():
        return _parsed_lists(
            frame.with_columns(lists(frame, name).list.eval(pl.element().fill_null("")).list.join(";")), name
        )
    cells = texts(frame, name)
    # `4,5` is one number with a decimal comma, unless other cells show that commas separate numbers here.
    if cells.str.contains(r"^[\[(]|[;|]|, |,\d{1,2},|\.\d{1,2},").any():
        return _parsed_lists(frame, name)
    if name.lower().endswith("s") and len(unsure := cells.str.contains(r"^\d{1,2},\d$").arg_true()):
        cell = cells[unsure[0]]
        raise BadInput(
            f"{place(frame, unsure[0])}, column {name!r}: {cell!r} could be one number or two. "
            f"Write {cell.replace(',', '.')} or {cell.replace(',', '; ')}."
        )
    return pl.select(pl.concat_list(numbers(frame, name))).to_series()


def _parsed_lists(frame: pl.DataFrame, name: str) -> pl.Series:
    separators = ";|" if texts(frame, name).str.contains(r"[;|]").any() else ","
    return parsed(frame, name, lambda cell: [number(item) for item in items(cell, separators)], pl.List(pl.Float64))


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
