import os
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner

from ambiguity_nlu import FeatureStore
from ambiguity_nlu.cli import main
from ambiguity_nlu.data import Data


@pytest.fixture(autouse=True)
def _own_store(tmp_path, monkeypatch):
    """No test can reach the user's real store."""
    monkeypatch.setenv("AMBI_STORE", str(tmp_path / "store"))
    monkeypatch.setenv("AMBI_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def store(tmp_path):
    return FeatureStore(tmp_path / "store")


@pytest.fixture(scope="session")
def sources():
    if not os.environ.get("AMBI_SOURCES"):
        pytest.skip("AMBI_SOURCES is not set")
    return SOURCES


@pytest.fixture(scope="session")
def oracles(sources):
    folder = sources.parent / "oracles"
    if not folder.is_dir():
        pytest.skip("the authors' per-item values are not beside AMBI_SOURCES")
    return folder


SOURCES = Path(os.environ.get("AMBI_SOURCES", "")).resolve()
if os.environ.get("AMBI_SOURCES"):
    os.environ["AMBI_SOURCES"] = str(SOURCES)  # Tests change the working folder.


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """`tiny("gpt2", n_layer=1)` is the folder of a tiny random model. Copy it before changing it."""
    from tests.tiny_models import save_tiny

    folders = {}

    def folder(architecture, **config):
        key = repr((architecture, config))
        if key not in folders:
            folders[key] = str(save_tiny(tmp_path_factory.mktemp(architecture), architecture, **config))
        return folders[key]

    return folder


@pytest.fixture
def ambi(tmp_path, monkeypatch):
    """Run the CLI in an empty folder, on the `store` fixture's store. A traceback fails the test."""
    (tmp_path / "work").mkdir(exist_ok=True)
    monkeypatch.chdir(tmp_path / "work")
    return lambda *args, **options: CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False, **options)


@pytest.fixture
def dialogues():
    rows = {
        "id": ["a", "b", "c"],
        "split": ["validation", "validation", "test"],
        "context": ["Hi.\nHello!", "Is {this} 100% 'it'?", "Tea?"],
        "productions": [["How are you?", "Hey."], ["Yes.", "No."], ["Please.", "Coffee."]],
        "producer": "human",
    }
    return Data("talks", "productions", pl.DataFrame(rows), task="dialogue", language="en")
