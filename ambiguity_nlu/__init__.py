"""Datasets, a feature store, probes and metrics for ambiguity and variability in language."""

from importlib import import_module

# Imported on first use, so that `ambi --help` pays for none of them.
_EXPORTS = {
    "AmbiError": "errors",
    "Template": "template",
    "FeatureStore": "featurestore.store",
    "load_dataset": "builders.load",
    "load_data": "inputs",
    "build": "builders.build",
    "Rules": "builders.rules",
    "audit_data": "inputs",
    "publish": "builders.publish",
    "probe": "api.ambiguity",
    "reproduce": "api.ambiguity",
    "detect": "api.ambiguity",
    "Detector": "probes.detector",
    "generate": "api.language",
    "import_samples": "api.language",
    "surprisal": "api.language",
    "variability": "api.metrics",
    "information_value": "api.metrics",
    "psychometrics": "api.metrics",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> object:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)
