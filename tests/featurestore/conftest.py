from functools import cache
from pathlib import Path

import pytest
import transformers

from ambiguity_nlu.featurestore.engine import checkpoint


@pytest.fixture(scope="session")
def pair(tiny):
    """`pair("gpt2")` is a tiny model as the engine runs it, and the same as transformers alone loads it."""

    @cache
    def load(folder):
        loaded = checkpoint.load(Path(folder), "float32", head=True)
        seq2seq = loaded.module.config.is_encoder_decoder
        auto = transformers.AutoModelForSeq2SeqLM if seq2seq else transformers.AutoModelForCausalLM
        return loaded, auto.from_pretrained(folder).eval()

    return lambda architecture, **config: load(tiny(architecture, **config))
