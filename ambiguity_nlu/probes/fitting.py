"""Fit the probes of each layer to its states, with layers side by side on the cores."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
import torch
from torch import Tensor

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.models.runtime import pick_device
from ambiguity_nlu.probes import training
from ambiguity_nlu.probes.scores import Scores
from ambiguity_nlu.probes.settings import LAMBDAS, UNTUNED_LAMBDA, Settings
from ambiguity_nlu.probes.study import Study
from ambiguity_nlu.probes.training import Networks
from ambiguity_nlu.progress import progress
from ambiguity_nlu.stats.calibration import platt, selection_score

STACK = 5
"""Seeds trained at once. More would only push the weights out of the cache."""
WORKING_BYTES = 4 << 30
"""For the layers in training at one time."""
MAX_WORKERS = 6
"""Beyond this the threads mostly wait for Python's lock, and the cores do more inside each product."""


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
    """With `slope`, each seed's calibration [seeds, 1]."""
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
    """Train a probe for each seed and lambda, and choose the epoch and lambda on validation. `tick` marks an epoch."""
    x, scaler = standardise(states, study)
    x = x.to(device)
    seeds = range(settings.seed, settings.seed + settings.seeds)
    train, validation = study.rows("train"), study.rows("validation")
    targets, labels = _targets(study, settings).to(device), study.labels("validation")

    # For the control, each seed deals the labels out anew, in validation too: choosing on true labels is learning.
    orders = np.tile(np.arange(validation.stop), (len(seeds), 1))
    for order, seed in zip(orders, seeds if shuffled else (), strict=False):
        random = np.random.default_rng(seed)
        random.shuffle(order[train])
        random.shuffle(order[validation])
    quick = x[: validation.stop].to(training.product_dtype(device))

    def judge(networks: Networks, order: np.ndarray, lambda_: float | None, rows: Tensor) -> np.ndarray:
        logits = networks.logits(rows)
        if labels is not None:
            return selection_score(training.log_odds(logits), labels[order - validation.start], settings.select)
        return -training.label_free_loss(logits, targets[order], lambda_ or 0).mean(1).cpu().numpy()

    def judge_epoch(networks: Networks, order: np.ndarray, lambda_: float | None) -> np.ndarray:
        tick()
        return judge(networks, order, lambda_, quick[validation])

    sizes = training.layer_sizes(settings.probe, x.shape[1], targets.shape[1])
    # A constant layer, such as the embedding of a fixed last token, has nothing to learn from.
    epochs = settings.epoch_count if scaler.scale.any() else 0
    best = None
    for lambda_ in lambdas(study, settings):
        stacks = [
            training.train(
                quick[train],
                targets[orders[start : start + STACK, train]],
                sizes,
                seeds[start : start + STACK],
                epochs,
                settings.rate,
                partial(judge_epoch, order=orders[start : start + STACK, validation], lambda_=lambda_),
                lambda_,
            )
            for start in range(0, len(seeds), STACK)
        ]
        networks = Networks.joined([stack for stack, _ in stacks])
        score = float(judge(networks, orders[:, validation], lambda_, x[validation]).mean())
        if best is None or score > best[0]:
            best = score, lambda_, networks, float(np.concatenate([epoch for _, epoch in stacks]).mean())
    assert best is not None
    score, lambda_, networks, epoch = best

    raw = training.log_odds(networks.logits(x))
    if not np.isfinite(raw).all():
        raise BadInput("Training diverged. Lower --learning-rate.")
    slope, offset = np.ones((len(seeds), 1)), np.zeros((len(seeds), 1))
    if labels is not None:
        slope, offset = platt(raw[:, validation], labels[orders[:, validation] - validation.start])
    return Fit(
        scaler, networks, slope, offset, Scores((slope * raw + offset).astype(np.float32), score, epoch, lambda_)
    )


def lambdas(study: Study, settings: Settings) -> Sequence[float | None]:
    if not settings.label_free:
        return [None]
    if study.labels("validation") is not None:
        return settings.lambdas or LAMBDAS
    if len(settings.lambdas) > 1:
        raise BadInput("Choosing among lambdas takes ambiguity labels. Give one --lambda, or --tune-on a labelled set.")
    return settings.lambdas or [UNTUNED_LAMBDA]


def _targets(study: Study, settings: Settings) -> Tensor:
    """One-hot [examples, outputs]. The label-free loss has an output for each task label, then one for ambiguity."""
    column = study.examples["gold" if settings.label_free else "label"]
    classes = column[study.rows("train")].unique().sort()
    columns = [(column == value).fill_null(False).to_numpy() for value in classes]
    return torch.tensor(np.stack(columns + [np.zeros(len(column))] * settings.label_free, axis=1), dtype=torch.float32)


def fit_layers(
    read: Callable[[int], Tensor],
    widths: dict[int, int],
    study: Study,
    settings: Settings,
    device: str | None = None,
    shuffled: bool = False,
) -> Iterator[tuple[int, Fit]]:
    """Fit the layers in `widths`, yielding each as it ends. `read` is called on this thread, a layer at a time."""
    where = pick_device(device)
    cores, width = torch.get_num_threads(), max(widths.values())
    weights = width * training.layer_sizes(settings.probe, width, 2)[1] * (5 * STACK + 3 * settings.seeds)
    room = WORKING_BYTES // (4 * (weights + 4 * len(study.prompts) * width))
    workers = max(1, min(cores, len(widths), room, MAX_WORKERS)) if where.type == "cpu" else 1
    each = len(lambdas(study, settings)) * -(-settings.seeds // STACK) * settings.epoch_count
    stopping, counting = threading.Event(), threading.Lock()
    waiting, ticks = list(widths), dict.fromkeys(widths, 0)
    running: dict[Future[Fit], int] = {}

    def prepare_thread() -> None:
        torch.set_num_threads(cores // workers)
        # The momentum of a dead unit decays into subnormal numbers, on which arithmetic is slow.
        torch.set_flush_denormal(True)

    with (
        progress("Training probes", each * len(widths), "epochs") as advance,
        ThreadPoolExecutor(workers, initializer=prepare_thread) as pool,
    ):

        def tick(layer: int, epochs: int = 1) -> None:
            if stopping.is_set():
                raise CancelledError
            with counting:
                ticks[layer] += epochs
                advance(epochs)

        try:
            while waiting or running:
                while waiting and len(running) < workers:
                    layer = waiting.pop()
                    job = pool.submit(fit_layer, read(layer), study, settings, where, shuffled, partial(tick, layer))
                    running[job] = layer
                for job in wait(running, return_when=FIRST_COMPLETED).done:
                    layer = running.pop(job)
                    tick(layer, each - ticks[layer])
                    yield layer, job.result()
        finally:
            stopping.set()
            pool.shutdown()
            torch.set_num_threads(cores)
