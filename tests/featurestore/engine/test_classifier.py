"""A classifier's states and probabilities equal transformers' own for each input alone."""

import numpy as np
import pytest
import torch
import transformers

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.engine import checkpoint
from ambiguity_nlu.featurestore.engine.classifier import classify
from tests.plain import assert_close

PROMPTS = [[1, 9, 2], [1, 4, 5, 6, 2, 7, 8, 9, 2], [1, 4, 5, 2, 7, 8, 9, 2], [1, 5, 6, 7, 8, 9, 10, 2], [1, 8, 2, 7]]


def classifiers(folder, **config):
    def load():
        torch.manual_seed(0)
        return transformers.AutoModelForSequenceClassification.from_pretrained(folder, num_labels=3, **config).eval()

    return checkpoint.prepare(load(), transformers.AutoTokenizer.from_pretrained(folder)), load()


@pytest.mark.parametrize(
    ("architecture", "pooling", "config", "padded"),
    [
        ("bert", "first", {}, True),
        ("bert", "mean", {"problem_type": "multi_label_classification"}, True),
        ("bart", "last", {}, True),
        ("bart", "mean", {}, True),
        ("gpt2", "last", {}, True),
        ("gpt2", "last", {"pad_token_id": None}, False),
    ],
)
@torch.no_grad()
def test_each_input_is_classified_as_if_alone(tiny, architecture, pooling, config, padded):
    loaded, plain = classifiers(tiny(architecture), **config)
    types = [[int(place > prompt.index(2)) for place in range(len(prompt))] for prompt in PROMPTS]
    batches = list(classify(loaded, PROMPTS, types if architecture == "bert" else None, [1, 3], pooling))
    assert sorted(number for batch in batches for number in batch.prompts) == list(range(len(PROMPTS)))
    assert (len(batches) < len(PROMPTS)) == loaded.trial.verdicts["classes, padded"] == padded
    for batch in batches:
        for place, number in enumerate(batch.prompts):
            typed = {"token_type_ids": torch.tensor([types[number]])} if architecture == "bert" else {}
            output = plain(input_ids=torch.tensor([PROMPTS[number]]), output_hidden_states=True, **typed)
            expected = output.logits[0].sigmoid() if "problem_type" in config else output.logits[0].softmax(-1)
            np.testing.assert_allclose(np.exp(batch.logprobs[place]), expected, atol=1e-5)
            if (architecture, pooling) == ("bart", "last"):
                head = plain.classification_head(batch.vectors[1][place])
                torch.testing.assert_close(head, output.logits[0], atol=1e-4, rtol=0)
                continue
            states = (output.get("hidden_states") or output.encoder_hidden_states)[1][0]
            assert_close(batch.vectors[0][place], {"first": states[0], "last": states[-1]}.get(pooling, states.mean(0)))


def test_an_input_that_an_encoder_decoders_head_cannot_read_is_refused(tiny):
    with pytest.raises(BadInput, match="Prompt 2 has no EOS"):
        list(classify(classifiers(tiny("bart"))[0], [[1, 5, 2], [1, 5]], None, [1], "last"))
