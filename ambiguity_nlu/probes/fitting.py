"""Fit the probes of one layer to its states."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter

import numpy as np
import polars as pl
import torch
from torch import Tensor

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.probes import ridge, training
from ambiguity_nlu.probes.scores import Scores, validation_line
from ambiguity_nlu.probes.settings import LAMBDAS, UNTUNED_LAMBDA, Settings
from ambiguity_nlu.probes.study import Study
from ambiguity_nlu.probes.training import Networks

STACK = 5
"""Seeds trained at once. More would only push the weights out of the cache."""


@dataclass(frozen=True)
class Scaler:
    """Standardises states. The wording of a template moves all its states alike, so each has its own centre."""

    centres: dict[str, Tensor]
    scale: Tensor
    """One over each feature's deviation in the training rows, and 0 where it is constant."""


@dataclass(frozen=True)
class Fit:
    scaler: Scaler
    networks: Networks
    slope: np.ndarray
    offset: np.ndarray
    """With `slope`, each seed's calibration [seeds, 1, 1]."""
    scores: Scores


def standardise(states: Tensor, study: Study) -> tuple[Tensor, Scaler]:
    """From states [prompts, width] to [examples, width]. Test rows have no say in the scaler."""
    example = torch.tensor(study.prompts["example"].to_numpy().astype(np.int64))
    train, known = study.rows("train"), example < study.rows("test").start
    x, centres = torch.zeros(len(study.examples), states.shape[1]), {}
    by_template = study.prompts.with_row_index().group_by("template", maintain_order=True).agg(pl.col("index"))
    for template, numbers in by_template.iter_rows():
        rows = torch.tensor(numbers)
        basis = rows[known[rows]]
        # Measured from one of its own rows, a constant feature is centred to exactly 0.
        sample = states[basis if len(basis) else known].float()
        origin = sample[0].clone()
        centres[template] = origin + sample.sub_(origin).mean(0)
        x.index_add_(0, example[rows], states[rows].float().sub_(centres[template]))
    x /= torch.bincount(example)[:, None]
    deviation = x[train].square().mean(0).sqrt()
    scale = torch.where(deviation > 1e-5 * centres[study.prompts["template"][0]].abs() + 1e-12, 1 / deviation, 0)
    return x.mul_(scale), Scaler(centres, scale)


def fit_layer(
    states: Tensor, study: Study, settings: Settings, device: torch.device, shuffled: bool, tick: Callable[[], None]
) -> Fit:
    """Train a probe for each seed, and make its choices on validation. `tick` marks an epoch, or a penalty tried."""
    x, scaler = standardise(states, study)
    x = x.to(device)
    train, validation = study.rows("train"), study.rows("validation")
    seeds = range(settings.seed, settings.seed + (settings.seeds if shuffled or settings.probe != "ridge" else 1))

    # For the control, each seed deals the labels out anew, in validation too: choosing on true labels is learning.
    orders = np.tile(np.arange(validation.stop), (len(seeds), 1))
    for order, seed in zip(orders, seeds if shuffled else (), strict=False):
        random = np.random.default_rng(seed)
        random.shuffle(order[train])
        random.shuffle(order[validation])
    taught = _taught(study, settings).to(device)[orders]
    truth = study.truth("validation")[orders[:, validation] - validation.start] if study.tuned else None

    def judge(networks: Networks, rows: Tensor, which: slice = slice(None), lambda_: float | None = None) -> np.ndarray:
        logits = networks.logits(rows[validation])
        if truth is not None:
            return study.target.score(training.raw_answers(logits, study.target), truth[which], settings.select)
        return -training.label_free_loss(logits, taught[which, validation], lambda_ or 0).mean(1).cpu().numpy()

    def judge_step(networks: Networks, rows: Tensor, which: slice, lambda_: float | None) -> np.ndarray:
        tick()
        return judge(networks, rows, which, lambda_)

    def trained(lambda_: float | None) -> tuple[Networks, float | None, float | None]:
        """The networks, their mean epoch, and their lambda or penalty."""
        if settings.probe == "ridge":
            on_validation = partial(judge_step, rows=x, which=slice(None), lambda_=None)
            networks, penalties = ridge.solve(x[train], taught[:, train], on_validation)
            return networks, None, float(np.median(penalties))
        quick = x[: validation.stop].to(training.product_dtype(device))
        sizes = training.layer_sizes(settings.probe, x.shape[1], taught.shape[-1])
        # A constant layer, such as the embedding of a fixed last token, has nothing to learn from.
        epochs = settings.epoch_count if scaler.scale.any() else 0
        stacks, best_epochs = [], []
        for which in (slice(start, start + STACK) for start in range(0, len(seeds), STACK)):
            on_validation = partial(judge_step, rows=quick, which=which, lambda_=lambda_)
            stack, best = training.train(
                quick[train], taught[which, train], sizes, seeds[which], epochs, settings.rate, on_validation, lambda_
            )
            stacks.append(stack)
            best_epochs += best.tolist()
        return Networks.joined(stacks), float(np.mean(best_epochs)), lambda_

    tried = (
        (float(judge(each[0], x, lambda_=each[2]).mean()), each) for each in map(trained, lambdas(study, settings))
    )
    score, (networks, epoch, lambda_) = max(tried, key=itemgetter(0))
    raw = training.raw_answers(networks.logits(x), study.target)
    if not np.isfinite(raw).all():
        raise BadInput("Training diverged. Lower --learning-rate.")
    slope, offset = (
        validation_line(raw, study) if truth is None else study.target.calibration(raw[:, validation], truth)
    )
    scores = Scores((slope * raw + offset).astype(np.float32), score, epoch, lambda_)
    return Fit(scaler, networks, slope, offset, scores)


def steps(study: Study, settings: Settings) -> int:
    """The most ticks of one layer's fit."""
    if settings.probe == "ridge":
        return len(ridge.PENALTIES)
    return len(lambdas(study, settings)) * math.ceil(settings.seeds / STACK) * settings.epoch_count


def lambdas(study: Study, settings: Settings) -> Sequence[float | None]:
    if not settings.label_free:
        return [None]
    if study.tuned:
        return settings.lambdas or LAMBDAS
    if len(settings.lambdas) > 1:
        raise BadInput("Choosing among lambdas takes ambiguity labels. Give one --lambda, or --tune-on a labelled set.")
    return settings.lambdas or [UNTUNED_LAMBDA]


def _taught(study: Study, settings: Settings) -> Tensor:
    """What the outputs are trained toward, [training and validation rows, outputs]."""
    known, train = study.examples[: study.rows("validation").stop], study.rows("train")
    if study.target.kind == "ambiguity":
        # The label-free loss has an output for each task label, then one for ambiguity.
        column = known["gold" if settings.label_free else "label"]
        columns = [(column == value).fill_null(False).to_numpy() for value in column[train].unique().sort()]
        values = np.stack(columns + [np.zeros(len(column))] * settings.label_free, axis=1)
    else:
        values = study.target.truth(known[study.target.column])
    if study.target.kind == "number":
        values = (values - values[train].mean()) / values[train].std()
    return torch.tensor(values, dtype=torch.float32)
