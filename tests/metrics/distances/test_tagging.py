import pytest
import spacy
from hypothesis import given, settings
from hypothesis import strategies as st

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.compute.counts import Counts
from ambiguity_nlu.metrics.distances import hanta, tagging


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en", "The dog has eaten two bones.", "DET NOUN AUX VERB NUM NOUN PUNCT"),
        ("en", "She has a dog, and it doesn’t bark!", "PRON VERB DET NOUN PUNCT CCONJ PRON AUX PART VERB PUNCT"),
        ("de", "Einige Firmen haben bisher vorsichtig reagiert.", "DET NOUN AUX ADV ADV VERB PUNCT"),
    ],
)
def test_english_and_german_work_after_a_plain_install(store, language, text, expected):
    assert tagging.tags(store, [text], language).to_list() == [expected.split()]


def test_tokens_keep_punctuation_and_drop_white_space(store):
    assert tagging.tokens(store, ["Don't  go,\nJo.", " ", ""], "en").to_list() == [
        ["Do", "n't", "go", ",", "Jo", "."],
        [],
        [],
    ]


def test_each_distinct_text_is_tagged_once_under_the_taggers_identity(store, monkeypatch):
    first = tagging.tags(store, ["It rains.", "", "It rains."], "en")
    assert store.counts == Counts(2, 0)
    monkeypatch.setattr(hanta, "tagger", None)
    assert tagging.tags(store, ["", "It rains."], "en").to_list() == first.to_list()[1:]
    assert store.counts == Counts(2, 2)
    assert store.sql("SELECT DISTINCT tagger FROM tagged").item() == tagging.tagger_identity("hanta", "en")


def test_an_unsupported_language_is_refused_for_tags_but_has_tokens(store):
    assert tagging.tokens(store, ["L'eau coule."], "fr").to_list() == [["L'", "eau", "coule", "."]]
    with pytest.raises(BadInput, match=r"knows en and de, not 'fr'.*--tagger"):
        tagging.tags(store, ["L'eau coule."], "fr")
    with pytest.raises(BadInput, match="cannot tokenise the language 'klingon'"):
        tagging.tokens(store, ["Qapla'"], "klingon")


def save_pipeline(folder, tag):
    pipeline = spacy.blank("en")
    if tag:
        pipeline.add_pipe("attribute_ruler").add([[{}]], {"POS": tag})
    pipeline.to_disk(folder)
    return str(folder)


def test_a_spacy_pipeline_is_used_by_name_and_a_changed_one_is_not_served_old_tags(store, tmp_path):
    for tag in ("NOUN", "VERB"):
        assert tagging.tags(store, ["a  b"], "en", save_pipeline(tmp_path / "mine", tag)).to_list() == [[tag, tag]]


def test_no_other_tagger_stands_in_for_an_unusable_one(store, tmp_path):
    with pytest.raises(BadInput, match="spacy download en_core_web_none"):
        tagging.tags(store, ["a"], "en", "en_core_web_none")
    with pytest.raises(BadInput, match="assigns no part-of-speech"):
        tagging.tags(store, ["a"], "en", save_pipeline(tmp_path / "blank", None))
    with pytest.raises(BadInput, match="is for 'en'"):
        tagging.tags(store, ["a"], "de", save_pipeline(tmp_path / "english", "NOUN"))


def test_weights_in_the_working_folder_are_not_unpickled(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "morphmodel_en.pgz").write_text("not HanTa's")
    assert hanta.tagger("en")(["the", "dog"]) == ["DET", "NOUN"]


@pytest.fixture(scope="module", params=["en", "de"])
def tag(request):
    return hanta.tagger(request.param)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.text(min_size=1, max_size=6) | st.just("x" * 5000), max_size=6))
def test_any_tokens_get_one_tag_each(tag, tokens):
    tags = tag(tokens)
    assert len(tags) == len(tokens)
    assert set(tags) <= set(spacy.parts_of_speech.IDS)
