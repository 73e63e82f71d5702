"""What the probes found: see docs/probes.md."""

from ambiguity_nlu.featurestore.storage.tables.declaration import Table

DISTANCES = ("jsd", "kl", "total_variation", "cross_entropy", "wasserstein")
"""From people's votes. For these, and no other metric, lower is better."""
METRICS = (
    *(name + end for name in ("accuracy", "auroc", "vote_spearman") for end in ("", "_low", "_high")),
    "accuracy_sd",
    "balanced_accuracy",
    "ece",
    "brier",
    *(name + end for name in (*DISTANCES, "spearman", "r2") for end in ("", "_low", "_high")),
    "balanced_accuracy_low",
    "balanced_accuracy_high",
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
        "target": "VARCHAR",
        "folds": "INTEGER",
        "position": "INTEGER",
        "tested_snapshot": "VARCHAR",
        "trained_snapshots": "VARCHAR[]",
        "tuned_snapshots": "VARCHAR[]",
    },
    key=("run_id", "tested_on", "method"),
    defaults={"target": "'ambiguity'"},
    datasets={"tested_snapshot": "tested_on", "trained_snapshots": "trained_on", "tuned_snapshots": "tuned_on"},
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
        "distribution": "DOUBLE[]",
        "predicted_label": "VARCHAR",
        "predicted_number": "DOUBLE",
        "fold": "INTEGER",
        "snapshot": "VARCHAR",
    },
    key=("run_id", "config", "id"),
    datasets={"snapshot": "config"},
)

# The unit of reuse: one method's answers for every row of a study, seed after seed. For ambiguity they are log-odds.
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
        "snapshots": "VARCHAR[]",
    },
    key=("sweep_id", "method"),
    datasets={"snapshots": None},
)

PROBE_TSNE = Table(
    "probe_tsne",
    {
        "points_id": "VARCHAR",
        "model_id": "VARCHAR",
        "layer": "INTEGER",
        "x": "FLOAT[]",
        "y": "FLOAT[]",
        "snapshots": "VARCHAR[]",
    },
    key=("points_id", "layer"),
    datasets={"snapshots": None},
)

TABLES = [PROBE_RESULTS, PROBE_PREDICTIONS, PROBE_SCORES, PROBE_TSNE]
