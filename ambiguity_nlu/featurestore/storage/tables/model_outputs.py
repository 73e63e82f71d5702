"""Samples and log-probabilities. `truncated` marks the rows whose input was cut to fit the model's window."""

from ambiguity_nlu.featurestore.storage.tables.declaration import Table

_PROMPT = {
    "model_id": "VARCHAR",
    "prompt_hash": "VARCHAR",
    "template": "VARCHAR",
    "template_hash": "VARCHAR",
    "truncated": "BOOLEAN",
}
_SAMPLE = {"decoding": "VARCHAR", "stop": "VARCHAR", "max_new_tokens": "INTEGER", "seed": "BIGINT", "sample": "INTEGER"}
_PAIR = {
    "model_id": "VARCHAR",
    "context_hash": "VARCHAR",
    "utterance_hash": "VARCHAR",
    "joined": "VARCHAR",
    "truncated": "BOOLEAN",
}

GENERATIONS = Table(
    "generations",
    {**_PROMPT, **_SAMPLE, "prompt": "VARCHAR", "text": "VARCHAR", "ended": "VARCHAR", "tokens": "INTEGER"},
    key=(*_PROMPT, *_SAMPLE),
)
SURPRISAL = Table(
    "surprisal",
    {
        **_PAIR,
        "context": "VARCHAR",
        "utterance": "VARCHAR",
        "tokens": "VARCHAR[]",
        "token_surprisal": "DOUBLE[]",
        "words": "VARCHAR[]",
        "word_surprisal": "DOUBLE[]",
    },
    key=tuple(_PAIR),
)
LABEL_SCORES = Table("label_scores", {**_PROMPT, "label": "VARCHAR", "logprob": "DOUBLE"}, key=(*_PROMPT, "label"))

TABLES = [GENERATIONS, SURPRISAL, LABEL_SCORES]
