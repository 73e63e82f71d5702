"""Token scores of texts that may be longer than a model's window: a row for each place of the sliding window."""

from ambiguity_nlu.featurestore.storage.tables.declaration import Table

_KEY = {
    "model_id": "VARCHAR",
    "context_hash": "VARCHAR",
    "utterance_hash": "VARCHAR",
    "joined": "VARCHAR",
    "bos": "BOOLEAN",
    "method": "INTEGER",
    # Both are 0 for a text that fitted whole, whose values they did not change.
    "window_tokens": "INTEGER",
    "least_context": "INTEGER",
    "part": "INTEGER",
}

PASSAGE_SCORES = Table(
    "passage_scores",
    {
        **_KEY,
        "parts": "INTEGER",
        "length": "INTEGER",
        # Only the first part has these two.
        "context": "VARCHAR",
        "utterance": "VARCHAR",
        "tokens": "VARCHAR[]",
        "token_surprisal": "DOUBLE[]",
        "token_entropy": "DOUBLE[]",
        "begins_word": "BOOLEAN[]",
        "correction": "DOUBLE[]",
    },
    key=tuple(_KEY),
)

TABLES = [PASSAGE_SCORES]
