"""The text-only classifier, which the audit's shortcuts and the probes' baseline share."""

from typing import Any

import polars as pl


def word_classifier(texts: pl.Series, classes: pl.Series, balanced: bool = False) -> Any:
    """Logistic regression on TF-IDF of words and word pairs, fitted. None where no text has a word."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    words = TfidfVectorizer(ngram_range=(1, 2))
    if not any(map(words.build_analyzer(), texts)):
        return None
    model = LogisticRegression(class_weight="balanced" if balanced else None, max_iter=1000)
    return make_pipeline(words, model).fit(texts.to_list(), classes.to_numpy())
