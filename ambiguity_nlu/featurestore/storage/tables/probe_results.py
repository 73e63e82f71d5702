"""What the ambiguity probes found: see docs/probes.md."""

from ambiguity_nlu.featurestore.storage.tables.declaration import Table

METRICS = (
    *(name + end for name in ("accuracy", "auroc", "vote_spearman") for end in ("", "_low", "_high")),
    "accuracy_sd",
    "balanced_accuracy",
    "ece",
    "brier",
)

PROBE_RESULTS = Table(
    "probe_results",
    {
        "run_id": "VARCHAR",
        "model_id": "VARCHAR",
        "trained_on": "VARCHAR",
        "tuned_on": "VARCHAR",
        "tested_on": "VARCHAR",
        "method": "VARCHAR",
        "layer": "INTEGER",
        "chosen": "BOOLEAN",
        "validation_score": "DOUBLE",
        "test_rows": "INTEGER",
        **dict.fromkeys(METRICS, "DOUBLE"),
        "constant": "BOOLEAN",
        "audit_failed": "BOOLEAN",
        "epoch": "DOUBLE",
        "loss_weight": "DOUBLE",
        "probe": "VARCHAR",
        "label_free": "BOOLEAN",
        "settings": "VARCHAR",
        "position": "INTEGER",
    },
    key=("run_id", "tested_on", "method"),
)

PROBE_PREDICTIONS = Table(
    "probe_predictions",
    {
        "run_id": "VARCHAR",
        "model_id": "VARCHAR",
        "config": "VARCHAR",
        "id": "VARCHAR",
        "split": "VARCHAR",
        "label": "INTEGER",
        "probability": "DOUBLE",
    },
    key=("run_id", "config", "id"),
)

# The unit of reuse: one method's log-odds for every row of a study, seed after seed.
PROBE_SCORES = Table(
    "probe_scores",
    {
        "sweep_id": "VARCHAR",
        "model_id": "VARCHAR",
        "method": "VARCHAR",
        "seeds": "INTEGER",
        "log_odds": "FLOAT[]",
        "validation_score": "DOUBLE",
        "epoch": "DOUBLE",
        "loss_weight": "DOUBLE",
    },
    key=("sweep_id", "method"),
)

PROBE_TSNE = Table(
    "probe_tsne",
    {"points_id": "VARCHAR", "model_id": "VARCHAR", "layer": "INTEGER", "x": "FLOAT[]", "y": "FLOAT[]"},
    key=("points_id", "layer"),
)

TABLES = [PROBE_RESULTS, PROBE_PREDICTIONS, PROBE_SCORES, PROBE_TSNE]
