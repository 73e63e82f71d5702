"""Made-up files of any size for `benchmarks.features`, and a model so small that the time is the package's own."""

from pathlib import Path

import numpy as np
import polars as pl
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, GPT2Config

from benchmarks.extraction import GPT2

VOCABULARY = 2048
RATERS, READERS, PASSAGE_WORDS = 5, 10, 100


def save_model(folder: Path) -> None:
    """Two random blocks of width 64, with a tokenizer of 2,048 tokens that is trained on the made-up words."""
    texts = _texts(np.random.default_rng(1), 2000, 12)
    tokenizer = AutoTokenizer.from_pretrained(GPT2).train_new_from_iterator([texts], VOCABULARY, show_progress=False)
    ends = {"bos_token_id": tokenizer.eos_token_id, "eos_token_id": tokenizer.eos_token_id}
    torch.manual_seed(0)
    config = GPT2Config(vocab_size=len(tokenizer), n_embd=64, n_layer=2, n_head=2, **ends)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def write_files(folder: Path, items: int) -> None:
    """So many rated texts and words of a reading study, and a tenth as many contexts with their replies."""
    random = np.random.default_rng(0)
    texts, quality = _texts(random, items, 12), random.uniform(1, 5, items)
    pl.DataFrame({"text": texts, "quality": quality}).write_csv(folder / "texts.csv")

    item = np.repeat(np.arange(items), RATERS)
    rater = (random.integers(200, size=items)[item] + np.arange(len(item)) % RATERS) % 200
    label = np.array(list("abc"))[(quality[item] / 2 + random.normal(0, 0.5, len(item))).astype(int).clip(0, 2)]
    votes = {"id": item, "text": np.array(texts)[item], "annotator": rater, "label": label}
    pl.DataFrame(votes).write_csv(folder / "votes.csv")

    place = np.tile(np.arange(items), READERS)
    words = pl.DataFrame({"passage": place // PASSAGE_WORDS, "position": place % PASSAGE_WORDS + 1})
    words = words.with_columns(
        word=np.array(_texts(random, items, 1))[place], participant=np.arange(len(place)) // items
    )
    length = pl.col("word").str.len_chars()
    words.with_columns(length=length, rt=250 + 5 * length + random.normal(0, 40, len(place))).write_csv(
        folder / "words.csv"
    )

    contexts = np.repeat(_texts(random, items // 10, 12), RATERS)
    pl.DataFrame({"context": contexts, "reference": _texts(random, len(contexts), 8)}).write_csv(folder / "replies.csv")


def _texts(random: np.random.Generator, count: int, length: int) -> list[str]:
    syllables = [consonant + vowel for consonant in "bdklmnpst" for vowel in "aeiou"]
    words = np.array([*syllables, *(first + second for first in syllables[::2] for second in syllables)])
    return [" ".join(row) for row in random.choice(words, (count, length))]
