import polars as pl
import pytest

from ambiguity_nlu import load_data
from ambiguity_nlu.errors import BadInput


def read(columns, kind="psychometric", **roles):
    return load_data(pl.DataFrame(columns), kind=kind, columns=roles)


def test_repeated_words_are_items_of_their_own():
    data = read({"word": ["the", "cat", "the"], "zone": [1, 2, 3], "story": 7, "rt": [3, 4, 5]}, position="zone")
    assert data.rows.select("word", "position", "response").rows() == [("the", 1, 3), ("cat", 2, 4), ("the", 3, 5)]


def test_each_participant_reads_the_words_in_the_order_of_their_rows():
    data = read(
        {"word": ["so", "so", "so", "so"], "participant": list("aabb"), "rt": [1, 2, None, 4], "trial": range(4)}
    )
    assert data.rows["judgements"].to_list() == [[1], [2, 4]]
    assert data.rows["participants"].to_list() == [["a"], ["a", "b"]]
    assert (data.left_out, data.table["trial"].to_list()) == ({"blank times": 1}, [0, 1, 2, 3])


def test_passages_that_are_not_told_apart_are_refused():
    columns = {"word": ["A", "dog", "No", "cat"], "position": [1, 2, 1, 2], "item": [1, 1, 2, 2]}
    with pytest.raises(BadInput, match=r"row 1 and row 3 are both at position 1.*--column passage=NAME"):
        read(columns)
    assert read(columns, passage="item").rows["id"].to_list() == ["1:1", "1:2", "2:1", "2:2"]
    with pytest.raises(BadInput, match="row 2, column 'position': a position is a whole number"):
        read(columns | {"position": [1.0, 1.5, 2, 3]})


@pytest.mark.parametrize("first", [0, 1])
def test_a_column_of_sentences_gives_the_words_that_have_no_row(first):
    columns = {"word": ["far.", "ran"], "position": [2 + first, 1 + first], "sentence": "She ran far."}
    assert read(columns).rows["context"].to_list() == ["She ran", "She"]


def test_a_word_of_interest_beside_a_rated_sentence_is_only_a_column():
    data = read({"sentence": ["A bat flew.", "A bat broke."], "word": "bat", "rating": [4, 5]})
    assert (data.roles["utterance"], data.own_columns) == (["sentence"], ["word"])


def test_productions_keep_their_columns_and_count_blanks():
    columns = {"source": ["a", "b"], "ref1": ["x", "y"], "ref2": ["z", None], "domain": ["news", "web"]}
    data = read(columns, "productions")
    assert data.rows.select("productions", "domain").rows() == [(["x", "z"], "news"), (["y"], "web")]
    assert (data.roles, data.left_out) == (
        {"context": ["source"], "productions": ["ref1", "ref2"]},
        {"blank productions": 1},
    )
