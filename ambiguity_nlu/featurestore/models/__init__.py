"""A model's files, its identity and its names."""
