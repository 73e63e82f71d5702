import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression, Ridge

from ambiguity_nlu.probes import ridge


def problem(rows, width):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, 5)) @ random.normal(size=(5, width)) + random.normal(size=(rows, width)) + 1
    return x.astype(np.float32), x[:, :3] + random.normal(size=(rows, 3))


def solved(x, targets, penalty):
    x = torch.tensor(x)
    networks, _ = ridge.solve(x, torch.tensor(targets, dtype=x.dtype)[None], lambda _: np.ones(1), (penalty,))
    return networks.logits(x + 0.5)[0]


@pytest.mark.parametrize(("rows", "width"), [(90, 13), (31, 70)])
@pytest.mark.parametrize("penalty", [1, 0.03])
def test_the_solutions_are_scikit_learns(rows, width, penalty):
    x, y = problem(rows, width)
    theirs = Ridge(penalty * rows).fit(x, y[:, 0]).predict(x + 0.5)
    assert solved(x, y[:, :1], penalty)[:, 0].numpy() == pytest.approx(theirs, abs=2e-3)
    theirs = LogisticRegression(C=1 / (penalty * rows), tol=1e-8, max_iter=2000).fit(x, y.argmax(1))
    ours = solved(x, np.eye(3)[y.argmax(1)], penalty).softmax(1).numpy()
    assert ours == pytest.approx(theirs.predict_proba(x + 0.5), abs=0.01)


def test_each_probe_keeps_its_own_best_penalty():
    (x, y), verdicts = problem(40, 6), iter([[1, 0], [0, 2], [1, 1]])
    targets = torch.tensor(y[:, :1], dtype=torch.float32).expand(2, -1, -1)
    best, penalties = ridge.solve(torch.tensor(x), targets, lambda _: np.array(next(verdicts)), (10, 1, 0.1))
    assert penalties.tolist() == [10, 1]
    assert torch.allclose(best.logits(torch.tensor(x) + 0.5)[1], solved(x, y[:, :1], 1), atol=1e-3)
