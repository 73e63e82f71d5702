"""Distances between texts: lexical, syntactic, semantic, or a user's own function. See docs/variability.md."""
