"""Activations, samples and scores: find what is missing, run it, commit it."""
