"""The language of a dataset's texts."""

from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput

ENGLISH_WORDS = r"(?i)\b(the|and|of|to|you|that|it|with|are|this|have|not|be|they|she|what|from|at|my|can|is|i)\b"
ENGLISH_SHARE = 0.06
"""Those words are about a quarter of English text, and a few percent at most of other languages."""
WORDS_TO_JUDGE = 30


def language_of(data: Data) -> str:
    """The stated one, or English if they look it: English tools would measure any text without complaint."""
    if data.language:
        return data.language
    texts = data.rows["productions"].explode() if data.kind == "productions" else data.rows["utterance"]
    # Target words alone are seldom the common ones.
    if "context" in data.rows.columns and not texts.str.contains(r"\s").any():
        texts = data.rows["context"] + " " + texts if data.kind == "psychometric" else texts
    # A script written without spaces counts by its characters.
    words = int(texts.str.count_matches(r"[\p{Han}\p{Hiragana}\p{Thai}]|\p{L}+").sum())
    if words >= WORDS_TO_JUDGE and int(texts.str.count_matches(ENGLISH_WORDS).sum()) < ENGLISH_SHARE * words:
        raise BadInput(
            f"The texts of {data.name} do not look English, and distances and word frequencies depend on the language. "
            "Give its code with --language, such as de, or en if they are English after all."
        )
    return "en"
