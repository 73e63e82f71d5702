"""Variability, information value, surprisal and psychometric power. They only ask the store."""
