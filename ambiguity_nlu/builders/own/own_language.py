"""The user's production sets, ratings and reading times: a list in a cell, a column each, or a row each."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from ambiguity_nlu.builders.language_data import ITEM, OBSERVED, word_data
from ambiguity_nlu.builders.own.own_judgements import judgement_lists, response_role
from ambiguity_nlu.builders.own.own_words import holds_words, word_items
from ambiguity_nlu.builders.own.roles import Roles, check_ids, respelled
from ambiguity_nlu.builders.splits import content_ids, short_hashes
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.readers import lists, texts
from ambiguity_nlu.readers.names import header, place

RESERVED = ("response", "context", "prompt", "prompt_hash", "template", *OBSERVED)
"""Names that mean something in `Data.rows`. A user's column of such a name stays in `Data.table` alone."""


def own_productions(name: str, roles: Roles) -> Data:
    names = roles.all("productions")
    context = roles.one("context") or roles.one("source") or roles.one("prompt")
    if not context:
        raise roles.missing("the contexts", "context=NAME")
    if not names and header(roles.frame) == [context]:
        raise BadInput(
            "it has contexts and no productions. Name the files that hold them, line for line, with "
            "--column productions=ref1.txt,ref2.txt"
        )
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
    blank = rows["productions"].fill_null([None]).explode().null_count()
    items = rows.group_by("id", maintain_order=True).agg(
        pl.col("split", "context").first(), pl.col("productions").explode().drop_nulls(), pl.col("producer").first()
    )
    taken = {"context": [context]} | roles.taken("productions", "id", "split", "producer")
    data = Data(name, "productions", items, roles=taken, left_out={"blank productions": blank} if blank else {})
    return _with_own_columns(data, roles.frame, rows["id"])


def own_psychometric(name: str, roles: Roles) -> Data:
    data = _words(name, roles) if holds_words(roles) else _utterances(name, roles)
    role, (observed, blank) = response_role(roles), judgement_lists(roles)
    items = data.rows.hstack(observed).group_by("id", maintain_order=True)
    rows = items.agg(pl.col(data.rows.columns[1:]).first(), pl.col(observed.columns).explode().drop_nulls())
    rows = rows.with_columns(pl.when(pl.col(each).list.len() > 0).then(each) for each in observed.columns)
    each_reading = pl.col("judgements") / pl.col("controls") if roles.all("words") else pl.col("judgements")
    made = replace(
        data,
        rows=rows.with_columns(response=each_reading.list.mean()),
        measure="reading-time" if role == "times" else "acceptability",
        roles={**data.roles, **roles.taken(role, "words", "participant", "split")},
        left_out={f"blank {role}": blank} if blank else {},
    )
    return _with_own_columns(made, roles.frame, data.rows["id"], observed.rename(OBSERVED, strict=False))


def _words(name: str, roles: Roles) -> Data:
    rows, taken = word_items(roles)
    splits = roles.splits()
    return replace(word_data(name, rows if splits is None else rows.with_columns(split=splits)), roles=taken)


def _utterances(name: str, roles: Roles) -> Data:
    """A row for each of the table's, so that an item may have several."""
    frame, utterance = roles.frame, roles.one("utterance") or roles.one("prompt")
    if utterance is None:
        raise roles.missing("the utterances", "utterance=NAME", "word=NAME")
    rows = _items(
        roles, [_context(frame, roles.one("context")), texts(frame, utterance, required=True).alias("utterance")]
    )
    group = "context_id" if roles.all("context_id") else "passage"
    context_ids = roles.text(group, required=True)
    if context_ids is None:
        # Utterances without a context have nothing in common, so each is its own group.
        context_ids = short_hashes(context or id_ for context, id_ in rows.select("context", "id").iter_rows())
    rows = rows.with_columns(context_id=context_ids).select("id", "split", "context_id", "context", "utterance")
    taken = {"utterance": [utterance]} | roles.taken("context", group, "id")
    return Data(name, "psychometric", rows, task="text", roles=taken)


def _with_own_columns(data: Data, frame: pl.DataFrame, ids: pl.Series, observed: pl.DataFrame | None = None) -> Data:
    """Keep the user's table, and give each item those of its other columns that do not vary between its rows."""
    table = frame.with_columns(ids.alias(ITEM), *(observed if observed is not None else ()))
    used = {name for names in data.roles.values() for name in names}
    free = [name for name in header(frame) if name not in used and name.lower() not in (*data.rows.columns, *RESERVED)]
    own = [name for name in free if pl.DataFrame([table[ITEM], table[name]]).n_unique() == data.rows.height]
    firsts = [table[name].filter(ids.is_first_distinct()) for name in own]
    return replace(data, rows=data.rows.with_columns(*firsts), table=table, own_columns=own)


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
