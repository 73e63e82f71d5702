# ruff: noqa: F811
import json
from pathlib import Path

import datasets
import polars as pl
import pytest

from ambiguity_nlu.api.load_data import load_data
from ambiguity_nlu.builders.manifest import MANIFEST
from tests.mock_hub import Repo, hub  # noqa: F401

REPO = "user/ambiguity-nlu"


@pytest.fixture
def built(ambi, hub, monkeypatch, tmp_path):
    """The Hub, with `sample` and an unlicensed `secret` built in the working folder, and `datasets` pointed at it."""
    ambi("build", "sample")
    load_data("sample").rows.select("premise", "hypothesis", "label_set", split=pl.lit("train")).write_ndjson(
        "secret.jsonl"
    )
    ambi("build", "secret.jsonl")
    settings = {"HF_ENDPOINT": hub.url, "USE_PARQUET_EXPORT": False, "HF_UPDATE_DOWNLOAD_COUNTS": False}
    for name, value in (settings | {"HF_DATASETS_CACHE": tmp_path / "hf", "HF_HUB_OFFLINE": False}).items():
        monkeypatch.setattr(datasets.config, name, value)
    return hub


def published(hub):
    return list(json.loads(hub.repos[REPO].files[MANIFEST])["configs"])


def test_one_private_commit_that_the_stock_library_loads(ambi, built):
    result = ambi("publish", REPO)
    repo = built.repos[REPO]
    assert (repo.private, repo.commits, published(built)) == (True, 1, ["sample"])
    assert "no licence: secret" in result.stderr
    assert not any(b"secret" in content or "secret" in path for path, content in repo.files.items())
    assert f'load_dataset("{REPO}", "sample")' in repo.files["README.md"].decode()
    wanted = load_data("sample").rows.filter(split="test").drop("split").to_dicts()
    assert datasets.load_dataset(REPO, "sample", split="test").to_list() == wanted
    assert list(datasets.load_dataset(REPO, "sample", split="test", streaming=True)) == wanted
    assert load_data(f"hf:{REPO}:sample", kind="ambiguity").rows["label"].sum() == 150


def test_publishing_again_keeps_other_configs_and_drops_old_files(ambi, built):
    ambi("publish", "ambiguity-nlu")
    ambi("publish", REPO)
    assert built.repos[REPO].commits == 1
    ambi("publish", REPO, "secret")
    ambi("build", "sample", "--seed", 1)
    ambi("publish", REPO)
    assert published(built) == ["sample", "secret"]
    local = {path.relative_to("ambiguity-nlu").as_posix() for path in Path("ambiguity-nlu").rglob("*.parquet")}
    assert {path for path in built.repos[REPO].files if path.endswith(".parquet")} == {
        path for path in local if "/annotations-" not in path
    }


def test_columns_with_no_role_and_annotators_stay_behind(ambi, built):
    rows = [{"text": f"t{n // 2}", "rater": f"kim{n % 2}", "label": "ab"[n % 3 > 0]} for n in range(40)]
    pl.DataFrame(rows).with_columns(email=pl.lit("me@example.org"), topic=pl.lit("tea")).write_csv("mine.csv")
    ambi("build", "mine.csv")
    assert "'email' stay behind" in ambi("publish", REPO, "mine", "--keep-column", "topic").stderr
    files = built.repos[REPO].files
    sent = pl.concat(pl.read_parquet(content) for path, content in files.items() if path.endswith(".parquet"))
    assert ("topic" in sent.columns, "email" in sent.columns, "kim0" in sent.write_json()) == (True, False, False)
    assert b"email" not in files[MANIFEST] + files["mine/README.md"]
    assert "not among the columns" in ambi("publish", REPO, "mine", "--keep-column", "topics").stderr


def test_a_public_repository_needs_asking(ambi, built):
    assert ambi("publish", REPO, "--public").exit_code == 0
    assert not built.repos[REPO].private
    assert "Pass --public" in ambi("publish", REPO, "secret").stderr
    assert published(built) == ["sample"]


@pytest.mark.parametrize("file", ["data.csv", "README.md"])
def test_someone_elses_files_are_not_overwritten(ambi, built, file):
    built.repos[REPO] = Repo(private=True, history=[{file: b"Years of work"}])
    assert "did not put there" in ambi("publish", REPO).stderr
    assert built.repos[REPO].commits == 0


def test_failures_give_one_message_and_no_commit(ambi, built, monkeypatch):
    assert "`ambi build asset`" in ambi("publish", REPO, "asset").stderr
    assert "cannot take" in ambi("publish", "a/b/c").stderr
    built.refuse = {"commit": 500}
    assert "Nothing was published" in ambi("publish", REPO).stderr
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    assert "hf auth login" in ambi("publish", REPO).stderr
    assert built.repos[REPO].commits == 0
