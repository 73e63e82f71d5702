"""Commands that put rows into every table, and ways to look at all that a store holds."""

import io
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl

import ambiguity_nlu as ambi
from ambiguity_nlu.featurestore.storage.tables import TABLES
from ambiguity_nlu.probes import tsne

QUICK = {"layers": [1], "seeds": 1, "epochs": 1}


def write(path, **columns):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pl.DataFrame(columns).write_csv(path)
    return str(path)


def labelled(path, tag="tweet", flip=False, rows=48, **columns):
    texts = [f"{tag} {number}" for number in range(rows)]
    splits = [("train", "train", "validation", "test")[number // 2 % 4] for number in range(rows)]
    return write(path, text=texts, ambiguous=[(number + flip) % 2 for number in range(rows)], split=splits, **columns)


def talks(path, tag):
    return write(path, context=[f"{tag} a?"] * 2 + [f"{tag} b?"] * 2, reference=[f"{tag} {end}." for end in "cdef"])


def probe(store, file, model, **options):
    return ambi.probe(file, model, templates=["{text}"], store=store, **QUICK | {"entropy": False} | options)


def counts(store):
    return {name: store.sql(f"SELECT count(*) FROM stored.{name}").item() for name in TABLES}


def readable(files):
    """All that these files' bytes say, with every Parquet file opened, also one that stands in a cell."""
    for content in files:
        yield content.decode(errors="replace")
        if content.startswith(b"PAR1") and content.endswith(b"PAR1"):
            for column in pl.read_parquet(io.BytesIO(content)):
                yield from readable(column.drop_nulls()) if column.dtype == pl.Binary else [repr(column.to_list())]


def on_disk(store):
    return "\n".join(readable(path.read_bytes() for path in store.path.rglob("*") if path.is_file()))


def jobs(folder, model):
    """Commands by name, each with the tag that its texts start with. Together they write to every table."""
    tweets = {tag: labelled(folder / tag / "tweets.csv", tag, flip=tag == "beta") for tag in ("alpha", "beta")}
    said = talks(folder / "talks.csv", "gamma")
    rated = write(folder / "rated.csv", context=["delta a.", "delta b."], utterance=["delta c", "delta d"], rating=1)
    drawn = pl.DataFrame({"context": ["gamma a?", "gamma b?"], "text": ["gamma g.", "gamma h."]})

    def extract(tag, store):
        ambi.extract(tweets[tag], model, layers=[1, 2], store=store)
        return pl.DataFrame(store.activations(tweets[tag], model, [2])[:, 0].numpy())

    def probed(store):
        result = probe(store, tweets["alpha"], model)
        with mock.patch.object(tsne, "_embed", lambda features, layer, rows: np.ones((len(rows), 2))):
            tsne.tsne(result.features, [1])
        return result.predictions.select("label", "probability")

    def sample(store):
        sampled = ambi.variability(
            said, model, n=2, max_new_tokens=3, distance="syntactic-1", table="contexts", store=store
        )
        return sampled.select(pl.selectors.float())

    def score(store):
        known = store.model(model)
        scores = store.label_logprobs(known, ["delta c"], ["yes", "no"])
        slid = ambi.surprisal(rated, model, window=8, store=store)
        tokens = store.surprisal(known, ["delta a."], ["delta c"])["token_surprisal"][0]
        return pl.DataFrame([*scores[0], *tokens, *slid.select(pl.selectors.float()).row(0)])

    return {
        "extract alpha": ("alpha", partial(extract, "alpha")),
        "extract beta": ("beta", partial(extract, "beta")),
        "probe": ("alpha", probed),
        "sample": ("gamma", sample),
        "import": ("gamma", lambda store: ambi.import_samples(said, "api", drawn, store=store)),
        "score": ("delta", score),
    }


def rows_by_key(store):
    """What tells each table's rows apart, without the times and the machine's own marks."""
    found = {}
    with store.cursor() as connection:
        for name, table in TABLES.items():
            key = ", ".join(f'"{column}"::VARCHAR' for column in table.key if column not in ("used_ns", "signature"))
            key = key.replace('"layers"::VARCHAR', "unnest(layers)")
            found[name] = set(connection.execute(f"SELECT {key} FROM {store.log(table).query()}").fetchall())
    return found
