"""Studies whose states are made up, with a known signal in a known layer."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import torch

from ambiguity_nlu.data import Data
from ambiguity_nlu.featurestore.models.model import Model
from ambiguity_nlu.probes.design import Design, make_study
from ambiguity_nlu.probes.features import Features
from ambiguity_nlu.probes.folds import cross_validated
from ambiguity_nlu.template import Template

WIDTH, SIGNAL_LAYER, FINAL_LAYER = 12, 2, 3


def dataset(name="made", sizes=(400, 120, 400), seed=0):
    """Each row's text is a number. Near 0 it is ambiguous, and its task label is a coin toss."""
    random, count = np.random.default_rng(seed), sum(sizes)
    label = np.arange(count) % 2
    value = random.normal(size=count) * 0.7 + np.where(label, 0, random.choice([-2, 2], count))
    split = np.repeat(["train", "validation", "test"], sizes)
    rows = pl.DataFrame({"text": [f"{each:.9f}" for each in value], "split": split, "label": label})
    rows = rows.with_columns(
        id=pl.int_range(count).cast(pl.String),
        group=pl.int_range(count) // 2,
        gold=np.where(np.where(label, random.normal(size=count), value) > 0, "yes", "no"),
        votes=pl.Series([[3, 2] if each else [0, 5] for each in label]),
        template=pl.when(pl.col("split") == "train").then(pl.lit("a")).otherwise(pl.lit("b")),
        source=pl.lit(name),
    ).with_columns(prompt=pl.col("template") + " " + pl.col("text"))
    templates = {key: Template(key, f"{key} {{text}}") for key in "ab"}
    return Data(name, "ambiguity", rows, templates, fields=["text"], task_labels=["no", "yes"], base_rate=0.1)


def changed(data, **columns):
    return replace(data, rows=data.rows.with_columns(**columns))


@dataclass(frozen=True)
class Planted(Features):
    noise: float = 0

    def fill(self, layers, labels):
        pass

    def read(self, layer):
        """Layer 0 is constant, and the unseen template moves every state far away."""
        templates, values = zip(*map(str.split, self.study.prompts["prompt"]), strict=True)
        values = torch.tensor(list(map(float, values)), dtype=torch.float64)
        states = torch.sin(values[:, None] * 1e6 * (torch.arange(WIDTH) + 1 + WIDTH * layer)).float()
        if layer == SIGNAL_LAYER:
            states[:, 0] = values + self.noise * torch.sin(values * 1e5 * len(self.model.id))
        return states + 50 * torch.tensor([each == "b" for each in templates])[:, None] if layer else states * 0 + 0.1


def features(store, data, model="made", noise=0, folds=None, **design):
    """Models whose names differ in length blur the signal with independent noise."""
    row = {"model_id": model, "content": "", "dtype": "float32", "architecture": "made", "kind": "encoder"}
    row |= {"max_tokens": 99, "has_chat_template": False, "modules": "null", "decoder_widths": None}
    known = Model.of(row | {"widths": [WIDTH] * (FINAL_LAYER + 1)}, model)
    design = Design(**design)
    study = cross_validated([data], folds, design) if folds else make_study([data], [data], [data], design)
    return Planted(store, known, study, "last", snapshots={data.name: store.snapshot(data).id}, noise=noise)
