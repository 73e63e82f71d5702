"""What a store holds, and the room it takes."""

import polars as pl

from ambiguity_nlu.featurestore.storage.storage import Storage

VECTOR_BYTES = """
    (CASE WHEN stack = 'decoder' AND len(decoder_widths) > 0 THEN decoder_widths ELSE widths END)[layer + 1]
    * (CASE WHEN dtype = 'float32' THEN 4 ELSE 2 END)::BIGINT"""


def info(store: Storage) -> pl.DataFrame:
    """A row for each model, pooling and layer. A vector that two templates share is counted once."""
    return store.sql(
        f"""
        WITH vectors AS (
            SELECT model_id, pooling, stack, tokens, unnest(list_distinct(flatten(list(layers)))) AS layer
            FROM stored.keys GROUP BY model_id, pooling, stack, tokens, segment, row
        ), counted AS (SELECT * EXCLUDE (tokens), count(*) AS prompts, sum(tokens) AS rows FROM vectors GROUP BY ALL)
        SELECT model, model_id, dtype, pooling, layer, prompts, (rows * {VECTOR_BYTES})::BIGINT AS bytes
        FROM counted LEFT JOIN stored.models USING (model_id) ORDER BY ALL"""
    )


def disk_bytes(store: Storage) -> int:
    total = 0
    for path in store.path.rglob("*"):
        try:
            total += path.stat().st_size if path.is_file() else 0
        except FileNotFoundError:  # A writer has just moved it.
            continue
    return total
