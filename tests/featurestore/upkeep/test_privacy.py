"""Only what the user chose leaves the machine, and what is removed is in no file."""

import os
import shutil
from itertools import pairwise

import pytest

import ambiguity_nlu
from ambiguity_nlu import FeatureStore, load_data
from ambiguity_nlu.errors import AmbiError
from ambiguity_nlu.featurestore import upkeep
from ambiguity_nlu.featurestore.upkeep import remote
from tests.featurestore import filled, synthetic
from tests.mock_hub import hub  # noqa: F401

REPO = "user/features"


@pytest.fixture
def repos(hub):  # noqa: F811
    return hub.repos


def sent(repos):
    return "\n".join(filled.readable({content for files in repos[REPO].history for content in files.values()}))


def test_a_push_lists_asks_and_sends_only_what_was_chosen(ambi, repos, store, tiny, tmp_path):
    texts = [f"answer {number}" for number in range(3)]
    survey = filled.write("survey.csv", prompt=texts, email="p@example.org", source="SECRET source")
    votes = filled.write("votes.csv", text=list("aaabbb"), annotator=["SECRET x", "y", "z"] * 2, label=list("ppqqqq"))
    for data in (load_data(survey), load_data(votes)):
        store.extract_data(data, tiny("gpt2"), [1])
    store.extract_data(load_data(filled.write("private.csv", prompt=texts[:1], x="SECRET")), tiny("llama"), [1])
    store.snapshot(load_data(filled.write("unrun.csv", prompt=["SECRET, and run through no model"])))

    push = ["store", "push", REPO, "--model", tiny("gpt2")]
    refused = ambi(*push, input="n\n")
    assert (refused.exit_code, ambi(*push).exit_code) == (1, 1)
    for words in (
        "Dataset survey: 3 rows",
        "stay here: email, source",
        "5 prompts",
        "layers 1",
        "MB",
        "Nothing was sent",
    ):
        assert words in refused.stderr
    with pytest.raises(AmbiError, match="yes=True"):
        upkeep.push(store, REPO)
    assert not repos

    assert ambi(*push, input="y\n").exit_code == 0
    assert "answer 0" in sent(repos)
    assert "private" not in sent(repos)
    upkeep.push(store, REPO, yes=True)
    for secret in ("SECRET", "@example", "email", str(tmp_path.parent)):
        assert secret not in sent(repos)
    assert upkeep.pull(store, REPO).vectors == 0
    assert sorted(store.sql("SELECT name FROM snapshots").to_series()) == ["private", "survey", "unrun", "votes"]

    upkeep.pull(laptop := FeatureStore(tmp_path / "laptop"), REPO)
    assert laptop.snapshot(load_data(survey)).name == "survey"
    assert "email" in laptop.dataset("survey").rows.columns


def test_a_push_updates_the_dataset_that_it_sent_before(repos, store, tiny, tmp_path):
    for flip in (False, True, False):
        store.extract_data(load_data(filled.labelled(tmp_path / "t.csv", flip=flip, rows=4)), tiny("gpt2"), [1])
        upkeep.push(store, REPO, yes=True)
        shutil.rmtree(tmp_path / "other", ignore_errors=True)
        upkeep.pull(other := FeatureStore(tmp_path / "other"), REPO)
        assert other.sql("SELECT config, label FROM features WHERE text = 'tweet 0'").rows() == [("t", int(flip))]


