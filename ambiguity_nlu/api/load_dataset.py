"""`load_dataset`, from any folder."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from ambiguity_nlu.api.build import build
from ambiguity_nlu.builders.manifest import read_manifest
from ambiguity_nlu.builders.sources import cache_folder
from ambiguity_nlu.catalog.configs import DEFAULT_CONFIG, DEFAULT_FOLDER, config
from ambiguity_nlu.checks import checked


@checked
def load_dataset(
    path: str = DEFAULT_FOLDER, name: str | None = None, *, split: Any = None, streaming: bool = False, **stock: Any
) -> Any:
    """`datasets.load_dataset`, which also knows "ambiguity-nlu" wherever it is called, and builds what is missing.

    A config comes from ./ambiguity-nlu where `ambi build` put it there, and otherwise from the user's cache folder.
    Any other `path`, and any other keyword, goes to the stock function as it is.
    """
    import datasets

    if path == DEFAULT_FOLDER:
        name = name or DEFAULT_CONFIG
        if name not in read_manifest(path):
            config(name)
            # A new version may build other rows. The last name is what `datasets` calls the dataset.
            folder = cache_folder() / "built" / version("ambiguity-nlu") / DEFAULT_FOLDER
            built = read_manifest(folder).get(name)
            if not built or not all(Path(folder, file).is_file() for file in built["files"].values()):
                build([name], folder)
            path = str(folder)
    return datasets.load_dataset(path, name, split=split, streaming=streaming, **stock)
