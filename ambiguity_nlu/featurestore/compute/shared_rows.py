"""Find samples and label scores by their input, whichever template made the prompt."""

from collections.abc import Sequence

import polars as pl

from ambiguity_nlu.featurestore.compute.resolution import adds_bos
from ambiguity_nlu.featurestore.compute.runner import Runner
from ambiguity_nlu.featurestore.models.model import Model
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables.core import TEMPLATES
from ambiguity_nlu.featurestore.storage.tables.declaration import Table
from ambiguity_nlu.sql_text import identifier
from ambiguity_nlu.template import Template, text_hash
from ambiguity_nlu.truncation import Truncation

_NAMED = ["template", "template_hash"]


def asked(model_id: str, prompts: Sequence[str], templates: Sequence[Template]) -> pl.DataFrame:
    """A row for each prompt. `earliest` is the first method whose results will do."""
    columns = {
        "prompt": prompts,
        "prompt_hash": map(text_hash, prompts),
        "template": (each.name for each in templates),
        "template_hash": (each.hash for each in templates),
        "wrapping": (each.wrapping for each in templates),
    }
    rows = pl.DataFrame({name: pl.Series(list(values), dtype=pl.String) for name, values in columns.items()})
    return rows.with_columns(model_id=pl.lit(model_id), opening=pl.lit("own"), earliest=pl.lit(1))


def asked_of(
    runner: Runner, model: Model, prompts: Sequence[str], templates: Sequence[Template], results: str, method: int
) -> pl.DataFrame:
    """As `asked`, for a model's `samples` or `labels`. `method` is their version now."""
    rows, chat = asked(model.id, prompts, templates), pl.col("wrapping").str.starts_with("chat")
    outdated = pl.lit(model.outdated(results)) | (chat & model.outdated("chat"))
    rows = rows.with_columns(earliest=pl.when(outdated).then(method).otherwise(1))
    running = ~chat & (pl.col("prompt") != "")
    if model.kind != "decoder" or model.classifier or rows.filter(running).is_empty():
        return rows
    bos = runner.runtime.bos
    opening = "own" if bos == adds_bos(runner, model) else "bos" if bos else "bare"
    return rows.with_columns(opening=pl.when(running).then(pl.lit(opening)).otherwise("opening"))


def shared(
    store: Storage, table: Table, wanted: pl.DataFrame, cut: Truncation, keep: pl.Expr | None = None
) -> pl.DataFrame:
    """The stored rows for `wanted`, under its templates. Those found under another are stored under these too.

    Rows from a cut input count only where cutting is allowed. `keep` filters by what `wanted` leaves open.
    """
    wanted = wanted.unique(wanted.drop("prompt").columns)
    given = [name for name in table.key if name in wanted.columns and name not in _NAMED]
    with store.cursor() as connection:
        connection.register("wanted", wanted.select(given).to_arrow())
        columns = ", ".join(identifier(name) for name in table.columns if name != "prompt")
        matching = f"{store.log(table).query()} SEMI JOIN wanted USING ({', '.join(map(identifier, given))})"
        rows = connection.sql(f"SELECT {columns} FROM {matching} WHERE {bool(cut)} OR NOT truncated").pl()
    rows = (rows if keep is None else rows.filter(keep)).join(_wrappings(store, wanted), on="template_hash")
    rows = wanted.join(rows, on=[*given, "wrapping"], suffix="_held").filter(pl.col("method") >= pl.col("earliest"))
    foreign = (pl.col("template") != pl.col("template_held")) | (
        pl.col("template_hash") != pl.col("template_hash_held")
    )
    # Beside longer labels a prompt may have been cut, where beside these it need not be.
    rows = rows.with_columns(foreign=foreign).sort("truncated", "foreign", "method")
    rows = rows.unique([name for name in table.key if name not in ("truncated", "method")], keep="first")
    if store.writable:
        store.append(table, rows.filter("foreign").select(*table.columns))
    return rows


def _wrappings(store: Storage, wanted: pl.DataFrame) -> pl.DataFrame:
    """The hash of every template that wraps a prompt as one of the wanted ones does."""
    texts = {row["text"] for row in store.records(TEMPLATES)}
    known = [(text_hash(f"{each}\n{text}"), each) for each in wanted["wrapping"].unique() for text in texts]
    own = wanted.select("template_hash", "wrapping")
    return pl.concat([own, pl.DataFrame(known, own.schema, orient="row")]).unique()
