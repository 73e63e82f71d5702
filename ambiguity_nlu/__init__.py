"""Datasets, a feature store, probes and metrics for ambiguity and variability in language."""

from importlib import import_module

# Imported on first use, so that `ambi --help` pays for none of them.
_EXPORTS = {
    "AmbiError": "errors",
    "Template": "template",
    "FeatureStore": "featurestore.store",
    "load_dataset": "api.load_dataset",
    "load_data": "builders.door",
    "build": "builders.config_building",
    "Rules": "builders.rules",
    "audit_data": "builders.door",
    "publish": "api.publish",
    "probe": "api.probe",
    "reproduce": "api.probe",
    "detect": "api.probe",
    "Detector": "probes.detector",
    "generate": "api.generate",
    "import_samples": "api.generate",
    "surprisal": "api.generate",
    "variability": "api.variability",
    "information_value": "api.variability",
    "psychometrics": "api.variability",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> object:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)
