"""Sampling into a new store, against `generate(num_return_sequences=n)` on each context in turn.

Both sides have the same prompts, cap and stop rule, and draw from the model's own distribution. Their random numbers
differ, so agreement is checked on greedy samples.
"""

import tempfile
import time
from dataclasses import replace
from typing import Any

import torch
import transformers

from ambiguity_nlu import FeatureStore, load_data
from ambiguity_nlu.api.sampling_choices import SamplingChoices
from ambiguity_nlu.featurestore.compute.sampling import Sampling
from ambiguity_nlu.featurestore.engine import stops
from ambiguity_nlu.featurestore.engine.decoding import Decoding
from ambiguity_nlu.metrics.productions import first_contexts, render
from ambiguity_nlu.truncation import UNCUT

JOBS = [
    # model, data, contexts, samples of each, cap
    ("openai-community/gpt2", "dailydialog-pp", 12, 10, 41),
    ("openai-community/gpt2", "dailydialog-pp", 1, 100, 41),
    ("google/flan-t5-base", "asset", 20, 10, 100),
    ("google/flan-t5-base", "asset", 2, 100, 100),
]


def per_context(model: Any, tokenizer: Any, prompts: list[str], settings: Sampling) -> list[str]:
    texts = []
    for prompt in prompts:
        inputs = tokenizer(prompt, return_tensors="pt")
        skip = 1 if model.config.is_encoder_decoder else inputs["input_ids"].shape[1]

        def decoded(ids: torch.Tensor, skip: int = skip) -> list[str]:
            return tokenizer.batch_decode(ids[:, skip:], skip_special_tokens=True, clean_up_tokenization_spaces=False)

        def ended(ids: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
            return torch.tensor([stops.end(text, settings.stop) is not None for text in decoded(ids)])

        ids = model.generate(
            **inputs,
            do_sample=True,
            top_k=settings.decoding.top_k or 0,
            num_return_sequences=settings.n,
            max_new_tokens=settings.max_new_tokens,
            stopping_criteria=[] if settings.stop == "eos" else [ended],
            pad_token_id=tokenizer.eos_token_id,
        )
        texts += [text[: (stops.end(text, settings.stop) or [None])[0]].strip() for text in decoded(ids)]
    return texts


def ours(store: FeatureStore, name: str, prompts: list[str], settings: Sampling) -> list[str]:
    return store.samples(store.model(name), prompts, settings)[0]["text"].to_list()


def measure() -> list[dict]:
    rows = []
    for name, config, contexts, n, cap in JOBS:
        with tempfile.TemporaryDirectory() as folder:
            store = FeatureStore(folder, dtype="float32", device="cpu")
            data, choices = (
                first_contexts(load_data(config), contexts),
                SamplingChoices(None, False, None, cap, 0, UNCUT),
            )
            settings = choices.producers(store, [data], name, "unbiased", [n])[0][0].sampling
            prompts = render(data, settings.template)
            decoder = store.model(name).kind == "decoder"
            auto = transformers.AutoModelForCausalLM if decoder else transformers.AutoModelForSeq2SeqLM
            peer = auto.from_pretrained(name, dtype=torch.float32), transformers.AutoTokenizer.from_pretrained(name)
            # This loads and warms both sides, too.
            greedy = sorted(prompts)[:2], replace(settings, n=1, decoding=Decoding(top_k=1))
            agree = ours(store, name, *greedy) == per_context(*peer, *greedy)
            torch.manual_seed(0)
            start = time.perf_counter()
            ours(store, name, prompts, settings)
            middle = time.perf_counter()
            per_context(*peer, prompts, settings)
            times = {"ours_s": middle - start, "theirs_s": time.perf_counter() - middle}
        described = f"Sample {n} for each of {contexts} {config} contexts, {name.split('/')[1]}"
        rows.append({"job": described, "against": "generate, per context", **times, "target": 5, "agree": agree})
    return rows
