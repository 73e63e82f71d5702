import shutil

import pytest

from ambiguity_nlu import FeatureStore, load_data
from ambiguity_nlu.errors import AmbiError, BadInput, DamagedStore
from ambiguity_nlu.featurestore import upkeep
from ambiguity_nlu.featurestore.storage.tables.core import KEYS
from tests.featurestore import synthetic
from tests.mock_hub import Repo, hub  # noqa: F401

REPO = "user/features"


@pytest.fixture
def remote(hub, store):  # noqa: F811
    for name in ("first", "second"):
        synthetic.put(store, synthetic.register(store, name), [f"{name} {number}" for number in range(5)])
    return hub


@pytest.fixture
def colleague(tmp_path):
    return FeatureStore(tmp_path / "colleague")


def downloads(remote):
    return [path for method, path in remote.requests if method == "GET" and path.endswith(".safetensors")]


def test_push_and_pull_move_only_what_is_missing(remote, store, colleague):
    first = synthetic.register(store, "first")
    assert upkeep.push(store, REPO, [first.id], "1-2", yes=True).vectors == 10
    assert remote.repos[REPO].private
    assert upkeep.push(store, REPO, yes=True).vectors == 30
    upkeep.compact(store, 0)
    assert upkeep.push(store, REPO, yes=True).vectors == 0
    assert remote.repos[REPO].commits == 2
    assert not downloads(remote)

    assert upkeep.pull(colleague, REPO, [first.id], [2]).vectors == 5
    assert len(downloads(remote)) == 1
    assert upkeep.pull(colleague, REPO).vectors == 35
    assert upkeep.pull(colleague, REPO).vectors == 0
    assert len(downloads(remote)) == 8
    assert synthetic.contents(colleague) == synthetic.contents(store)
    assert not list(colleague.folder.incoming.iterdir())


def test_a_colleague_probes_without_the_model_and_gets_no_other_data(ambi, remote, store, colleague, tiny, tmp_path):
    model = shutil.copytree(tiny("gpt2"), tmp_path / "model")
    ambi("extract", "sample", "--model", model)
    store.extract_data(load_data(["a private prompt"]), tiny("llama"))
    assert ambi("store", "push", REPO, "--model", model, "--layers", "2", "--yes").exit_code == 0
    shutil.rmtree(model)
    assert ambi("store", "pull", REPO, "--store", colleague.path).exit_code == 0
    assert colleague.sql("SELECT DISTINCT config FROM stored.examples").rows() == [("sample",)]
    result = ambi(
        "probe",
        "sample",
        "--model",
        "local/model",
        "--layers",
        "2",
        "--store",
        colleague.path,
    )
    assert result.exit_code == 0
    assert "0 computed" in result.stderr


def test_nothing_goes_to_a_public_or_foreign_repository_unasked(remote, store):
    remote.repos[REPO] = Repo(private=False)
    with pytest.raises(BadInput, match="--public"):
        upkeep.push(store, REPO, yes=True)
    remote.repos[REPO].files["data.csv"] = b"theirs"
    with pytest.raises(BadInput, match="holds other files"):
        upkeep.push(store, REPO, public=True, yes=True)
    assert remote.repos[REPO].commits == 0


def test_a_refused_commit_or_an_unknown_repository_is_a_clear_error(remote, store, colleague):
    remote.refuse["/commit/"] = 412
    with pytest.raises(AmbiError, match="412"):
        upkeep.push(store, REPO, yes=True)
    for name, message in [(REPO, "holds no store"), ("user/typo", "Check the name")]:
        with pytest.raises(AmbiError, match=message):
            upkeep.pull(colleague, name)


def test_names_in_a_repository_never_become_paths(remote, store, colleague, tmp_path):
    upkeep.push(store, REPO, yes=True)
    names = ["../outside.py", "tables/keys/../../../outside.py", "segments/outside.py", "tables/outside.py/a.parquet"]
    remote.repos[REPO].files.update(dict.fromkeys(names, b"raise SystemExit"))
    assert upkeep.pull(colleague, REPO).vectors == 40
    assert not [path for _, path in remote.requests if "outside" in path]
    assert not list(tmp_path.rglob("outside*"))


@pytest.mark.parametrize("suffix", [".safetensors", ".parquet"])
def test_altered_files_are_not_copied(remote, store, colleague, suffix):
    upkeep.push(store, REPO, yes=True)
    files = remote.repos[REPO].files
    files.update({name: data[:-9] + b"\x7f" * 9 for name, data in files.items() if name.endswith(suffix)})
    with pytest.raises(DamagedStore, match="Nothing unsound was copied"):
        upkeep.pull(colleague, REPO)
    assert not synthetic.contents(colleague)


@pytest.mark.parametrize("forgery", ["'another prompt' AS prompt", "-1 AS row", "10**9 AS tokens", "'..' AS model_id"])
def test_forged_keys_are_not_copied(remote, store, colleague, forgery):
    with store.cursor() as connection:
        store.log(KEYS).replace(connection, f"SELECT * REPLACE ({forgery}) FROM {store.log(KEYS).query()}")
    with pytest.raises(DamagedStore):
        upkeep.merge(colleague, store.path)
    assert not synthetic.contents(colleague)
