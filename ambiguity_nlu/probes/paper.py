"""The experiments of Park and Kim (COLING 2025), and the accuracies that they report on their released splits."""

from dataclasses import dataclass

TASKS = ("snli", "mnli", "goemotions")
RELEASED = ("paper-snli", "paper-mnli", "paper-goemotions")
REBUILT = ("snli", "mnli-lite", "goemotions")


@dataclass(frozen=True)
class Experiment:
    table: int
    train: tuple[int, ...]
    """Positions in TASKS."""
    reported: tuple[int, ...]
    """The test sets that the paper's table shows for it."""
    label_free: bool = False


EXPERIMENTS = (
    *(Experiment(4, (task,), (task,)) for task in range(3)),
    Experiment(5, (0, 1), (0, 1, 2)),
    Experiment(6, (0, 1, 2), (0, 1, 2)),
    *(Experiment(7, (task,), (task,), label_free=True) for task in range(2)),
)
TITLES = {
    4: "Table 4: each dataset alone",
    5: "Table 5: trained on both NLI sets",
    6: "Table 6: trained on all three",
    7: "Table 7: trained without ambiguity labels",
}

OPT, LLAMA_7B, LLAMA_13B = "OPT-IML-1.3B", "LLaMA 2 7B", "LLaMA 2 13B"
SHAPES = {("opt", 24, 2048): OPT, ("llama", 32, 4096): LLAMA_7B, ("llama", 40, 5120): LLAMA_13B}
"""Architecture, layers and width."""

PUBLISHED: dict[tuple[int, str], dict[int, tuple[float, ...]]] = {
    (4, OPT): {
        24: (78.48, 86.93, 54.33),
        20: (79.01, 88.82, 57.97),
        16: (77.12, 85.34, 50.05),
        12: (71.30, 88.87, 54.26),
    },
    (4, LLAMA_7B): {
        32: (69.77, 86.90, 55.72),
        28: (72.76, 83.17, 55.90),
        24: (75.10, 88.01, 55.61),
        20: (75.87, 85.20, 57.29),
        16: (77.12, 87.57, 49.98),
    },
    (4, LLAMA_13B): {
        40: (77.74, 86.74, 56.86),
        36: (78.64, 86.63, 57.90),
        32: (78.51, 86.99, 56.68),
        28: (78.61, 86.88, 55.62),
        24: (78.70, 88.73, 54.83),
        20: (74.84, 86.85, 55.86),
    },
    (5, LLAMA_7B): {
        32: (66.79, 56.98, 48.87),
        28: (65.95, 56.89, 48.24),
        24: (70.52, 55.73, 50.16),
        20: (71.27, 56.73, 49.63),
        16: (70.62, 58.22, 52.30),
    },
    (6, LLAMA_7B): {
        32: (50.00, 50.00, 50.05),
        28: (50.00, 50.00, 49.95),
        24: (70.80, 55.65, 54.97),
        20: (71.83, 54.82, 55.72),
        16: (71.55, 58.14, 53.69),
    },
    # The paper does not name this table's model. Its layers are those of the two before it.
    (7, LLAMA_7B): {32: (68.66, 60.88), 28: (65.76, 54.57), 24: (72.67, 61.71), 20: (74.16, 69.27), 16: (68.28, 70.68)},
}
"""By table and model, then layer: accuracy in percent on each of TASKS."""


def best_published(table: int, task: int) -> tuple[float, str]:
    """The highest accuracy in a table's column, as a share, and whose it is."""
    return max(
        (round(row[task] / 100, 4), f"{model}, layer {layer}")
        for (number, model), layers in PUBLISHED.items()
        for layer, row in layers.items()
        if number == table
    )
