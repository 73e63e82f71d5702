import pytest

from ambiguity_nlu import Rules, agreement


@pytest.mark.parametrize(
    ("votes", "options", "words"),
    [
        (list("aab"), {}, "a second label has two votes in five"),
        (list("aab"), {"rules": Rules(dissent=3, ambiguous_below=0.5)}, "has 3 votes or its top label has under 50%"),
        (list("ab" * 15), {}, "top label has over 80%"),
        ([1, 2, 5], {"scale": "interval", "columns": {"votes": "votes"}}, "at most 12.5% of the scale"),
    ],
)
def test_a_report_states_the_rule_that_was_used(tmp_path, votes, options, words):
    agreement([{"text": text, "votes": votes} for text in "xy"], report=tmp_path / "r.html", **options)
    assert words in (tmp_path / "r.html").read_text()
