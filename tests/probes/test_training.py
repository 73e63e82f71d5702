from itertools import count

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from ambiguity_nlu.probes import training
from ambiguity_nlu.stats import bootstrap, calibration
from ambiguity_nlu.stats.bootstrap import weighted_auroc


def problem(rows=150, width=13, outputs=3):
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(rows, width, generator=generator)
    return x, torch.nn.functional.one_hot((x[:, 0] > 0).long(), outputs).float()


def plain(x, targets, sizes, seed, epochs, lambda_):
    """Autograd and torch's own optimiser, from the same first weights and on the same batches."""
    start, _ = training.train(x, targets[None], sizes, [seed], 1, 0, lambda _: np.ones(1))
    tensors = [tensor[0].clone().requires_grad_() for tensor in start.tensors]
    generator = torch.Generator().manual_seed(seed)
    for tensor in tensors:
        torch.rand(tensor.shape, generator=generator)
    optimiser = torch.optim.AdamW(tensors, 5e-3, weight_decay=0.01)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, epochs * -(-len(x) // 64))
    for _ in range(epochs):
        for rows in torch.randperm(len(x), generator=generator).split(64):
            h = x[rows]
            for layer in range(len(sizes) - 1):
                h = (h.relu() if layer else h) @ tensors[layer] + tensors[len(sizes) - 1 + layer]
            p = h.softmax(1)
            gold = (p * targets[rows]).sum(1)
            loss = -gold.log()
            if lambda_:
                loss = lambda_ * loss + (1 - lambda_) * (1 - gold) * -p[:, -1].log()
                assert torch.allclose(training.label_free_loss(h, targets[rows], lambda_), loss, atol=1e-5)
            optimiser.zero_grad()
            loss.mean().backward()
            optimiser.step()
            schedule.step()
    return tensors


@pytest.mark.parametrize(("sizes", "lambda_"), [([13, 9, 5, 3], None), ([13, 9, 5, 3], 0.3), ([13, 3], None)])
def test_stacked_training_equals_a_plain_loop_for_each_seed(sizes, lambda_):
    (x, targets), seeds, later = problem(), [4, 7], count()
    stacked, epochs = training.train(
        x, targets.expand(2, -1, -1), sizes, seeds, 3, 5e-3, lambda _: np.full(2, next(later)), lambda_
    )
    assert epochs.tolist() == [3, 3]
    for number, seed in enumerate(seeds):
        for ours, theirs in zip(stacked.tensors, plain(x, targets, sizes, seed, 3, lambda_), strict=True):
            assert torch.allclose(ours[number], theirs, atol=1e-5)


def test_bfloat16_products_stay_close_to_float32():
    x, targets = problem(outputs=2)
    scores = []
    for dtype in (torch.float32, torch.bfloat16):
        networks, _ = training.train(x.to(dtype), targets[None], [13, 32, 8, 2], [0], 1, 5e-3, lambda _: np.ones(1))
        scores.append(training.log_odds(networks.logits(x)))
    assert np.abs(scores[0] - scores[1]).max() < 0.02


def test_each_network_keeps_its_own_best_epoch():
    (x, targets), verdicts, seen = problem(), iter([[1, 0], [0, 2], [1, 1]]), []

    def judge(networks):
        seen.append(networks.logits(x))
        return np.array(next(verdicts))

    best, epochs = training.train(x, targets.expand(2, -1, -1), [13, 3], [0, 1], 3, 5e-3, judge)
    assert epochs.tolist() == [1, 2]
    assert torch.equal(best.logits(x), torch.stack([seen[0][0], seen[1][1]]))


def test_the_mlp_has_the_papers_widths():
    sizes = [training.layer_sizes("mlp", width, 2) for width in (2048, 4096, 5120)]
    assert sizes == [[2048, 512, 128, 2], [4096, 1024, 256, 2], [5120, 1024, 256, 2]]


@pytest.mark.parametrize("seed", range(3))
def test_auroc_equals_scikit_learns_with_ties_and_weights(seed):
    random = np.random.default_rng(seed)
    scores, labels = random.integers(8, size=(2, 61)).astype(float), random.integers(2, size=61)
    assert calibration.auroc(scores, labels) == pytest.approx([roc_auc_score(labels, row) for row in scores])
    weights = next(bootstrap.resamples(np.arange(61) // 2, 3, seed))
    expected = [np.mean([roc_auc_score(labels, row, sample_weight=each) for row in scores]) for each in weights]
    assert weighted_auroc(scores, labels)(weights) == pytest.approx(expected)


def test_platt_recovers_log_odds_and_never_reverses_a_ranking():
    random = np.random.default_rng(0)
    truth = random.normal(size=20_000) * 2 - 1
    labels = (random.random(20_000) < calibration.sigmoid(truth)).astype(int)
    scores = np.stack([1000 * truth + 5, -truth, 0 * truth, labels])
    slope, offset = calibration.platt(scores, labels)
    fitted = slope * scores + offset
    assert np.abs(fitted[0] - truth).mean() < 0.05
    assert calibration.calibration_error(calibration.sigmoid(fitted[0]), labels) < 0.015
    assert slope[1] > 0
    assert calibration.sigmoid(fitted[1:3]) == pytest.approx(labels.mean(), abs=0.01)
    assert ((fitted[3] > 0) == labels).all()
