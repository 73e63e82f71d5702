"""Tell a multilingual translator which languages to read and write."""

from typing import Any

from transformers import GenerationConfig

from ambiguity_nlu.errors import ModelError


def set_languages(module: Any, tokenizer: Any, source: str, target: str) -> None:
    """Where neither is given, the checkpoint's own stand. Any other model is left as it is."""
    if not _translates(module, tokenizer):
        return
    if not hasattr(module, "generation_config"):
        module.generation_config = GenerationConfig.from_model_config(module.config)
    if source:
        _token(tokenizer, source)
        tokenizer.src_lang = source
    settings = module.generation_config
    if not target and (settings.forced_bos_token_id is not None or not tokenizer.tgt_lang):
        return
    token, tokenizer.tgt_lang = _token(tokenizer, target or tokenizer.tgt_lang), target or tokenizer.tgt_lang
    # The first mBART starts from the language's token. The others force it after their start token.
    if type(tokenizer).__name__ in ("MBartTokenizer", "MBartTokenizerFast"):
        settings.decoder_start_token_id = token
    else:
        settings.forced_bos_token_id = token


def require_target(module: Any, tokenizer: Any) -> None:
    """Without one, a translator's first token would be its guess at a language."""
    if (
        _translates(module, tokenizer)
        and not tokenizer.tgt_lang
        and module.generation_config.forced_bos_token_id is None
    ):
        raise ModelError(
            "This translator needs a target language. Add it to the model's name, with the source before it if that "
            "is not the tokenizer's own, as in NAME#de or NAME#fr:de."
        )


def target_ids(tokenizer: Any, texts: list[str]) -> list[list[int]]:
    """With no special token. Marian has a second vocabulary for these, and the multilingual ones have not."""
    given = {"text": texts} if hasattr(tokenizer, "src_lang") else {"text_target": texts}
    return list(tokenizer(**given, add_special_tokens=False, verbose=False)["input_ids"])


def _translates(module: Any, tokenizer: Any) -> bool:
    return bool(module.config.is_encoder_decoder) and type(tokenizer).__name__.startswith(("Nllb", "M2M100", "MBart"))


def _token(tokenizer: Any, code: str) -> int:
    token = getattr(tokenizer, "lang_code_to_id", {}).get(code, tokenizer.convert_tokens_to_ids(code))
    if token in (None, tokenizer.unk_token_id) or (
        code.isalpha() and code not in getattr(tokenizer, "lang_code_to_id", ())
    ):
        raise ModelError(f"This translator has no language {code!r}. Its model card lists its codes.")
    return int(token)
