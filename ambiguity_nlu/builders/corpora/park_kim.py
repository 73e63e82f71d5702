"""Park and Kim's release. It has only prompts and labels, so the rest is recovered from the prompts and the corpora."""

import json
import re
from dataclasses import replace
from typing import Any

import polars as pl

from ambiguity_nlu.builders.assembly import task_data, with_groups, with_prompts
from ambiguity_nlu.builders.corpora import chaosnli
from ambiguity_nlu.builders.corpora.goemotions import comments, labelled
from ambiguity_nlu.builders.corpora.mnli import gold_pairs
from ambiguity_nlu.builders.corpora.snli import pairs as snli_pairs
from ambiguity_nlu.builders.labels import from_votes
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.builders.sources import Row, Sources, frame_of, reading
from ambiguity_nlu.catalog.templates import NLI_LABELS
from ambiguity_nlu.data import Data
from ambiguity_nlu.template import Template

_FILES = {"train": "train", "validation": "val", "test": "test"}
_FIELD = re.compile(r"^(Premise|Hypothesis|Text|Input text|Input): (.*) $", re.MULTILINE)
_PAIR = ["premise", "hypothesis"]


def snli(name: str, sources: Sources, rules: Rules) -> Data:
    return _as_released(name, _traced(_release(sources, "snli"), sources), "nli")


def mnli(name: str, sources: Sources, rules: Rules) -> Data:
    return _as_released(name, _traced(_release(sources, "mnli"), sources), "nli")


def goemotions(name: str, sources: Sources, rules: Rules) -> Data:
    # A few texts occur in GoEmotions several times with different labels. The released label tells which is meant.
    known = labelled(comments(sources)).unique(["text", "label"], keep="last")
    known = known.select("label", "gold", "label_set", key="text")
    rows = _release(sources, "goemotions").with_columns(
        key=pl.col("text").str.strip_chars(), source=pl.lit("goemotions")
    )
    return _as_released(name, rows.join(known, on=["key", "label"], how="left", maintain_order="left"), "sentiment")


def mnli_lite(name: str, sources: Sources, rules: Rules) -> Data:
    rows = _traced(pl.concat(_release(sources, part) for part in ("mnli", "snli")), sources).filter(source="mnli")
    items = rows.select(pl.col(_PAIR).str.strip_chars(), "label", "gold", "votes", "source")
    items = items.unique(_PAIR, keep="first", maintain_order=True)
    voted = from_votes(items, NLI_LABELS, Rules())["gold"]
    items = items.with_columns(gold=pl.when(pl.col("votes").is_null()).then("gold").otherwise(voted))
    data = task_data(name, items, "nli")
    # The release kept only some of the clear pairs, so the share of ambiguous ones is not MultiNLI's.
    return replace(data, base_rate=None)


def _release(sources: Sources, part: str) -> pl.DataFrame:
    splits = []
    for split, stem in _FILES.items():
        with reading(path := sources.path(f"park-kim/{part}/{stem}.json")):
            records = enumerate(json.loads(path.read_bytes()), 1)
            rows = frame_of(((f"record {number}", record) for number, record in records), _row)
        splits.append(rows.with_columns(id=pl.format(f"{split}-{{}}", pl.int_range(pl.len())), split=pl.lit(split)))
    return pl.concat(splits)


def _row(record: dict[str, Any]) -> Row:
    """Cut a prompt into its fields and its template, which render to the same prompt again."""
    row: Row = {"label": int(record["label"])}

    def placeholder(match: re.Match[str]) -> str:
        field = match[1].lower() if match[1].lower() in _PAIR else "text"
        row[field] = match[2]
        return f"{match[1]}: {{{field}}} "

    wording = _FIELD.sub(placeholder, record["instruction"])
    if set(row) - {"label"} not in ({"text"}, set(_PAIR)) or Template("", wording).render(row) != record["instruction"]:
        raise ValueError("its prompt follows none of the release's templates")
    return row | {"wording": wording}


def _traced(rows: pl.DataFrame, sources: Sources) -> pl.DataFrame:
    """Add each pair's corpus, the gold label that it has there, and its votes where they are known."""
    snli_rows = snli_pairs(sources).select(*_PAIR, "gold", "votes", "source")
    hundred = chaosnli.pairs(sources, "mnli").select("votes", key=_key())
    mnli_rows = gold_pairs(sources).with_columns(key=_key(), source=pl.lit("mnli"))
    mnli_rows = mnli_rows.join(hundred.unique("key", keep="first"), on="key", how="left", maintain_order="left")
    known = pl.concat([snli_rows.with_columns(key=_key()), mnli_rows], how="diagonal")
    found = known.select("gold", "votes", "source").with_row_index("match")
    # Pairs can differ in punctuation alone, so an exact match comes first.
    exact = pl.concat_str(pl.col(_PAIR).str.strip_chars(), separator="\n")
    matches = [
        rows.select(by=by).join(
            known.select(by=by).with_row_index("match").unique("by", keep="first"), "by", "left", maintain_order="left"
        )["match"]
        for by in (exact, _key())
    ]
    rows = rows.with_columns(match=matches[0].fill_null(matches[1]))
    return rows.join(found, on="match", how="left", maintain_order="left").with_columns(
        pl.col("source").fill_null("mnli")
    )


def _key() -> pl.Expr:
    """The copy of MultiNLI with gold labels has lost some punctuation and accents."""
    return pl.concat_str(pl.col(_PAIR).str.replace_all(r"[^A-Za-z0-9]", ""), separator="\n")


def _as_released(name: str, rows: pl.DataFrame, task: str) -> Data:
    trained = set(rows.filter(split="train")["wording"])
    wordings = sorted(set(rows["wording"]), key=lambda wording: (wording not in trained, wording))
    templates = [Template(f"paper-{task}-{number}", wording) for number, wording in enumerate(wordings, 1)]
    rows = rows.with_columns(template=pl.col("wording").replace({each.text: each.name for each in templates}))
    data = task_data(name, rows, task)
    data = replace(data, rows=with_groups(data).drop("why_undecided"), base_rate=None)
    return with_prompts(data, templates)
