import polars as pl
import pytest

from ambiguity_nlu import import_samples, information_value, variability
from ambiguity_nlu.errors import BadInput

NEXT_WORDS = {"context": ["See you next", "Salt and"], "utterance": ["week", "pepper."]}
LEXICAL = {"distance": "lexical-1", "out_of_context": False}


def test_a_word_is_compared_with_sampled_next_words(store, tiny):
    rows = information_value(NEXT_WORDS, tiny("gpt2"), n=5, distance=["lexical-1", "lexical-2"], store=store)
    assert rows.select("utterance", "distance").rows() == [("week", "lexical-1"), ("pepper.", "lexical-1")]
    samples = store.sql("FROM generations")
    assert set(samples["stop"]) == {"word"}
    assert not samples["text"].str.contains(" ").any()
    assert rows["capped"].mean() == pytest.approx((samples.filter(pl.col("prompt") != "")["ended"] == "length").mean())


def test_each_word_of_a_passage_has_the_words_before_it_as_context_and_loses_its_punctuation(store):
    words = {"word": ["Go,", "go", "on."], "zone": [1, 2, 3], "note": list("xyz")}
    samples = {"context": ["", "Go,", "Go, go"], "samples": [["go", "We"], ["go!", "go"], ["home", "away."]]}
    import_samples(words, "people", samples, store=store)
    rows = information_value(words, "people", n=2, store=store, **LEXICAL)
    assert rows.select("word", "note", "mean").rows() == [("Go,", "x", 0.5), ("go", "y", 0), ("on.", "z", 1)]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (NEXT_WORDS, {"task": "text"}, "are single words"),
        (NEXT_WORDS, {"stop": "sentence"}, "are single words"),
        ({"word": ["So", "be it"]}, {}, "items of several words"),
        (NEXT_WORDS | {"utterance": ["week", "some pepper."]}, {}, "'week' could be a next word or a whole utterance"),
        (NEXT_WORDS | {"utterance": ["week, then.", "some pepper."]}, {"stop": "word"}, "several words"),
        (NEXT_WORDS, {}, "has samples of several words"),
    ],
)
def test_a_word_is_never_compared_with_sentences(store, data, options, message):
    import_samples(NEXT_WORDS, "people", {"context": NEXT_WORDS["context"], "text": "time we meet"}, store=store)
    with pytest.raises(BadInput, match=message):
        information_value(data, "people", n=1, store=store, **LEXICAL, **options)


def test_samples_that_items_share_count_once_in_the_capped_share(store):
    items = {"context": ["Tea?", "Tea?", "Tea?", "Rain?"], "utterance": ["Yes, do.", "No, no.", "Not now.", "I hope."]}
    samples = {"context": ["Tea?", "Rain?"], "text": "Well, I", "finish_reason": ["length", "stop"]}
    import_samples(items, "an-api", samples, store=store)
    tables = information_value(items, "an-api", n=1, table=["items", "summary", "convergence"], store=store, **LEXICAL)
    assert [table["capped"].to_list() for table in tables] == [[1, 1, 1, 0], [0.5], [0.5, 0.5]]


def test_a_reply_of_one_word_is_an_utterance(store, tiny):
    replies = {"context": ["Tea?", "Is it far?"], "utterance": ["Yes.", "No."]}
    information_value(replies, tiny("gpt2"), n=1, max_new_tokens=2, store=store, **LEXICAL)
    assert store.sql("SELECT DISTINCT stop FROM generations").rows() == [("sentence",)]


def test_a_task_chooses_the_prompt_and_with_none_the_prompt_is_said(store, tiny, capsys):
    pairs = {"source": ["It snows."], "references": [["Il neige.", "La neige tombe."]]}
    options = {"language": "fr", "distance": "lexical-1", "max_new_tokens": 2, "store": store}
    assert variability(pairs, tiny("gpt2"), **options).filter(set="M")["capped"].to_list() == [1]
    assert "with no --task" in (said := capsys.readouterr().err)
    assert "gets the prompt '{context}'" in said
    variability(pairs, tiny("gpt2"), task="translation", **options)
    assert "Text: It snows.\nFrench translation:" in store.sql("FROM generations")["prompt"]
