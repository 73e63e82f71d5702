"""The user's annotations as items with their record, labelled as the catalog's are."""

import re
from dataclasses import replace

import polars as pl

from ambiguity_nlu.builders.assembly import STANDARD_COLUMNS, in_column_order
from ambiguity_nlu.builders.labels import NO_ANNOTATION, ONE_ANNOTATION, from_sets, labelled, with_counts
from ambiguity_nlu.builders.own.items import Items, find_items
from ambiguity_nlu.builders.own.own_record import OwnRecord, read_record
from ambiguity_nlu.builders.own.roles import Columns, Roles, free_names, shared_start
from ambiguity_nlu.builders.record import with_record
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.builders.scheme import NO_LABEL, Scheme, one_spelling
from ambiguity_nlu.catalog.templates import NLI_LABELS, TASK_FIELDS, TASK_LABELS
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.readers import texts
from ambiguity_nlu.readers.names import place, quoted

LAYOUTS = ("by_annotator", "votes", "counts", "label_set", "label", "gold")
"""The roles that hold annotations. Of those that a file has, the first is used, unless the user names one."""
EVIDENCE = ("ambiguous", *LAYOUTS)
_FLAGS = dict.fromkeys(("1", "true", "yes", "y", "ambiguous"), 1)
_FLAGS |= dict.fromkeys(("0", "false", "no", "n", "clear", "unambiguous"), 0)


def own_ambiguity(name: str, roles: Roles, scheme: Scheme, rules: Rules, needs_text: bool = True) -> Data:
    """Every item, in order, with no group or prompt yet."""
    fields = _fields(roles, needs_text)
    roles = _with_label_settled(roles, fields)
    role = _layout_role(roles)
    long = role == "label" or (role == "label_set" and bool(roles.one("annotator")))
    if long and not fields and not roles.one("id"):
        raise roles.missing("the items that were annotated", "id=NAME", "text=NAME")
    items, rows, roles = find_items(roles, fields, long)
    used = [field if field in ("premise", "hypothesis", "prompt") else "text" for field in fields]
    data = Data(name, "ambiguity", rows, fields=list(fields), scale=scheme.scale or "nominal", question=scheme.question)
    record = None
    if role:
        record = read_record(roles, role, items, scheme, NLI_LABELS if "premise" in fields else ())
        data = replace(data, task_labels=record.task_labels, label_values=record.values)
        data = replace(data, rows=_labelled(data, roles, role, record, rules))
        used += [role] if role == "counts" else [role, "annotator"]
    else:
        data = replace(data, rows=rows.with_columns(why_undecided=pl.lit(NO_ANNOTATION)))
    given = _given_columns(roles, items, record)
    data = replace(data, rows=data.rows.with_columns(given.values()))
    if "ambiguous" in given:
        why = pl.when(pl.col("label").is_null()).then(pl.lit(f"no {roles.one('ambiguous')!r} given"))
        data = replace(data, rows=data.rows.with_columns(why_undecided=why))

    taken = roles.taken("id", "split", *used, *given)
    roles.check_distinct(taken)
    data = _with_own_columns(data, roles.others(taken), items, record)
    left_out = dict(roles.left_out) | (record.left_out if record else {})
    left_out = {reason: count for reason, count in left_out.items() if count}
    task = _task(list(fields), list(data.task_labels))
    data = replace(data, task=task, roles=taken, left_out=left_out, own_splits="split" in rows.columns)
    return in_column_order(with_counts(data))


def published_annotations(name: str, table: pl.DataFrame, columns: Columns, scheme: Scheme, rules: Rules) -> Data:
    """A corpus of the catalog whose files are in a layout that users have too."""
    return replace(own_ambiguity(name, Roles.of(table, columns), scheme, rules), roles={})


def _layout_role(roles: Roles) -> str | None:
    filled = {column.name for column in roles.frame if column.null_count() < len(column)}
    present = [role for role in LAYOUTS if filled & set(roles.all(role))]
    named = [role for role in LAYOUTS if roles.named.get(role)]
    if len(set(named) - {"gold"}) > 1:
        raise BadInput(f"{quoted(named)} are each a way to give the annotations. Name the columns of one of them.")
    if named and named[0] != "gold":
        return named[0]
    if not present and not filled & set(roles.all("ambiguous")) and not roles.one("target"):
        raise roles.missing("the labels", "label=NAME", "votes=NAME,NAME", "label_set=NAME", "ambiguous=NAME")
    return next(iter(present), None)


def _labelled(data: Data, roles: Roles, role: str, record: OwnRecord, rules: Rules) -> pl.DataFrame:
    if role == "label_set" and record.mostly_one:
        sets = record.rows.group_by("item").agg(label_set=pl.col("labels").explode().cast(pl.String))
        rows = data.rows.with_row_index("item").join(sets, "item", "left", maintain_order="left").drop("item")
        return from_sets(rows, data.task_labels)
    rows = labelled(data, record.rows, rules)
    # A plain dataset repeats a few texts by chance. That makes them no clearer than the rest.
    if role == "gold" or (role == "label" and record.mostly_one and not roles.one("annotator")):
        why = pl.when(pl.col("why_undecided").eq_missing(NO_ANNOTATION)).then("why_undecided")
        return rows.drop("label", "votes").with_columns(why_undecided=why.otherwise(pl.lit(ONE_ANNOTATION)))
    return rows


