"""Upload built configs to the Hugging Face Hub, in one commit."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import polars as pl
from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi

from ambiguity_nlu.builders.built_folder import read_config, split_files
from ambiguity_nlu.builders.cards import config_card, folder_card, licences
from ambiguity_nlu.builders.manifest import MANIFEST, Built, in_catalog_order, manifest_text, read_manifest
from ambiguity_nlu.catalog.configs import DEFAULT_FOLDER
from ambiguity_nlu.checks import checked
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.hub import hub_errors, writable_repo
from ambiguity_nlu.progress import note
from ambiguity_nlu.readers.names import quoted


class Published(NamedTuple):
    url: str
    configs: list[str]
    left_out: list[str]
    """Built, but not named, and from a source that states no licence."""


@checked
def publish(
    repo_id: str,
    names: Sequence[str] = (),
    folder: str | Path = DEFAULT_FOLDER,
    public: bool = False,
    *,
    keep_columns: Sequence[str] = (),
) -> Published:
    """Upload the named configs, or every licensed one. Configs that the repository already has stay in it.

    Columns of your own data that have no role stay behind, unless `keep_columns` names them. So do annotators' ids.
    """
    configs = read_manifest(folder)
    if missing := [name for name in names if name not in configs]:
        raise BadInput(f"{missing[0]!r} is not built in {folder}. Run `ambi build {missing[0]}` first.")
    if not configs:
        raise BadInput(f"Nothing is built in {folder}. Run `ambi build` first, or name its folder with --folder.")
    chosen = {name: built for name, built in configs.items() if (name in names if names else all(licences(built)))}
    if not chosen:
        raise BadInput(f"No source of {', '.join(configs)} states a licence. Name the configs that you may share.")
    own = {column for built in chosen.values() for column in built["info"].get("own_columns", ())}
    if unknown := [column for column in keep_columns if column not in own]:
        raise BadInput(f"--keep-column {unknown[0]!r} is not among the columns with no role: {quoted(sorted(own))}.")
    contents: dict[str, bytes] = {}
    for name, built in chosen.items():
        chosen[name], files = _to_share(folder, name, built, keep_columns)
        contents |= files
    with hub_errors(repo_id):
        url = _commit(repo_id, chosen, contents, public)
    return Published(url, list(chosen), [] if names else [name for name in configs if name not in chosen])


def _to_share(folder: str | Path, name: str, built: Built, keep: Sequence[str]) -> tuple[Built, dict[str, bytes]]:
    """A config as the Hub will have it, and the content of its files."""
    data = read_config(folder, name, built)
    if private := [column for column in data.own_columns if column not in keep]:
        note(f"{name}: {quoted(private)} stay behind, as they have no role. --keep-column NAME sends one.")
    kept = [column for column in data.own_columns if column in keep]
    data = replace(data, rows=data.rows.drop(pl.selectors.by_name(private)), own_columns=kept, roles={})
    files = split_files(data)
    shared = built | {"files": {split: file for split, (file, _) in files.items()}, "info": data.details()}
    shared.pop("record", None)
    return shared, dict(files.values())


def _commit(repo_id: str, chosen: dict[str, Built], contents: dict[str, bytes], public: bool) -> str:
    api, repo = HfApi(), writable_repo(repo_id, public)
    present = {file.rfilename for file in repo.siblings or ()} - {".gitattributes"}
    if present and MANIFEST not in present:
        raise BadInput(f"{repo.id} holds files that `ambi publish` did not put there. Publish under another name.")
    before = {}
    if MANIFEST in present:
        before = read_manifest(
            Path(api.hf_hub_download(repo.id, MANIFEST, repo_type="dataset", revision=repo.sha)).parent
        )
    # The overlaps of a card name other configs of the folder, which may be the user's private ones.
    names = {*before, *chosen}
    chosen = {
        name: built | {"overlaps": {other: lines for other, lines in built["overlaps"].items() if other in names}}
        for name, built in chosen.items()
    }
    after = in_catalog_order(before | chosen)
    texts = {"README.md": folder_card(after, repo.id), MANIFEST: manifest_text(after)}
    texts |= {f"{name}/README.md": config_card(name, built) for name, built in chosen.items()}
    operations: list[CommitOperationAdd | CommitOperationDelete] = [
        *(CommitOperationAdd(path, text.encode()) for path, text in texts.items()),
        *(CommitOperationAdd(file, content) for file, content in sorted(contents.items())),
        *map(CommitOperationDelete, sorted(_files(before) & present - _files(after))),
    ]
    message = f"Publish {', '.join(chosen)}"
    api.create_commit(repo.id, operations, commit_message=message, repo_type="dataset", parent_commit=repo.sha)
    return f"{api.endpoint}/datasets/{repo.id}"


def _files(configs: dict[str, Built]) -> set[str]:
    return {file for built in configs.values() for file in built["files"].values()}
