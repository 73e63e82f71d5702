"""The tokens and part-of-speech tags behind the n-gram distances."""

from ambiguity_nlu.featurestore.storage.tables.declaration import Table

TOKENIZED = Table(
    "tokenized",
    {"tokenizer": "VARCHAR", "text_hash": "VARCHAR", "tokens": "VARCHAR[]"},
    key=("tokenizer", "text_hash"),
)
TAGGED = Table(
    "tagged", {"tagger": "VARCHAR", "text_hash": "VARCHAR", "tags": "VARCHAR[]"}, key=("tagger", "text_hash")
)

TABLES: list[Table] = [TOKENIZED, TAGGED]
