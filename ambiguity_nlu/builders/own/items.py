"""Which rows of a table of annotations are one item, and each item's id, texts, split and own columns."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from ambiguity_nlu.builders.own.roles import Roles, respelled
from ambiguity_nlu.builders.splits import SPLITS, content_ids
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.progress import note
from ambiguity_nlu.readers import texts
from ambiguity_nlu.readers.names import LINE, place, places


@dataclass(frozen=True)
class Items:
    """The items of a table, numbered in the order in which they first appear."""

    frame: pl.DataFrame
    of_row: pl.Series
    """Each row's item."""
    first_rows: pl.Series
    """Each item's first row."""

    @classmethod
    def by(cls, frame: pl.DataFrame, *keys: pl.Series) -> "Items":
        """Rows with the same keys are one item. With no keys, each row is one."""
        rows = pl.int_range(frame.height, dtype=pl.UInt32, eager=True)
        if not keys:
            return cls(frame, rows, rows)
        table = pl.DataFrame({str(number): key for number, key in enumerate(keys)})
        first = table.with_row_index("row").select(pl.col("row").first().over(table.columns)).to_series()
        is_first = first == rows
        return cls(frame, (is_first.cum_sum() - 1).gather(first), rows.filter(is_first))

    def __len__(self) -> int:
        return len(self.first_rows)

    def mostly_single(self) -> bool:
        return 1 in self.of_row.unique_counts().mode()

    def is_constant(self, cells: pl.Series) -> bool:
        """Whether all rows of each item have the same cell."""
        if len(self) == len(cells):
            return True
        # A column that varies mostly shows it early, which spares comparing all of it.
        parts = ((cells.head(size), self.of_row.head(size)) for size in (1000, len(cells)))
        return all(part.eq_missing(cells.gather(self.first_rows.gather(items))).all() for part, items in parts)

    def agreed(self, cells: pl.Series, name: str, advice: str) -> pl.Series:
        """The one value that each item's rows have, of which some may be blank."""
        if self.is_constant(cells):
            return cells.gather(self.first_rows)
        rows = pl.DataFrame({"item": self.of_row, "cell": cells}).with_row_index("row").drop_nulls("cell")
        clashes = rows.with_columns(other=pl.col("row").first().over("item"))
        clashes = clashes.filter(pl.col("cell") != pl.col("cell").first().over("item"))
        if clashes.height:
            one, other = (place(self.frame, clashes[column][0]) for column in ("other", "row"))
            raise BadInput(f"{one} and {other} are one item, but differ in column {name!r}. {advice}")
        rows = rows.unique("item", keep="first")
        return (
            pl.int_range(len(self), eager=True)
            .replace_strict(rows["item"], rows["cell"], default=None)
            .alias(cells.name)
        )


def find_items(roles: Roles, fields: Mapping[str, str], long: bool) -> tuple[Items, pl.DataFrame, Roles]:
    """The items; their `id`, fields and `split`; and the roles, without an id column that only numbers the rows.

    `long` says that a row is one annotation, so that rows with the same text belong together.
    """
    frame, ids, splits = roles.frame, roles.text("id", required=True), roles.splits()
    if ids is None:
        items = _by_text(frame, fields) if long else Items.by(frame)
    else:
        items = Items.by(frame, ids)
        if long and len(items) == frame.height and "id" not in roles.named:
            by_text = _by_text(frame, fields)
            if len(by_text) < len(items) and (roles.one("annotator") or not by_text.mostly_single()):
                return find_items(roles.without("id"), fields, long)
        if splits is not None and _ids_restart(items, splits, fields, long):
            ids = splits + "-" + ids
            items = Items.by(frame, ids)

    advice = "Give each item its own id, or ignore the column of ids with --column id="
    rows = pl.DataFrame([_text(items, name, field, advice) for field, name in fields.items()])
    item_ids = _made_ids(rows, len(items)) if ids is None else ids.gather(items.first_rows)
    rows = pl.DataFrame([item_ids.alias("id"), *rows])
    if splits is not None:
        # An item whose annotations are in two splits stays in the later one alone, so that no test row is trained on.
        later = pl.DataFrame({"item": items.of_row, "split": splits.cast(pl.Enum(SPLITS))})
        if torn := later.n_unique() - len(items):
            note(f"An item with annotations in two splits goes to the later one ({torn:,} in all).")
        rows = rows.with_columns(later.group_by("item", maintain_order=True).max()["split"].cast(pl.String))
    return items, rows, roles


def _by_text(frame: pl.DataFrame, fields: Mapping[str, str]) -> Items:
    """Texts that differ only in their kinds of space or their Unicode form are the same."""
    exact = Items.by(frame, *(frame[name] for name in fields.values()))
    if not fields:
        return exact
    distinct = frame.select(pl.selectors.by_name(*fields.values())).gather(exact.first_rows)
    alike = Items.by(
        distinct, *(respelled(texts(distinct, name, strip=field != "prompt")) for field, name in fields.items())
    )
    return Items(frame, alike.of_row.gather(exact.of_row), exact.first_rows.gather(alike.first_rows))


def _ids_restart(items: Items, splits: pl.Series, fields: Mapping[str, str], long: bool) -> bool:
    if items.is_constant(splits):
        return False
    return not long or not fields or not all(items.is_constant(items.frame[name]) for name in fields.values())


def _text(items: Items, name: str, field: str, advice: str) -> pl.Series:
    frame, strip = items.frame, field != "prompt"
    if items.is_constant(frame[name]):
        cells = frame[name].gather(items.first_rows)
    else:
        cells = items.agreed(respelled(texts(frame, name, strip=strip)), name, advice)
    lines = frame[LINE] if LINE in frame.columns else places(frame)
    table = pl.DataFrame({name: cells, LINE: lines.gather(items.first_rows)})
    return texts(table, name, required=True, strip=strip).alias(field)


def _made_ids(fields: pl.DataFrame, count: int) -> pl.Series:
    """A hash of the text, numbered where the text repeats; with no text, the item's number."""
    if not fields.width:
        return pl.int_range(1, count + 1, eager=True).cast(pl.String)
    repeat = pl.int_range(pl.len()).over("id") + 1
    ids = content_ids(fields, fields.columns).to_frame("id")
    return ids.select(pl.when(repeat > 1).then(pl.format("{}-{}", "id", repeat)).otherwise("id")).to_series()
