"""The ratings or reading times in each row of a user's table, with who gave them."""

import polars as pl

from ambiguity_nlu.builders.own.roles import Roles
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.readers import lists, numbers, texts
from ambiguity_nlu.readers.cells import items, number, parsed
from ambiguity_nlu.readers.names import place


def response_role(roles: Roles) -> str:
    return "times" if roles.named.get("times") or (roles.all("times") and not roles.all("ratings")) else "ratings"


def judgement_lists(roles: Roles) -> tuple[pl.DataFrame, int]:
    """Each row's `judgements`, and beside them its `controls` and `participants`. Also how many cells were blank."""
    role, frame = response_role(roles), roles.frame
    judgements = _number_lists(roles, role).fill_null([None] if roles.all(role) else [])
    rows = pl.DataFrame({"judgements": judgements, "controls": _number_lists(roles, "words")})
    filled = pl.col("judgements").list.eval(pl.element().is_not_null().arg_true())
    if roles.all("words") and roles.all(role):
        controls = pl.col("controls").list.gather(filled, null_on_oob=True)
        surplus = (pl.col("controls").list.len() > pl.col("judgements").list.len()) & (filled.list.len() > 0)
        positive = controls.list.eval(pl.element().fill_null(0) > 0).list.all().fill_null(filled.list.len() == 0)
        if len(wrong := rows.select(surplus.fill_null(False) | ~positive).to_series().arg_true()):
            raise BadInput(
                f"{place(frame, wrong[0])} needs one positive number of words for each reading time. "
                "Mend the row, or ignore that column with --column words="
            )
        rows = rows.with_columns(controls.fill_null([]))
    else:
        rows = rows.with_columns(controls=pl.lit(None, pl.List(pl.Float64)))
    rows = rows.with_columns(pl.col("judgements").list.drop_nulls())
    if (who := roles.text("participant", required=True)) is not None:
        rows = rows.with_columns(participants=pl.lit(who).repeat_by(pl.col("judgements").list.len()))
    return rows, int(judgements.list.len().sum()) - int(rows["judgements"].list.len().sum())


def _number_lists(roles: Roles, role: str) -> pl.Series:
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
