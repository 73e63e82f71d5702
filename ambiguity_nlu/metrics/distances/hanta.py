"""The default tagger: HanTa, which ships its own weights, with its tags turned into Universal Dependencies' UPOS."""

import functools
import unicodedata
from collections.abc import Callable, Sequence
from importlib.resources import files

RULES = 1
"""Part of the tagger's identity in the store. Raise it when anything here changes a tag."""
WORD_END = 24
"""HanTa's time on an unknown word is quadratic in its length, and only its ending tells its class."""


def _by_tag(**tags_of_upos: str) -> dict[str, str]:
    return {tag: upos for upos, tags in tags_of_upos.items() for tag in tags.split()}


CLAWS5 = _by_tag(
    ADJ="AJ0 AJC AJS ORD",
    ADP="PRP PRF AVP IN",
    ADV="AV0",
    AUX="VBB VBD VBG VBI VBN VBZ VM0",
    CCONJ="CJC",
    DET="AT0 DT0",
    INTJ="ITJ",
    NOUN="NN NN0 NN1 NN2 ZZ0",
    NUM="CRD",
    PART="POS TO0 XX0",
    PRON="DPS DTQ EX0 PNI PNP PNQ PNX",
    PROPN="NP0",
    SCONJ="CJS CJT AVQ",
    VERB="VVB VVD VVG VVI VVN VVZ VDB VDD VDG VDI VDN VDZ VHB VHD VHG VHI VHN VHZ",
)
STTS = _by_tag(
    ADJ="ADJ(A)",
    ADP="APPR APPRART APPO APZR KOKOM PTKVZ",
    ADV="ADV ADJ(D) PROAV PWAV",
    AUX="VA(FIN) VA(IMP) VA(INF) VA(PP) VM(FIN) VM(INF) VM(PP)",
    CCONJ="KON",
    DET="ART PDAT PIAT PPOSAT PRELAT PWAT",
    INTJ="ITJ",
    NOUN="NN NNA NNI TRUNC",
    NUM="CARD",
    PART="PTKA PTKANT PTKNEG PTKZU",
    PRON="PDS PIS PPER PPOSS PRELS PRF PWS",
    PROPN="NE",
    SCONJ="KOUI KOUS",
    VERB="VV(FIN) VV(IMP) VV(INF) VV(IZU) VV(PP)",
)
LANGUAGES = {"en": ("morphmodel_en.pgz", CLAWS5), "de": ("morphmodel_ger.pgz", STTS)}

# HanTa was trained on straight quotes.
_STRAIGHT = str.maketrans("‘’“”„«»", '\'\'"""""')


def tagger(language: str) -> Callable[[Sequence[str]], list[str]]:
    """A function from one text's tokens to their UPOS tags."""
    from HanTa.HanoverTagger import HanoverTagger

    weights, upos = LANGUAGES[language]
    # Given a bare name, HanTa would unpickle a file of that name from the working folder.
    model = HanoverTagger(str(files("HanTa") / weights))
    model.analyze_forward = functools.cache(model.analyze_forward)

    def tag(tokens: Sequence[str]) -> list[str]:
        words = [(t if len(t) <= WORD_END else t[0] + t[1 - WORD_END :]).translate(_STRAIGHT) for t in tokens]
        native = model.tag_sent(words, taglevel=0)
        tags = [_mark(token) or upos.get(tag, "X") for token, tag in zip(tokens, native, strict=True)]
        if language == "en":
            _refine_english(tokens, native, tags)
        return tags

    return tag


@functools.lru_cache(maxsize=1 << 16)
def _mark(token: str) -> str | None:
    """The tag of a token that has no letter or digit."""
    if any(character.isalnum() for character in token):
        return None
    return "SYM" if unicodedata.category(token[0]).startswith("S") else "PUNCT"


def _refine_english(tokens: Sequence[str], native: list[str], tags: list[str]) -> None:
    """What UPOS tells apart and CLAWS5 does not: auxiliary "have" and "do", "this" alone, a noun that is in a name."""
    for position, tag in enumerate(native):
        if tag.startswith(("VH", "VD")):
            following = next((t for t in native[position + 1 :] if t not in ("AV0", "XX0", "PNP")), "")
            if following.startswith("V") or native[position + 1 : position + 2] == ["XX0"]:
                tags[position] = "AUX"
        elif tag == "DT0" and tags[position + 1 : position + 2] in (["AUX"], ["VERB"], ["ADP"], ["PUNCT"], []):
            tags[position] = "PRON"
        elif tags[position] == "NOUN" and position and tags[position - 1] != "PUNCT" and tokens[position].istitle():
            tags[position] = "PROPN"
