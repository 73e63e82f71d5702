"""One checkpoint's states, surprisal and greedy samples, against plain transformers on each input alone."""

import traceback
from functools import partial

import numpy as np
import torch
import transformers

from ambiguity_nlu.errors import ModelError
from ambiguity_nlu.featurestore.engine import sampler, scorer
from ambiguity_nlu.featurestore.engine.answers import read_with_answers
from ambiguity_nlu.featurestore.engine.continuing import fastest_way
from ambiguity_nlu.featurestore.engine.decoding import Decoding
from ambiguity_nlu.featurestore.engine.states import reader_of
from tests.families.shrink import head_of
from tests.plain_generation import forced

PROMPTS = [
    "Bank",
    "Band",
    "Banks",
    "Banking",
    "Banked it",
    "A bank is a slope",
    "A bank is a slope, or a firm",
    "A bank is a firm, or a slope.",
]
"""A token a byte. Together the short ones are longer than the window, and the long ones each are."""
NEW_TOKENS = 5
NO_HEAD = "not a language model"


class Comparison:
    """Each job returns the path that short inputs took. It raises AssertionError if a result is wrong."""

    def __init__(self, store, folder, architecture):
        self.store, self.folder = store, str(folder)
        self.plain = head_of(architecture).from_pretrained(folder).eval()
        self.encodes = self.plain.config.is_encoder_decoder
        self.ids = transformers.AutoTokenizer.from_pretrained(folder)(PROMPTS).input_ids

    @torch.no_grad()
    def run(self, ids, decoded=()):
        inputs = {"input_ids": torch.tensor([ids]), "attention_mask": torch.ones(1, len(ids), dtype=torch.long)}
        if self.encodes:
            inputs |= {"decoder_input_ids": torch.tensor([[1, *decoded]]), "use_cache": False}
        return self.plain(**inputs, output_hidden_states=True, return_dict=True)

    def logits(self, ids, tokens):
        """A row for each token's place, and one for the place after the last."""
        output = self.run(ids, tokens) if self.encodes else self.run(ids + tokens)
        return output.logits[0, -1 - len(tokens) :]

    def layers(self, ids, pooling):
        output = self.run(ids)
        half = "" if not self.encodes else "decoder_" if pooling == "last" else "encoder_"
        return [_pooled(state, len(ids), pooling) for state in output[f"{half}hidden_states"]]

    def states(self):
        for pooling in "last", "mean":
            expected = [
                torch.stack(layer) for layer in zip(*(self.layers(ids, pooling) for ids in self.ids), strict=True)
            ]
            widths = np.array([layer.shape[1] for layer in expected])
            for width in set(widths):
                layers = np.flatnonzero(widths == width).tolist()
                # The deepest layer is asked for by itself, so that the others come from an early exit.
                for asked in filter(None, (layers[:-1], layers[-1:])):
                    found = self.store.activations(PROMPTS, self.folder, asked, pooling=pooling)
                    _assert_near(found, torch.stack([expected[layer] for layer in asked], 1))
        return reader_of(self.load(head=False)).layout(1)

    def surprisal(self):
        if not self.generates():
            return NO_HEAD
        loaded, scores = self.load(head=True), {}
        answers = [[(ids, [70, 71, 72]), (ids, [70, 73])] for ids in self.ids]
        pairs = [pair for own in answers for pair in own]
        scorer.score(loaded, pairs, scores.__setitem__)
        for number, (ids, tokens) in enumerate(pairs):
            expected = self.logits(ids, tokens[:-1]).log_softmax(-1)[range(len(tokens)), tokens]
            np.testing.assert_allclose(scores[number].tokens, expected, atol=5e-4, rtol=1e-4)
        for batch in read_with_answers(loaded, self.ids, answers, [1], "last"):
            for number, vector, sums in zip(batch.prompts, batch.vectors[0], batch.logprobs, strict=True):
                _assert_near(vector, self.layers(self.ids[number], "last")[1])
                np.testing.assert_allclose(
                    sums, [scores[2 * number + n].tokens.sum() for n in (0, 1)], atol=1e-3, rtol=1e-4
                )
        return fastest_way(loaded, 1).layout if self.encodes else reader_of(loaded).layout(1)

    def samples(self):
        if not self.generates():
            return NO_HEAD
        loaded, samples = self.load(head=True), {}
        jobs = [(ids, 0) for ids in self.ids]
        greedy = Decoding(top_k=1)
        sampler.sample(
            loaded, jobs, samples.__setitem__, decoding=greedy, stop="eos", max_new_tokens=NEW_TOKENS, seed=0
        )
        for number, ids in enumerate(self.ids):
            tokens = samples[number].tokens
            assert any(self.likeliest(logits, tokens) for logits in self.either(ids, tokens[:-1])), "not the likeliest"
        # Greedy rows never fork, and seldom end early.
        prompts = self.ids * 2
        paths = [[70, 71 + number % 3, 72, 73][: 2 + number % 3] for number in range(len(prompts))]
        for ids, path, found in zip(prompts, paths, forced(loaded, prompts, paths), strict=True):
            near = partial(torch.allclose, found.softmax(-1), atol=1e-6, rtol=2e-3)
            assert any(near(logits.softmax(-1)) for logits in self.either(ids, path)), "other probabilities"
        return fastest_way(loaded, 1)

    def either(self, ids, tokens):
        """The logits of one pass, and those of `generate`. In a few models they differ beyond a window."""
        yield self.logits(ids, tokens)
        if not self.encodes:
            yield torch.cat(
                self.plain.generate(
                    input_ids=torch.tensor([ids]),
                    attention_mask=torch.ones(1, len(ids), dtype=torch.long),
                    prefix_allowed_tokens_fn=lambda _, read: [[*tokens, 70][len(read) - len(ids)]],
                    max_new_tokens=len(tokens) + 1,
                    output_logits=True,
                    return_dict_in_generate=True,
                ).logits
            )

    def likeliest(self, logits, tokens):
        """Rounding may decide between two tokens that all but tie."""
        if self.plain.config.model_type == "marian":
            logits[:, self.plain.config.pad_token_id] = -torch.inf
        return (logits.amax(-1) - logits[range(len(tokens)), tokens]).max() < 1e-4

    def generates(self):
        if not self.plain.can_generate():
            return False
        one, other = (self.run([1, 70, 71, token]).logits[0, :3] for token in (72, 73)) if not self.encodes else (0, 0)
        return self.encodes or torch.allclose(one, other, atol=1e-5)

    def load(self, head):
        return self.store.runner.load(self.store.model(self.folder), head=head)

    def outcomes(self):
        """For each job, its path, or what went wrong."""
        found = {}
        for job in self.states, self.surprisal, self.samples:
            try:
                found[job.__name__] = str(job())
            except ModelError as error:
                found[job.__name__] = f"refused: {error}"
            except AssertionError as error:
                found[job.__name__] = f"WRONG: {error}"
            except Exception as error:
                place = traceback.extract_tb(error.__traceback__)[-1]
                found[job.__name__] = f"TRACEBACK: {error!r} at {place.filename}:{place.lineno}"
        return found


def _pooled(state, length, pooling):
    state = state[0] if isinstance(state, tuple) else state
    tokens = state[0].flatten(1) if len(state) == 1 else torch.cat(tuple(state[:, 0]), -1)
    return tokens[:length][-1] if pooling == "last" else tokens[:length].mean(0)


def _assert_near(found, expected):
    assert found.shape == expected.shape, f"the shape is {found.shape}, not {expected.shape}"
    errors = (found - expected).norm(dim=-1) / expected.norm(dim=-1).clamp(min=1e-30)
    assert errors.max() <= 1e-4, f"a relative error of {errors.max():.2g}"
