"""What makes a model beside its own files: an adapter's base, whose code runs, a translator's languages."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from ambiguity_nlu.featurestore.models.model_files import ADAPTER, own_code, settings

_RAN_CAUSALLY = {"gpt2", "opt", "llama", "mistral", "qwen2", "qwen3", "gemma", "olmo", "olmo2", "phi3", "gpt_neox"}
"""Format 1 took these for decoders whatever their config said."""


@dataclass(frozen=True)
class Variant:
    """`str` gives the `content` of the `models` table: the files' digest, then `+name:value` for each field set."""

    files: str
    adapter: str = ""
    """`beside` its base's weights, or else the digest of its base's files."""
    code: str = ""
    """For a checkpoint that brings code: whether its `own` runs, or the `library`'s."""
    mended: str = ""
    """Why all that format 1 stored under the bare digest is wrong: `bidirectional`, `streams` or `sparse`."""
    source: str = ""
    target: str = ""
    """A translator's languages, where they are not the checkpoint's own."""

    @classmethod
    def of(cls, content: str) -> "Variant":
        files, *marks = content.split("+")
        stated = dict(mark.partition(":")[::2] for mark in marks)
        return cls(files, **{field.name: stated.get(field.name, "") for field in fields(cls)[1:]})

    def __str__(self) -> str:
        return "+".join([self.files, *(f"{name}:{value}" for name, value in list(vars(self).items())[1:] if value)])

    @property
    def base(self) -> str | None:
        """The digest of the base model's files, for an adapter that stands alone."""
        return None if self.adapter in ("", "beside") else self.adapter

    def without_languages(self, name: str) -> str:
        return name.rpartition("#")[0] if self.source or self.target else name


def variant_of(files: str, folder: Path, base: tuple[Path, str] | None, trusted: bool) -> Variant:
    """`base` is the folder and the digest of a lone adapter's base."""
    weights = base[0] if base else folder
    return Variant(
        files,
        adapter=base[1] if base else "beside" * (folder / ADAPTER).is_file(),
        code=("own" if trusted else "library") if own_code(weights) else "",
        mended=_mended(settings(weights, "config.json")),
    )


def _mended(config: dict[str, Any]) -> str:
    family = config.get("model_type", "")
    if family in _RAN_CAUSALLY and (config.get("is_causal") is False or config.get("use_bidirectional_attention")):
        return "bidirectional"
    if family.startswith(("gemma3n", "deepseek_v4")) or config.get("hc_mult") or config.get("hc_count"):
        return "streams"
    if family in ("big_bird", "bigbird_pegasus") and config.get("attention_type") != "original_full":
        return "sparse"
    return ""
