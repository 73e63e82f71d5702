"""Samples that were drawn elsewhere, such as through an API. They stand in `generations`, under their context."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import polars as pl

from ambiguity_nlu.errors import BadInput, ModelError
from ambiguity_nlu.featurestore.compute.sampling import Decoding, read_key
from ambiguity_nlu.featurestore.models.runtime import Counts
from ambiguity_nlu.featurestore.storage.tables.model_outputs import GENERATIONS
from ambiguity_nlu.template import Template, text_hash

if TYPE_CHECKING:
    from ambiguity_nlu.featurestore.store import FeatureStore

PREFIX = "imported:"
"""With the name that the user gave, it stands where a `model_id` would."""
TEMPLATE = Template("imported", "{context}")


def model_id(store: FeatureStore, name: object) -> str | None:
    """The id of the imported samples that `name` stands for, or None where it is a model's."""
    if not isinstance(name, str):
        return None
    if name.startswith(PREFIX):
        return name
    if not _decodings(store, PREFIX + name):
        return None
    if own := store.registry.stored_ids(name):
        raise ModelError(f"{name} is both a model and imported samples. Choose: {', '.join([PREFIX + name, *own])}.")
    return PREFIX + name


def add(store: FeatureStore, name: str, samples: pl.DataFrame, decoding: Decoding, seed: int) -> int:
    """Store `samples` (`prompt`, `text`, `ended`), numbered in order within a prompt. Returns how many are new."""
    if not name.removeprefix(PREFIX).strip():
        raise BadInput("Imported samples need the name of what made them. Give it as --model.")
    key = _key(PREFIX + name.removeprefix(PREFIX), decoding, seed)
    prompts = samples["prompt"].unique().to_list()
    rows = samples.with_columns(
        prompt_hash=pl.col("prompt").replace_strict(prompts, [text_hash(prompt) for prompt in prompts]),
        sample=pl.int_range(pl.len(), dtype=pl.Int32).over("prompt"),
        tokens=pl.lit(None, pl.Int32),
        truncated=False,
        **{column: pl.lit(value) for column, value in key.items()},
    )
    store.folder.create()
    # Again afterwards, as another import may have come first.
    _refuse_changes(store, rows, prompts, key)
    store.remember_templates([TEMPLATE])
    added = store.append(GENERATIONS, rows)
    _refuse_changes(store, rows, prompts, key)
    return added


def read(
    store: FeatureStore, model_id: str, contexts: Sequence[str], n: int, decoding: Decoding, seed: int
) -> pl.DataFrame:
    """The first `n` samples of each context, as `sampling.read` gives them. None can be drawn, so all must exist."""
    key = _key(model_id, decoding, seed)
    if (key["decoding"], seed) not in (held := _decodings(store, model_id)):
        choices = "; ".join(f"--decoding {text} --seed {number}" for text, number in held)
        raise BadInput(
            f"The store has no {model_id} samples with the decoding {decoding} and the seed {seed}. "
            + (f"It has: {choices}." if held else "Import them with `ambi generate DATA --model NAME --import FILE`.")
        )
    rows = read_key(store, contexts, key, False).filter(pl.col("sample") < n)
    sizes = dict(rows["prompt"].value_counts().iter_rows())
    if short := [context for context in dict.fromkeys(contexts) if sizes.get(context, 0) < n]:
        fewest = min(sizes.get(context, 0) for context in short)
        first = f"the context {short[0][:60]!r}" if short[0] else "the empty context"
        raise BadInput(
            f"{model_id} has fewer than {n} samples for {len(short):,} of {len(set(contexts)):,} contexts, such as "
            f"{first}. Import more, or " + (f"pass -n {fewest}." if fewest else "leave out those contexts (--limit).")
        )
    store.counts += Counts(0, rows.height)
    return rows


def _key(model_id: str, decoding: Decoding, seed: int) -> dict[str, Any]:
    names = {"model_id": model_id, "template": TEMPLATE.name, "template_hash": TEMPLATE.hash}
    return names | {"decoding": str(decoding), "stop": "unknown", "max_new_tokens": 0, "seed": seed}


def _decodings(store: FeatureStore, model_id: str) -> list[tuple[str, int]]:
    with store.cursor() as connection:
        query = f"SELECT DISTINCT decoding, seed FROM {store.log(GENERATIONS).query()} WHERE model_id = ? ORDER BY ALL"
        return connection.execute(query, [model_id]).fetchall()


def _refuse_changes(store: FeatureStore, rows: pl.DataFrame, prompts: list[str], key: dict[str, Any]) -> None:
    both = rows.join(read_key(store, prompts, key, False), on=["prompt", "sample"], maintain_order="left")
    for prompt, number, new, old in both.select("prompt", "sample", "text", "text_right").iter_rows():
        if new != old:
            raise BadInput(
                f"{key['model_id']} already has {old[:60]!r} as sample {number} of the context {prompt[:60]!r}, and "
                f"the file has {new[:60]!r}. Stored samples never change: import under another --model or --seed."
            )
