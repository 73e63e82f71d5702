"""The languages of a multilingual translator (NLLB, M2M100, mBART), which are written `NAME#SOURCE:TARGET`."""

import re
from dataclasses import replace
from pathlib import Path

from ambiguity_nlu.errors import BadInput, ModelError
from ambiguity_nlu.featurestore.models.model_files import settings
from ambiguity_nlu.featurestore.models.variants import Variant

TRANSLATORS = {"m2m_100", "nllb-moe", "mbart"}
_SUFFIX = re.compile(r"(.+)#(?:([a-z]{2,3}(?:_[A-Za-z]+)?):)?([a-z]{2,3}(?:_[A-Za-z]+)?)")
_CODE = re.compile(r'"(?:__([a-z]{2,3})__|([a-z]{3}_[A-Z][a-z]{3}|[a-z]{2}_[A-Z]{2}))"')


def split_languages(name: str) -> tuple[str, str, str]:
    """The model's own name, and the source and the target that follow it, if any."""
    match = None if Path(name).expanduser().is_dir() else _SUFFIX.fullmatch(name)
    return (match[1], match[2] or "", match[3]) if match else (name, "", "")


def is_translator(folder: Path) -> bool:
    named = settings(folder, "tokenizer_config.json").get("tokenizer_class") or "M2M100"
    fits = named.startswith(("Nllb", "M2M100", "MBart"))
    return fits and settings(folder, "config.json").get("model_type") in TRANSLATORS


def in_languages(variant: Variant, folder: Path, source: str, target: str) -> Variant:
    """With the tokenizer's own codes for these, so that `de` and `deu_Latn` are one model."""
    if not is_translator(folder):
        raise ModelError(f"The model in {folder} is not NLLB, M2M100 or mBART, so it takes no #SOURCE:TARGET.")
    files = [folder / name for name in ("tokenizer_config.json", "special_tokens_map.json", "tokenizer.json")]
    text = "".join(file.read_text("utf-8") for file in files if file.is_file())
    codes = sorted({"".join(match) for match in _CODE.findall(text)})
    source, target = (_code(language, codes) if language else "" for language in (source, target))
    own = settings(folder, "tokenizer_config.json").get("src_lang")
    return replace(variant, source="" if source == own else source, target=target)


def suffix(variant: Variant) -> str:
    return f"#{variant.source}{':' * bool(variant.source)}{variant.target}" if variant.target else ""


def _code(language: str, codes: list[str]) -> str:
    if language in codes or not codes:  # With no list in its files, the tokenizer has the last word.
        return language
    from langcodes import closest_supported_match, tag_is_valid

    tags = {code.replace("_XX", "").replace("_", "-"): code for code in codes}
    wanted = language.replace("_", "-")
    if tag_is_valid(wanted) and (found := closest_supported_match(wanted, list(filter(tag_is_valid, tags)), 5)):
        return tags[found]
    raise BadInput(f"This translator has no language {language!r}. Its codes are: {', '.join(codes)}.")
