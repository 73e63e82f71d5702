"""What a store holds, and the room it takes."""

import polars as pl

from ambiguity_nlu.checks import checked
from ambiguity_nlu.featurestore.storage.storage import Storage

VECTOR_BYTES = """
    (CASE WHEN stack = 'decoder' AND len(decoder_widths) > 0 THEN decoder_widths ELSE widths END)[layer + 1]
    * (CASE WHEN dtype = 'float32' THEN 4 ELSE 2 END)::BIGINT"""


@checked
def info(store: Storage) -> pl.DataFrame:
    """The stored activations and their size, with a row for each model, pooling and layer."""
    return store.sql(sizes_query("FROM stored.keys"))


def sizes_query(keys: str) -> str:
    """A vector that two templates share is counted once."""
    return f"""
        WITH vectors AS (
            SELECT model_id, pooling, stack, tokens, unnest(list_distinct(flatten(list(layers)))) AS layer
            FROM ({keys}) GROUP BY model_id, pooling, stack, tokens, segment, row
        ), counted AS (SELECT * EXCLUDE (tokens), count(*) AS prompts, sum(tokens) AS rows FROM vectors GROUP BY ALL)
        SELECT model, model_id, dtype, pooling, layer, prompts, (rows * {VECTOR_BYTES})::BIGINT AS bytes
        FROM counted LEFT JOIN stored.models USING (model_id) ORDER BY ALL"""


@checked
def disk_bytes(store: Storage) -> int:
    """The size of all the files in the store's folder."""
    total = 0
    for path in store.path.rglob("*"):
        try:
            total += path.stat().st_size if path.is_file() else 0
        except FileNotFoundError:  # A writer has just moved it.
            continue
    return total