def test_a_large_push_goes_in_commits_and_resumes(repos, hub, store, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setattr(remote, "COMMIT_FILES", 6)
    monkeypatch.setattr(remote, "FOLDER_FILES", 5)
    monkeypatch.setattr("ambiguity_nlu.featurestore.storage.log.FOLD", 4)
    synthetic.put(store, synthetic.register(store, layers=12), ["a", "b"])
    send = remote.Remote.send
    with monkeypatch.context() as patch, pytest.raises(AmbiError, match="goes on from there"):
        patch.setattr(remote.Remote, "send", lambda self: (send(self), hub.refuse.update({"/commit/": 400})))
        upkeep.push(store, REPO, yes=True)
    hub.refuse.clear()
    assert upkeep.pull(other := FeatureStore(tmp_path / "other"), REPO).vectors == 4
    assert upkeep.push(store, REPO, yes=True).vectors == upkeep.pull(other, REPO).vectors == 20
    assert synthetic.contents(other) == synthetic.contents(store)
    history, folders = repos[REPO].history, [os.path.dirname(name) for name in repos[REPO].files]  # noqa: PTH120
    assert max(len(old.keys() ^ new.keys()) for old, new in pairwise(history)) <= 6
    assert max(map(folders.count, folders)) == 5


def use(store, model, embedder, folder, tag):
    """Every kind of text: prompts, samples, scored texts, their embeddings, tokens and tags."""
    talks = filled.talks(folder / f"{tag}-talks.csv", tag)
    options = {"n": 2, "max_new_tokens": 4, "task": "dialogue", "embedder": embedder}
    ambiguity_nlu.variability(talks, model, store=store, **options)
    words = filled.write(folder / f"{tag}-words.csv", word=[tag, "words", "in", "a", "row"], rt=[1, 2, 3, 4, 5])
    ambiguity_nlu.surprisal(words, model, store=store, level="word")


def test_a_removed_dataset_is_in_no_file_after_compact(ambi, store, tiny, tmp_path):
    use(store, tiny("gpt2"), tiny("bert"), tmp_path, "public")
    before = filled.counts(store)
    use(store, tiny("gpt2"), tiny("bert"), tmp_path, "SECRET")
    filled.probe(store, filled.labelled(tmp_path / "SECRET-tweets.csv", "SECRET"), tiny("gpt2"))
    names = ["SECRET-talks", "SECRET-words", "SECRET-tweets"]
    store.extract(["Said twice: SECRET words in a row"], tiny("gpt2"), [1])
    upkeep.compact(store)
    newest = max((store.folder.tables / "examples").iterdir())
    for left in ("set-aside/tables/examples/old.parquet", "incoming/killed.parquet", "incoming/pull/store.json"):
        (store.path / left).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(newest, store.path / left)

    assert "It has: SECRET-talks" in ambi("store", "remove", "--dataset", "typo").stderr
    assert ambi("store", "remove", *(f"--dataset={name}" for name in names), input="y\n").exit_code == 0
    assert ambi("store", "compact").exit_code == 0
    assert "SECRET" not in filled.on_disk(store)
    assert filled.counts(store) == before
    assert upkeep.verify(store).is_empty()


def test_a_removed_model_takes_the_datasets_that_only_it_saw(store, tiny, tmp_path):
    shared = load_data(filled.write(tmp_path / "shared.csv", prompt=["both"]))
    store.extract_data(shared, tiny("llama"), [1])
    before = filled.counts(store)
    store.extract_data(shared, tiny("gpt2"), [1])
    store.extract_data(load_data(filled.write(tmp_path / "own.csv", prompt=["both", "SECRET"])), tiny("gpt2"), [1])
    talks = filled.talks(tmp_path / "talks.csv", "SECRET")
    ambiguity_nlu.variability(
        talks, tiny("gpt2"), store=store, n=2, max_new_tokens=4, task="dialogue", distance="lexical-1"
    )
    upkeep.remove(store, model=tiny("gpt2"))
    upkeep.compact(store)
    assert "SECRET" not in filled.on_disk(store)
    assert filled.counts(store) == before


def test_a_text_that_another_dataset_has_stays_and_options_narrow_a_removal(store, tiny, tmp_path, capsys):
    for name, prompts in (("one", ["a", "both"]), ("two", ["b", "both"])):
        for model in ("gpt2", "llama"):
            store.extract_data(load_data(filled.write(tmp_path / f"{name}.csv", prompt=prompts)), tiny(model), [1, 2])

    def left():
        return dict(store.sql("SELECT prompt, count(*) FROM activations GROUP BY 1").rows())

    upkeep.remove(store, dataset="one", model=tiny("gpt2"), layers=[1])
    assert left() == {"a": 3, "b": 4, "both": 4}
    upkeep.remove(store, dataset="one", model=tiny("gpt2"))
    assert (left()["a"], len(store.sql("FROM snapshots"))) == (2, 2)
    upkeep.remove(store, dataset="one")
    assert left() == {"b": 4, "both": 4}
    assert "also in two" in capsys.readouterr().err
    assert store.sql("SELECT DISTINCT config FROM features").item() == "two"


def test_a_repair_never_brings_removed_text_back(store, tiny, tmp_path):
    store.extract_data(load_data(filled.write(tmp_path / "own.csv", prompt=["SECRET"])), tiny("gpt2"), [1])
    upkeep.remove(store, dataset="own")
    max((store.folder.tables / "keys").iterdir()).unlink()
    upkeep.verify(store, repair=True)
    assert store.sql("FROM activations").is_empty()
