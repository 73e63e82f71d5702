"""Samples that were drawn elsewhere, such as through an API. They stand in `generations`, under their context."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from ambiguity_nlu.errors import BadInput, ModelError
from ambiguity_nlu.featurestore.compute.counts import Counts
from ambiguity_nlu.featurestore.compute.sampling import Sampling, read_samples
from ambiguity_nlu.featurestore.engine.decoding import Decoding
from ambiguity_nlu.featurestore.models.aliases import Aliases
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables.model_outputs import GENERATIONS
from ambiguity_nlu.template import Template, text_hash

PREFIX = "imported:"
TEMPLATE = Template("imported", "{context}")


@dataclass(frozen=True)
class Imported:
    """What made a set of imported samples. It stands where a model would."""

    name: str

    @property
    def id(self) -> str:
        return PREFIX + self.name


def imported_sampling(n: int, decoding: Decoding, seed: int) -> Sampling:
    return Sampling(n, TEMPLATE, decoding, stop="unknown", max_new_tokens=0, seed=seed)


def find_imported(aliases: Aliases, name: str) -> Imported | None:
    """The imported samples that `name` stands for, or None where it is a model's."""
    if name.startswith(PREFIX):
        return Imported(name.removeprefix(PREFIX))
    if not _decodings(aliases.store, Imported(name)):
        return None
    if own := aliases.stored_ids(name):
        raise ModelError(f"{name} is both a model and imported samples. Choose: {', '.join([PREFIX + name, *own])}.")
    return Imported(name)


def add_imported(store: Storage, maker: Imported, samples: pl.DataFrame, sampling: Sampling) -> int:
    """Store `samples` (`prompt`, `text`, `ended`), numbered in order within a prompt. Returns how many are new."""
    prompts = samples["prompt"].unique().to_list()
    rows = samples.with_columns(
        prompt_hash=pl.col("prompt").replace_strict(prompts, [text_hash(prompt) for prompt in prompts]),
        sample=pl.int_range(pl.len(), dtype=pl.Int32).over("prompt"),
        tokens=pl.lit(None, pl.Int32),
        truncated=False,
        **{column: pl.lit(value) for column, value in sampling.key(maker.id).items()},
    )
    store.folder.create()
    # Again afterwards, as another import may have come first.
    _refuse_changes(maker, rows, read_samples(store, maker.id, prompts, sampling))
    store.remember_templates([TEMPLATE])
    added = store.append(GENERATIONS, rows)
    _refuse_changes(maker, rows, read_samples(store, maker.id, prompts, sampling))
    return added


def check_imported(store: Storage, maker: Imported, contexts: Sequence[str], sampling: Sampling) -> Counts:
    """None can be drawn, so all the wanted samples must exist."""
    n, decoding, seed = sampling.n, sampling.decoding, sampling.seed
    if (str(decoding), seed) not in (held := _decodings(store, maker)):
        choices = "; ".join(f"--decoding {text} --seed {number}" for text, number in held)
        raise BadInput(
            f"The store has no {maker.id} samples with the decoding {decoding} and the seed {seed}. "
            + (f"It has: {choices}." if held else "Import them with `ambi generate DATA --model NAME --import FILE`.")
        )
    sizes = dict(read_samples(store, maker.id, contexts, sampling)["prompt"].value_counts().iter_rows())
    if short := [context for context in dict.fromkeys(contexts) if sizes.get(context, 0) < n]:
        fewest = min(sizes.get(context, 0) for context in short)
        first = f"the context {short[0][:60]!r}" if short[0] else "the empty context"
        raise BadInput(
            f"{maker.id} has fewer than {n} samples for {len(short):,} of {len(set(contexts)):,} contexts, such as "
            f"{first}. Import more, or " + (f"pass -n {fewest}." if fewest else "leave out those contexts (--limit).")
        )
    return Counts(0, sum(sizes.values()), "samples")


def _decodings(store: Storage, maker: Imported) -> list[tuple[str, int]]:
    with store.cursor() as connection:
        query = f"SELECT DISTINCT decoding, seed FROM {store.log(GENERATIONS).query()} WHERE model_id = ? ORDER BY ALL"
        return connection.execute(query, [maker.id]).fetchall()


def _refuse_changes(maker: Imported, rows: pl.DataFrame, held: pl.DataFrame) -> None:
    both = rows.join(held, on=["prompt", "sample"], maintain_order="left")
    for prompt, number, new, old in both.select("prompt", "sample", "text", "text_right").iter_rows():
        if new != old:
            raise BadInput(
                f"{maker.id} already has {old[:60]!r} as sample {number} of the context {prompt[:60]!r}, and "
                f"the file has {new[:60]!r}. Stored samples never change: import under another --model or --seed."
            )
