"""Load a checkpoint folder, ready to run."""

import datetime
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers

from ambiguity_nlu.errors import BadInput, ModelError
from ambiguity_nlu.featurestore.engine import architectures, kernels
from ambiguity_nlu.featurestore.engine.devices import input_device
from ambiguity_nlu.featurestore.engine.trial import Trial
from ambiguity_nlu.featurestore.models.runtime import pick_device

CHAT_DATE = datetime.date(2024, 7, 26)
"""What a chat template sees as today, so that a prompt is the same input on every day."""
# transformers passes a template no function of ours, so a macro hides its clock. Jinja drops the last line break.
_DATE_FILTERS = "".join(f" | replace('%{code}', '{CHAT_DATE:%{code}}')" for code in [*"aAbBdeFHjmMSyY", "-d", "-m"])
_FIXED_CLOCK = "{% macro strftime_now(form) %}{{ form" + _DATE_FILTERS + " }}{% endmacro %}\n"
MOST_TOKENS = 131_072
"""The limit for a model that states none."""


@dataclass
class Loaded:
    module: Any
    tokenizer: Any
    head: bool = False
    """Whether `module` has its language-modelling head."""
    reader: Any = None
    """Kept here by `states.reader_of`."""

    @property
    def device(self) -> torch.device:
        return input_device(self.module)

    @cached_property
    def trial(self) -> Trial:
        return Trial(self.module, self.tokenizer, self.head)

    @property
    def kind(self) -> str:
        """`decoder`, `encoder` or `encoder-decoder`."""
        return self.trial.kind

    @cached_property
    def max_tokens(self) -> int:
        config = self.module.config.get_text_config()
        positions = getattr(config, "max_position_embeddings", None) or getattr(config, "n_positions", None)
        if not positions or positions < 0:
            return int(min(self.tokenizer.model_max_length, MOST_TOKENS))
        # RoBERTa and its kin number positions from just after the padding index.
        table = getattr(getattr(self.module.base_model, "embeddings", None), "position_embeddings", None)
        padding = getattr(table, "padding_idx", None)
        return int(positions if padding is None else positions - padding - 1)

    def encode(self, texts: Sequence[str], chat: bool = False) -> list[list[int]]:
        """Token ids as the tokenizer alone gives them, or those of one user turn awaiting its answer."""
        if not texts:
            return []
        if not chat:
            return list(self.tokenizer(list(texts), return_attention_mask=False, verbose=False)["input_ids"])
        if not self.tokenizer.chat_template:
            raise BadInput("This model has no chat template. Leave out --chat.")
        turns = [[{"role": "user", "content": text}] for text in texts]
        template = _FIXED_CLOCK + self.tokenizer.get_chat_template()
        wrapped = self.tokenizer.apply_chat_template(
            turns, chat_template=template, add_generation_prompt=True, tokenizer_kwargs={"verbose": False}
        )
        return list(wrapped["input_ids"])

    def truncated(self, text: str, chat: bool, keep: str, limit: int) -> list[int]:
        """At most `limit` ids, from the `start` or the `end` of the text. Special tokens and chat wrapping stay."""
        if not chat:
            self.tokenizer.truncation_side = "left" if keep == "end" else "right"
            return list(self.tokenizer(text, truncation=True, max_length=limit)["input_ids"])
        own = self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
        while (excess := len(ids := self.encode([text], chat)[0]) - limit) > 0:
            if excess >= len(own):
                raise BadInput(f"The chat template alone takes more than {limit} tokens.")
            own = own[excess:] if keep == "end" else own[:-excess]
            text = self.tokenizer.decode(own)
        return ids


def load(
    folder: Path,
    dtype: str,
    *,
    head: bool = False,
    device: str | None = None,
    device_map: str | None = None,
    trust_remote_code: bool = False,
) -> Loaded:
    # From a folder, transformers neither reaches the Hub nor starts its online conversion of .bin files.
    options = {"trust_remote_code": trust_remote_code, "local_files_only": True}
    target = pick_device(device)
    try:
        with _quiet():
            config = transformers.AutoConfig.from_pretrained(folder, **options)
            tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **options)
            module, report = _auto_class(config, head).from_pretrained(
                folder,
                dtype=getattr(torch, dtype),
                device_map=device_map or (None if target.type == "cpu" else target),
                weights_only=True,
                output_loading_info=True,
                **options,
            )
    except Exception as error:  # Each file format and architecture fails with a class of its own.
        advice = " Pass --trust-remote-code if you trust it." if "trust_remote_code" in str(error) else ""
        raise ModelError(f"The model in {folder} cannot be loaded: {_first_line(error)}{advice}") from error
    # transformers would fill these with random numbers. No hidden state passes through a pooler, and fixed
    # sinusoidal positions are made anew.
    fixed = [name for name, part in module.named_modules() if "Sinusoidal" in type(part).__name__]
    if missing := sorted(key for key in report["missing_keys"] if not any(part in key for part in ("pooler", *fixed))):
        raise ModelError(f"The checkpoint in {folder} lacks {len(missing)} of its weights, such as {missing[0]}.")
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise ModelError(f"{folder} has no tokenizer files. Save them there with tokenizer.save_pretrained().")
    return prepare(module, tokenizer, head)


def prepare(module: Any, tokenizer: Any, head: bool = False) -> Loaded:
    module.eval().requires_grad_(False)
    architectures.standardise(module)
    if module.config.model_type in architectures.TUNED:
        kernels.accelerate(module)
    return Loaded(module, tokenizer, head)


def _auto_class(config: Any, head: bool) -> Any:
    if head:
        return transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    if any(name.endswith("T5EncoderModel") for name in config.architectures or []):
        return transformers.AutoModelForTextEncoding
    remote = getattr(config, "auto_map", {})
    if "AutoModel" not in remote and "AutoModelForCausalLM" in remote:
        return transformers.AutoModelForCausalLM
    return transformers.AutoModel


def _first_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0]


@contextmanager
def _quiet() -> Iterator[None]:
    """Loading reports the unused head of every base model as a warning."""
    logging = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
