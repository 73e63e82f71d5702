"""Probes that tell ambiguous inputs from clear ones by a model's hidden states: see docs/probes.md."""
