"""Load a checkpoint folder, ready to run."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

from ambiguity_nlu.errors import AmbiError, ModelError
from ambiguity_nlu.featurestore.engine import adapters, architectures, kernels
from ambiguity_nlu.featurestore.engine.loaded import Loaded
from ambiguity_nlu.featurestore.engine.translators import set_languages
from ambiguity_nlu.featurestore.models.model_files import ADAPTER, is_classifier
from ambiguity_nlu.featurestore.models.runtime import pick_device


def load(
    folder: Path,
    dtype: str,
    *,
    head: bool = False,
    device: str | None = None,
    device_map: str | None = None,
    trust_remote_code: bool = False,
    base: Path | None = None,
    languages: tuple[str, str] = ("", ""),
) -> Loaded:
    """`base` has the weights where `folder` has just an adapter. `languages` are a translator's source and target."""
    # From a folder, transformers neither reaches the Hub nor starts its online conversion of .bin files.
    options = {"trust_remote_code": trust_remote_code, "local_files_only": True}
    target, base = pick_device(device), base or folder
    adapter = adapters.Adapter(folder) if (folder / ADAPTER).is_file() else None
    with _quiet(), _in_words(folder), adapters.without_adapter(base) as weights:
        config = transformers.AutoConfig.from_pretrained(weights, **options)
        tokenizer = load_tokenizer(folder, base, trust_remote_code)
        from_weights = partial(
            _with_all_weights,
            weights,
            shown=base,
            replaced=adapter.replaced if adapter else [],
            dtype=getattr(torch, dtype),
            device_map=device_map or (None if target.type == "cpu" else target),
            **options,
        )
        module = _module(from_weights, config, head, adapter)
        if config.is_encoder_decoder and (weights / "generation_config.json").is_file():
            # A model without its head would not read this, and so could start its decoder elsewhere.
            module.generation_config = transformers.GenerationConfig.from_pretrained(weights)
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise ModelError(f"{folder} has no tokenizer files. Save them there with tokenizer.save_pretrained().")
    set_languages(module, tokenizer, *languages)
    return prepare(module, tokenizer, head)


def load_tokenizer(folder: Path, base: Path, trust_remote_code: bool) -> Any:
    """An adapter's own, if one was saved with it."""
    source = folder if any(folder.glob("tokenizer*")) else base
    with _quiet(), _in_words(folder):
        return transformers.AutoTokenizer.from_pretrained(
            source, trust_remote_code=trust_remote_code, local_files_only=True
        )


def prepare(module: Any, tokenizer: Any, head: bool = False) -> Loaded:
    module.eval().requires_grad_(False)
    architectures.standardise(module)
    kernels.accelerate(module)
    return Loaded(module, tokenizer, head)


class _LacksWeights(ModelError):
    pass


def _module(from_weights: Any, config: Any, head: bool, adapter: adapters.Adapter | None) -> Any:
    if adapter and adapter.classifies:
        classifier = from_weights(transformers.AutoModelForSequenceClassification, **adapter.classes(config))
        return adapter.merged(classifier)
    if is_classifier(config.to_dict()) and not head:
        module = from_weights(transformers.AutoModelForSequenceClassification)
    elif head or (adapter and adapter.generates):
        module = from_weights(_with_head(config))
    elif adapter and adapter.made_for:
        module = from_weights(getattr(transformers, adapter.made_for))
    else:
        auto = _without_head(config)
        try:
            module = from_weights(auto)
        except _LacksWeights:
            # Some checkpoints' weights, as DeepSeek-V4's, are renamed rightly only under their head.
            if auto is _with_head(config) or not _heads(config):
                raise
            module = from_weights(_with_head(config))
    return adapter.merged(module) if adapter else module


def _with_all_weights(folder: Path, auto: Any, *, shown: Path, replaced: list[str], **options: Any) -> Any:
    """transformers would fill what is missing with random numbers."""
    module, report = auto.from_pretrained(folder, weights_only=True, output_loading_info=True, **options)
    # Fixed sinusoidal positions are made anew, and only a classifier reads a pooler.
    unneeded = [name for name, part in module.named_modules() if "Sinusoidal" in type(part).__name__] + replaced
    if auto is not transformers.AutoModelForSequenceClassification:
        unneeded.append("pooler")
    if missing := sorted(key for key in report["missing_keys"] if not any(part in key for part in unneeded)):
        raise _LacksWeights(f"The checkpoint in {shown} lacks {len(missing)} of its weights, such as {missing[0]}.")
    return module


def _heads(config: Any) -> list[Any]:
    """The classes that can give it a head, with the one that it was saved from first. Multimodal ones run whole."""
    causal = transformers.MODEL_FOR_CAUSAL_LM_MAPPING, transformers.AutoModelForCausalLM
    choices = [
        *([] if config.is_encoder_decoder else [causal]),
        (transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING, transformers.AutoModelForSeq2SeqLM),
        (transformers.MODEL_FOR_MULTIMODAL_LM_MAPPING, transformers.AutoModelForMultimodalLM),
    ]
    if own := [auto for _, auto in choices if auto.__name__ in (getattr(config, "auto_map", None) or {})]:
        return own
    known = {auto: mapping[type(config)].__name__ for mapping, auto in choices if type(config) in mapping}
    return sorted(known, key=lambda auto: known[auto] not in (config.architectures or []))


def _with_head(config: Any) -> Any:
    return next(iter(_heads(config)), transformers.AutoModelForCausalLM)


def _without_head(config: Any) -> Any:
    """The engine reads states just as well from a model with its head, where there is no other."""
    if any(name.endswith("T5EncoderModel") for name in config.architectures or []):
        return transformers.AutoModelForTextEncoding
    own = getattr(config, "auto_map", None) or {}
    # SeamlessM4T's plain class makes speech.
    plain = type(config) in transformers.MODEL_MAPPING and not config.model_type.startswith("seamless")
    if "AutoModel" in own or (plain and not own.keys() & {"AutoModelForCausalLM", "AutoModelForSeq2SeqLM"}):
        return transformers.AutoModel
    return next(iter(_heads(config)), transformers.AutoModel)


@contextmanager
def _in_words(folder: Path) -> Iterator[None]:
    try:
        yield
    except AmbiError:
        raise
    except Exception as error:  # Each file format and architecture fails with a class of its own.
        advice = " Pass --trust-remote-code if you trust it." if "trust_remote_code" in str(error) else ""
        raise ModelError(f"The model in {folder} cannot be loaded: {_first_line(error)}{advice}") from error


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
