"""Samples and log-probabilities, and the traits of the models that gave them.

`truncated` marks the rows whose input was cut to fit the model's window. `method` is the version of the way in which
they were computed. `opening` is `own` for the ids that the tokenizer gives, `bos` where a start token was put before
them, and `bare` where the tokenizer's own was left out.
"""

from ambiguity_nlu.featurestore.storage.tables.declaration import Table

_PROMPT = {
    "model_id": "VARCHAR",
    "prompt_hash": "VARCHAR",
    "template": "VARCHAR",
    "template_hash": "VARCHAR",
    "truncated": "BOOLEAN",
    "opening": "VARCHAR",
    "method": "INTEGER",
}
_SAMPLE = {"decoding": "VARCHAR", "stop": "VARCHAR", "max_new_tokens": "INTEGER", "seed": "BIGINT", "sample": "INTEGER"}
_PAIR = {
    "model_id": "VARCHAR",
    "context_hash": "VARCHAR",
    "utterance_hash": "VARCHAR",
    "joined": "VARCHAR",
    "truncated": "BOOLEAN",
    "bos": "BOOLEAN",
    "method": "INTEGER",
}
_FIRST_METHOD = {"opening": "'own'", "method": "1"}

GENERATIONS = Table(
    "generations",
    {**_PROMPT, **_SAMPLE, "prompt": "VARCHAR", "text": "VARCHAR", "ended": "VARCHAR", "tokens": "INTEGER"},
    key=(*_PROMPT, *_SAMPLE),
    defaults=_FIRST_METHOD,
    outputs=("text",),
)
SURPRISAL = Table(
    "surprisal",
    {
        **_PAIR,
        "context": "VARCHAR",
        "utterance": "VARCHAR",
        "tokens": "VARCHAR[]",
        "token_surprisal": "DOUBLE[]",
        "token_entropy": "DOUBLE[]",
        "words": "VARCHAR[]",
        "word_tokens": "INTEGER[]",
        "word_surprisal": "DOUBLE[]",
    },
    key=tuple(_PAIR),
    defaults={"bos": "true", "method": "1"},
)
LABEL_SCORES = Table(
    "label_scores",
    {**_PROMPT, "label": "VARCHAR", "logprob": "DOUBLE"},
    key=(*_PROMPT, "label"),
    defaults=_FIRST_METHOD,
)
TRAITS = Table("traits", {"model_id": "VARCHAR", "trait": "VARCHAR", "value": "VARCHAR"}, key=("model_id", "trait"))

TABLES = [GENERATIONS, SURPRISAL, LABEL_SCORES, TRAITS]
