"""Tables for activations, models, templates and the datasets' rows."""

from ambiguity_nlu.featurestore.storage.tables.declaration import Table

FORMAT_1 = "format 1"
"""The origin of a dataset that was stored before origins were recorded."""

KEYS = Table(
    "keys",
    {
        "model_id": "VARCHAR",
        "prompt_hash": "VARCHAR",
        "prompt": "VARCHAR",
        "template": "VARCHAR",
        "template_hash": "VARCHAR",
        "pooling": "VARCHAR",
        "stack": "VARCHAR",
        "truncation": "VARCHAR",
        "method": "INTEGER",
        "length": "INTEGER",
        "layers": "SMALLINT[]",
        # Where the vectors are: rows `row` up to `row + tokens` of each layer's tensor.
        "segment": "BIGINT",
        "row": "INTEGER",
        "tokens": "INTEGER",
        # The key again, as numbers that index quickly: see keys.py.
        "input_high": "BIGINT",
        "input_low": "BIGINT",
        "template_id": "BIGINT",
    },
    key=("input_high", "input_low", "template_id", "layers"),
    defaults={"method": "1"},
)

MODELS = Table(
    "models",
    {
        "model_id": "VARCHAR",
        "model": "VARCHAR",
        "content": "VARCHAR",
        "dtype": "VARCHAR",
        "architecture": "VARCHAR",
        "kind": "VARCHAR",
        "max_tokens": "INTEGER",
        "widths": "INTEGER[]",
        "decoder_widths": "INTEGER[]",
        "has_chat_template": "BOOLEAN",
        "modules": "VARCHAR",
    },
    key=("model_id",),
    view="FROM stored.models",
)

ALIASES = Table(
    "aliases",
    {
        "name": "VARCHAR",
        "revision": "VARCHAR",
        "hub_commit": "VARCHAR",
        "signature": "VARCHAR",
        "content": "VARCHAR",
        "seen_ns": "BIGINT",
    },
    key=("name", "revision", "hub_commit", "signature", "content"),
)

TEMPLATES = Table(
    "templates",
    {
        "template": "VARCHAR",
        "template_hash": "VARCHAR",
        "text": "VARCHAR",
        "chat": "BOOLEAN",
        "chat_settings": "VARCHAR",
    },
    key=("template", "template_hash"),
)

SNAPSHOTS = Table(
    "snapshots",
    {
        "config": "VARCHAR",
        "snapshot": "VARCHAR",
        "kind": "VARCHAR",
        "info": "VARCHAR",
        "templates": "VARCHAR",
        "parquet": "BLOB",
        "annotations": "BLOB",
        "shared_as": "VARCHAR",
        "parts": "INTEGER",
    },
    key=("config", "snapshot"),
    view="""SELECT name, latest, own.* EXCLUDE (parquet, annotations, shared_as, parts)
            FROM stored.snapshots AS own LEFT JOIN stored.versions USING (config, snapshot)""",
    defaults={"shared_as": "snapshot", "parts": "1"},
)

SNAPSHOT_PARTS = Table(
    "snapshot_parts",
    {"config": "VARCHAR", "snapshot": "VARCHAR", "part": "INTEGER", "parquet": "BLOB", "annotations": "BLOB"},
    key=("config", "snapshot", "part"),
    view="SELECT config, snapshot, part FROM stored.snapshot_parts",
)

SNAPSHOT_USES = Table(
    "snapshot_uses",
    {
        "config": "VARCHAR",
        "snapshot": "VARCHAR",
        "template": "VARCHAR",
        "template_hash": "VARCHAR",
        "used_ns": "BIGINT",
        "origin": "VARCHAR",
    },
    key=("config", "snapshot", "template", "template_hash", "used_ns"),
    # What is current: each config's latest snapshot, and in it the latest text of each template.
    view="SELECT config, snapshot, template, template_hash FROM stored.renderings WHERE latest",
    defaults={"origin": f"'{FORMAT_1}'"},
)

SNAPSHOT_RUNS = Table(
    "snapshot_runs",
    {"config": "VARCHAR", "snapshot": "VARCHAR", "model_id": "VARCHAR"},
    key=("config", "snapshot", "model_id"),
    datasets={"snapshot": "config"},
)

EXAMPLES = Table(
    "examples",
    {
        "config": "VARCHAR",
        "snapshot": "VARCHAR",
        "id": "VARCHAR",
        "split": "VARCHAR",
        "group": "VARCHAR",
        "label": "INTEGER",
        "gold": "VARCHAR",
        "votes": "INTEGER[]",
        "source": "VARCHAR",
        "premise": "VARCHAR",
        "hypothesis": "VARCHAR",
        "text": "VARCHAR",
        "other": "VARCHAR",
        "prompt": "VARCHAR",
        "prompt_hash": "VARCHAR",
        "template": "VARCHAR",
        "template_hash": "VARCHAR",
    },
    key=("config", "snapshot", "id", "template", "template_hash"),
    # An earlier version shows only while results that were made from it are there to be joined.
    view="""SELECT own.* REPLACE (name AS config)
            FROM stored.examples AS own JOIN (FROM stored.renderings WHERE latest OR name IN (FROM stored.cited))
            USING (config, snapshot, template, template_hash)""",
)

TABLES = [KEYS, MODELS, ALIASES, TEMPLATES, SNAPSHOTS, SNAPSHOT_PARTS, SNAPSHOT_USES, SNAPSHOT_RUNS, EXAMPLES]
DATASET_TABLES = [EXAMPLES, SNAPSHOT_PARTS, SNAPSHOTS, SNAPSHOT_USES, SNAPSHOT_RUNS]
"""A dataset's own rows, in the order in which they are removed."""
