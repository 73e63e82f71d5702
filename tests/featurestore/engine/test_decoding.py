import numpy as np
import pytest
import scipy.stats
import torch
from transformers import TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper, TypicalLogitsWarper

from ambiguity_nlu.errors import BadInput, ModelError
from ambiguity_nlu.featurestore.engine import stops
from ambiguity_nlu.featurestore.engine.decoding import Decoding
from ambiguity_nlu.featurestore.engine.draws import draw

PROCESSORS = {
    "unbiased": [],
    "temperature=0.75": [TemperatureLogitsWarper(0.75)],
    "temperature=1.25": [TemperatureLogitsWarper(1.25)],
    "top-k=1": [TopKLogitsWarper(1)],
    "top-k=12": [TopKLogitsWarper(12)],
    "top-k=500": [TopKLogitsWarper(500)],
    "nucleus=0.9": [TopPLogitsWarper(0.9)],
    "nucleus=0.01": [TopPLogitsWarper(0.01)],
    "typical=0.2": [TypicalLogitsWarper(0.2)],
    "typical=0.95": [TypicalLogitsWarper(0.95)],
    "temperature=0.5,nucleus=0.8": [TemperatureLogitsWarper(0.5), TopPLogitsWarper(0.8)],
}


@pytest.mark.parametrize("text", PROCESSORS)
def test_each_sampler_has_the_distribution_of_transformers_processors(text):
    logits = torch.randn(2, 53, generator=torch.Generator().manual_seed(0)) * torch.tensor([[0.5], [1.0]]) - 90
    logits[0, 7] = -torch.inf
    expected = logits
    for processor in PROCESSORS[text]:
        expected = processor(None, expected)
    rows = np.arange(30_000) % 2
    tokens = draw(logits, rows, [np.random.default_rng(0)] * len(rows), Decoding.parse(text))
    for row, probabilities in enumerate(expected.double().softmax(-1).numpy()):
        counts, kept = np.bincount(tokens[rows == row], minlength=53), probabilities > 0
        assert ((counts > 0) == kept).all()
        assert kept.sum() == 1 or scipy.stats.chisquare(counts[kept], probabilities[kept] * counts.sum()).pvalue > 1e-3


def test_rounding_errors_in_a_large_vocabulary_change_hardly_a_draw():
    random = torch.Generator().manual_seed(0)
    logits, noise = torch.randn(2, 1, 50_000, generator=random)
    drawn = [
        draw(each, np.zeros(300, np.int64), [np.random.default_rng(seed) for seed in range(300)], Decoding())
        for each in (logits, logits + 1e-3 * noise)
    ]
    assert (drawn[0] != drawn[1]).sum() <= 3


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_logits_that_are_not_finite_are_refused(bad):
    with pytest.raises(ModelError, match="not finite"):
        draw(torch.tensor([[0, bad, 1]]), np.zeros(1, np.int64), [np.random.default_rng(0)], Decoding())


@pytest.mark.parametrize(
    ("text", "canonical"),
    [(text, text) for text in PROCESSORS]
    + [("Top_P = 0.90", "nucleus=0.9"), ("temperature=1", "unbiased"), ("nucleus=1", "unbiased")],
)
def test_one_distribution_has_one_name(text, canonical):
    assert str(Decoding.parse(text)) == canonical


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("beam=4", "Unknown decoding"),
        ("nucleus", "Unknown decoding"),
        ("temperature=0", "top-k=1"),
        ("temperature=nan", "above 0"),
        ("top-k=2.5", "whole number"),
        ("nucleus=90", "at most 1"),
        ("top-k=5,nucleus=0.9", "only one"),
    ],
)
def test_a_bad_decoding_names_its_cause(text, cause):
    with pytest.raises(BadInput, match=cause):
        Decoding.parse(text)


@pytest.mark.parametrize(
    ("stop", "text", "kept", "why"),
    [
        ("eos", "One. Two\nthree", None, None),
        ("line", "\n\n Hi. There\nB: no", "Hi. There", "line"),
        ("line", " \n\n", None, None),
        ("word", " well-known, and", "well-known,", "word"),
        ("word", "\n the\n", "the", "word"),
        ("word", "  unfinish", None, None),
        ("sentence", " It rained. Then", "It rained.", "sentence"),
        ("sentence", "It rained.", None, None),
        ("sentence", "Dr. J. Roe paid $3.50. He", "Dr. J. Roe paid $3.50.", "sentence"),
        ("sentence", "The U.S. Senate, e.g. today. He", "The U.S. Senate, e.g. today.", "sentence"),
        ("sentence", '"Why?" she asked. "Be', '"Why?" she asked.', "sentence"),
        ("sentence", 'He said "go." So did I. We', 'He said "go."', "sentence"),
        ("sentence", "So did I. We", "So did I.", "sentence"),
        ("sentence", "A headline\nText. More", "A headline", "line"),
        ("sentence", "下雨了。然后", "下雨了。", "sentence"),
    ],
)
def test_stop_rules(stop, text, kept, why):
    found = stops.end(text, stop)
    assert (found and (text[: found[0]].strip(), found[1])) == (kept and (kept, why))
