"""The folders that a model is loaded from: its own, and a lone adapter's base."""

from dataclasses import dataclass
from pathlib import Path

from ambiguity_nlu.errors import ModelError
from ambiguity_nlu.featurestore.models.aliases import Aliases
from ambiguity_nlu.featurestore.models.model_files import ADAPTER, own_code, settings, weights_in
from ambiguity_nlu.featurestore.models.variants import Variant, variant_of


@dataclass(frozen=True)
class ModelSources:
    folder: Path
    weights: Path
    """The same folder, unless that holds just an adapter."""


def locate(aliases: Aliases, name: str, content: str, download: bool) -> ModelSources | None:
    """Where exactly this model is, if anywhere."""
    variant = Variant.of(content)
    if not (folder := aliases.folder(variant.without_languages(name), variant.files, download)):
        return None
    if not variant.base:
        return ModelSources(folder, folder)
    base = aliases.folder(_base_name(folder), variant.base, download)
    return ModelSources(folder, base) if base else None


def examine(aliases: Aliases, folder: Path, files: str, trusted: bool) -> tuple[Variant, ModelSources] | None:
    """The model that these files make now. None for an adapter whose base the store knows, and that is not at hand."""
    base = None
    if not weights_in(folder):
        try:
            name, digest = aliases.identify(_base_name(folder))
        except ModelError as error:
            raise ModelError(f"{folder} holds an adapter, and its base is needed. {error}") from None
        if not (found := aliases.folder(name, digest, download=False)):
            return None
        if (found / ADAPTER).is_file():
            raise ModelError(f"The base of the adapter in {folder} has an adapter too. Merge that one first.")
        base = found, digest
    sources = ModelSources(folder, base[0] if base else folder)
    if trusted and (elsewhere := [name for name in own_code(sources.weights) if "--" in name]):
        raise ModelError(
            f"The model in {sources.weights} takes its code from the repository {elsewhere[0].partition('--')[0]}, "
            "which can change under it. Copy that code into its folder, and drop the repository's name from auto_map."
        )
    return variant_of(files, folder, base, trusted), sources


def _base_name(folder: Path) -> str:
    """A relative path is tried from the adapter's folder and those above it, as training ran in one of them."""
    config = settings(folder, ADAPTER)
    if not (name := config.get("base_model_name_or_path")):
        raise ModelError(f"{folder / ADAPTER} names no base. Set its base_model_name_or_path.")
    for start in (Path.cwd(), folder, *folder.parents):
        if weights_in(local := (start / Path(name).expanduser()).resolve()):
            return str(local)
    return f"{name}@{config['revision']}" if config.get("revision") else str(name)