def _given_columns(roles: Roles, items: Items, record: OwnRecord | None) -> dict[str, pl.Series]:
    """By role, the standard columns that the file itself gives for each item."""
    cells = {"group": roles.text("group", required=True)}
    if name := roles.one("ambiguous"):
        flags = _flags(roles, name)
        if record is None and not roles.one("id"):
            advice = f"Keep one of the rows. If each is an annotator's vote, use --column label={name}."
            Items.by(roles.frame, *(roles.frame[text] for text in _fields(roles, False).values())).agreed(
                flags, name, advice
            )
        cells["ambiguous"] = flags.alias("label") if flags.count() else None
    if name := roles.one("target"):
        cells["target"] = (
            roles.text("target") if roles.frame.schema[name] == pl.String else roles.frame[name].alias("target")
        )
    if record and record.role != "gold" and (written := roles.text("gold")) is not None:
        gold = one_spelling(written).replace_strict(record.spellings, default=None, return_dtype=pl.String)
        unknown = (gold.is_null() & ~one_spelling(written).is_in([*NO_LABEL, "-1"])).arg_true()
        if len(unknown) and (gold.count() or "gold" in roles.named):
            raise BadInput(
                f"{place(roles.frame, unknown[0])}, column {roles.one('gold')!r}: {quoted([written[unknown[0]]])} "
                f"is not one of the labels ({quoted(record.task_labels)}). List them all with --labels, or ignore the "
                "column with --column gold="
            )
        cells["gold"] = gold if gold.count() else None
    source = roles.text("source")
    cells["source"] = source if source is not None and ("source" in roles.named or items.is_constant(source)) else None
    return {
        role: items.agreed(
            column, str(roles.one(role)), f"An item has one {role}. Mend the rows, or name another column."
        )
        for role, column in cells.items()
        if column is not None
    }


def _flags(roles: Roles, name: str) -> pl.Series:
    """A column that says whether each row is ambiguous."""
    cells = one_spelling(texts(roles.frame, name))
    labels = cells.replace_strict(_FLAGS, default=None, return_dtype=pl.Int64)
    wrong = (labels.is_null() & ~cells.is_in([*NO_LABEL, "-1"])).arg_true()
    if len(wrong):
        raise BadInput(
            f"{place(roles.frame, wrong[0])}, column {name!r}: {quoted([cells[wrong[0]]])} does not say whether the "
            "row is ambiguous. Write 1 or 0, or leave the cell empty."
        )
    return labels


def _with_own_columns(data: Data, others: list[str], items: Items, record: OwnRecord | None) -> Data:
    """A column with one value for each item goes beside the items, and any other beside the annotations."""
    frame = items.frame
    of_items = [name for name in others if record is None or items.is_constant(frame[name])]
    names = free_names(of_items, [*STANDARD_COLUMNS, *data.fields])
    own = [frame[name].gather(items.first_rows).alias(new) for name, new in names.items()]
    data = replace(data, rows=data.rows.with_columns(own), own_columns=list(names.values()))
    if record is None:
        return data
    names = free_names([name for name in others if name not in of_items], ["id", *record.rows.columns])
    own = [frame[name].gather(record.rows["row"]).alias(new) for name, new in names.items()]
    return with_record(data, record.rows.drop("row").with_columns(own))


def _task(fields: list[str], task_labels: list[str]) -> str:
    """A task of the catalog, whose templates the data can then share."""
    for task, known in TASK_FIELDS.items():
        if fields == list(known) and set(task_labels) <= set(TASK_LABELS[task]) and (task_labels or task == "nli"):
            return task
    return "classification"


def _with_label_settled(roles: Roles, fields: dict[str, str]) -> Roles:
    """Ratings serve as labels. A column named `label` may hold task labels, or say whether each row is ambiguous."""
    ratings = roles.all("ratings")
    if ratings and not roles.taken(*EVIDENCE, "target") and (len(ratings) > 1 or roles.one("annotator")):
        return replace(roles, usual=roles.usual | {"votes" if len(ratings) > 1 else "label": ratings})
    label = roles.one("label")
    if label is None or any(roles.named.get(role) for role in EVIDENCE if role != "gold") or roles.one("annotator"):
        return roles
    if roles.frame.schema[label].is_nested():
        return roles
    values = set(one_spelling(roles.frame[label].unique().drop_nulls().cast(pl.String)))
    if values and values <= {"clear", "unambiguous", "ambiguous"}:
        return replace(roles, named=roles.named | {"ambiguous": [label]})
    if values and values <= {"0", "1"} and not roles.taken("ambiguous", "votes", "label_set", "target"):
        keys = list(fields.values()) or roles.all("id")
        if keys and 2 * pl.DataFrame([roles.frame[name] for name in keys]).n_unique() > roles.frame.height:
            raise BadInput(
                f"column {label!r} holds 0 and 1, which could say whether a row is ambiguous or be the task's labels. "
                f"Say which with --column ambiguous={label} or --column gold={label}."
            )
    return roles


def _fields(roles: Roles, needed: bool) -> dict[str, str]:
    """The column of each field that a model reads."""
    named = [role for role in ("prompt", "text") if roles.named.get(role)]
    if not named and roles.one("premise") and roles.one("hypothesis"):
        return {role: roles.all(role)[0] for role in TASK_FIELDS["nli"]}
    if len(columns := roles.all("text")) > 1:
        start = shared_start(columns) if "." in shared_start(columns) else ""
        names = [re.sub(r"\W+", "_", name.removeprefix(start)).strip("_").lower() for name in columns]
        names = [f"text_{name}" if name in (*STANDARD_COLUMNS, "item", "") else name for name in names]
        if len(set(names)) < len(names):
            raise BadInput(f"the text columns {quoted(columns)} are named too much alike. Rename them.")
        return dict(zip(names, columns, strict=True))
    if role := next((role for role in (*named, "text", "prompt") if roles.one(role)), None):
        return {role: roles.all(role)[0]}
    if needed:
        raise roles.missing("the text", "text=NAME", "premise=NAME --column hypothesis=NAME")
    return {}
