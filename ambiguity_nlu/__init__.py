"""Datasets, a feature store, probes and metrics for ambiguity and variability in language."""

import lazy_loader

# The exports are listed in __init__.pyi, where editors read them. Each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
