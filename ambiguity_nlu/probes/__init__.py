"""Ambiguity probes and the metrics of variability. They query the store and never run a model themselves."""
