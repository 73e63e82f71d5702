"""The part of a dataset that may leave the machine: the columns that have a role."""

from dataclasses import replace

from ambiguity_nlu.data import Data

_ALWAYS = ("id", "split", "prompt", "prompt_hash", "template", "text", "context", "premise", "hypothesis")
_BY_KIND = {
    "ambiguity": ("group", "label", "gold", "votes", "source"),
    "productions": ("productions", "producer"),
    "psychometric": ("context_id", "utterance", "judgements", "controls", "response"),
    "prompts": (),
}


def shareable(data: Data) -> Data:
    """Without the user's own columns, the annotators, and what tells of the user's file."""
    kept = [column for column in data.rows.columns if column not in data.own_columns]
    if not data.roles and not data.corpora:  # Nothing says which columns have a role, as in a store of format 1.
        kept = [column for column in kept if column in (*_ALWAYS, *_BY_KIND[data.kind], *data.fields)]
    if not data.corpora:  # These can name the user's files.
        data = replace(data, description="", notes=())
    roles = dict.fromkeys(data.roles, ())
    return replace(data, rows=data.rows.select(kept), annotations=None, table=None, own_columns=(), roles=roles)
