"""GPT-2's word values as Giulianelli, Wallbridge, Cotterell and Fernández released them, and gains made from those."""

import polars as pl
import pytest
from huggingface_hub import try_to_load_from_cache

from ambiguity_nlu import load_data, psychometrics, surprisal
from ambiguity_nlu.metrics.word_surprisal import as_texts

GPT2 = "openai-community/gpt2"
GAINS = {
    "rating_mean": (442.14, 0.3378),
    "cloze_p_smoothed": (274.44, 0.2263),
    "N400": (55.01, 0.0555),
    "RTfirstpass": (6.97, 0.0031),
    "self_paced_reading_time": (2.59, 0.0029),
}


@pytest.fixture(scope="module")
def released(oracles):
    rows = pl.read_ndjson(oracles / "gpt2_word_surprisal.jsonl").rename({"id": "passage"})
    rows = rows.with_columns(pl.col("passage").cast(pl.String), place=pl.int_ranges(pl.col("surprisal").list.len()))
    return rows.explode("place", "surprisal", "entropy")


def test_gpt2_gives_all_the_released_surprisals_and_entropies(released, sources, store):
    if not isinstance(try_to_load_from_cache(GPT2, "model.safetensors"), str):
        pytest.skip("GPT-2 is not in the Hub's cache")
    stories = load_data("natural-stories", sources=sources).rows.filter(pl.col("position") <= 400)
    corpora = ["ucl", stories.select("passage", "position", "word")]
    found = pl.concat(
        surprisal(corpus, GPT2, boundary_correction=False, sources=sources, store=store).select(
            "passage", "surprisal", "entropy"
        )
        for corpus in corpora
    )
    assert (found.height, found["passage"].to_list()) == (5931, released["passage"].to_list())
    for name in ("surprisal", "entropy"):
        assert (found[name] - released[name]).abs().fill_null(1).max() < 0.001


def test_ucl_has_its_full_stops_only_for_the_boundary_correction(sources):
    data = load_data("ucl", sources=sources)
    plain, corrected = (as_texts(data, corrects).rows["utterance"] for corrects in (False, True))
    assert (plain + ".").to_list() == corrected.to_list()


def test_the_ten_gains_on_ucl(released, sources):
    own = released.filter(corpus="ucl").select("passage", "surprisal", position="place")
    controls = ["Subtlex_log10", "context_length", "length"]
    found = psychometrics("ucl", predictors=own, control=controls, table="deltas", sources=sources)
    assert set(found["items"]) == {1696}
    rounded = found.select("response", pl.col("delta_loglik").round(2), pl.col("delta_r2").round(4))
    assert {response: tuple(gains) for response, *gains in rounded.iter_rows()} == GAINS
