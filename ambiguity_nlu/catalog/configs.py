"""The configs that can be built."""

from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Literal

from ambiguity_nlu.catalog.corpora import CORPORA
from ambiguity_nlu.data import Kind
from ambiguity_nlu.errors import BadInput

DEFAULT_CONFIG = "snli"
DEFAULT_FOLDER = "ambiguity-nlu"
VALIDATION_SHARE = 0.08
ALL = "-all"
"""After the name of a config that leaves items out, it names the config of every item."""


@dataclass(frozen=True)
class Config:
    kind: Kind
    task: str
    builder: str
    """`module.function` in builders/corpora."""
    corpora: tuple[str, ...]
    rows: int | None
    """Under the default options; None where the source is too large to have been counted."""
    description: str
    notes: tuple[str, ...] = ()
    """What a reader must know, shown on the card and beside results."""
    keeps: Literal["decided", "gold", "all"] = "decided"
    """Which items of an ambiguity corpus: the clear and ambiguous, balanced; those with a gold label; or all."""
    validation_share: float = VALIDATION_SHARE

    @property
    def large(self) -> bool:
        return any(CORPORA[name].large for name in self.corpora)


_CONFOUNDED = (
    "These are the released splits, unchanged, for comparison with the paper. They are confounded: clear pairs come "
    "from one corpus and ambiguous pairs from both SNLI and MNLI, so a probe can score by telling the corpora apart. "
    "Use `snli` or `mnli-lite` for new results."
)
_OFFENSIVE = "Many of these texts are offensive."
_RELEASE = ("park-kim", "snli", "mnli-gold", "chaosnli")

# fmt: off
CONFIGS = {
    "sample": Config(
        "ambiguity", "nli", "sample.sample", ("sample",), 300,
        "Model-labelled NLI pairs that ship with the package, each with its set of plausible labels.",
        ("`sample` is model-labelled: a language model wrote and labelled it. It is for trying the tools out.",),
        validation_share=0.24,  # The usual share of so few rows is too small to choose a layer on.
    ),
    "snli": Config(
        "ambiguity", "nli", "snli.snli", ("snli", "chaosnli"), 3686,
        "SNLI development and test pairs, labelled by their five votes, or by ChaosNLI's hundred where it has them.",
    ),
    "snli-unfiltered": Config(
        "ambiguity", "nli", "snli.snli", ("snli", "chaosnli"), 19650,
        "Every pair behind `snli` that has a gold label, unbalanced; `label` is null where the votes decide nothing.",
        keeps="gold",
    ),
    "mnli": Config(
        "ambiguity", "nli", "mnli.mnli", ("mnli", "chaosnli"), None,
        "MultiNLI development pairs, labelled by their five votes, or by ChaosNLI's hundred where it has them.",
    ),
    "mnli-lite": Config(
        "ambiguity", "nli", "park_kim.mnli_lite", _RELEASE, 3556,
        "The MultiNLI pairs of Park and Kim's release, with its labels, split afresh. Needs no large download.",
    ),
    "goemotions": Config(
        "ambiguity", "sentiment", "goemotions.goemotions", ("goemotions",), 4656,
        "Reddit comments, ambiguous where their emotion labels span several sentiments.",
    ),
    "chaosnli-snli": Config(
        "ambiguity", "nli", "chaosnli.snli", ("chaosnli", "snli"), 576, "SNLI pairs with a hundred votes each.",
    ),
    "chaosnli-mnli": Config(
        "ambiguity", "nli", "chaosnli.mnli", ("chaosnli", "mnli-gold"), 504,
        "MultiNLI pairs with a hundred votes each.",
    ),
    "chaosnli-alphanli": Config(
        "ambiguity", "abduction", "chaosnli.alphanli", ("chaosnli",), 182,
        "Abductive NLI stories with a hundred votes each on which of two hypotheses explains them.",
    ),
    "ambient": Config(
        "ambiguity", "nli", "ambient.ambient", ("ambient",), 1158,
        "NLI pairs with a label for each reading of an ambiguous sentence.",
    ),
    "md-agreement": Config(
        "ambiguity", "offensiveness", "md_agreement.md_agreement", ("md-agreement",), 10753,
        "Tweets with five votes on whether they are offensive, each with its annotator's id, in LeWiDi's splits.",
        (_OFFENSIVE,), keeps="all",
    ),
    "popquorn": Config(
        "ambiguity", "offensiveness", "popquorn.popquorn", ("popquorn",), 1500,
        "Reddit comments with five to ten ratings of offensiveness from 1 to 5, each with its annotator's id.",
        (_OFFENSIVE,), keeps="all",
    ),
    "varierr": Config(
        "ambiguity", "nli", "varierr.varierr", ("varierr",), 500,
        "MultiNLI pairs with the labels that four annotators gave and then upheld.", keeps="all",
    ),
    "varierr-round-1": Config(
        "ambiguity", "nli", "varierr.first_round", ("varierr",), 500,
        "The pairs of `varierr` with every label that its annotators first gave, errors included.", keeps="all",
    ),
    "paper-snli": Config(
        "ambiguity", "nli", "park_kim.snli", _RELEASE, 5372, "Park and Kim's SNLI set, as released.", (_CONFOUNDED,),
    ),
    "paper-mnli": Config(
        "ambiguity", "nli", "park_kim.mnli", _RELEASE, 6004, "Park and Kim's MNLI set, as released.", (_CONFOUNDED,),
    ),
    "paper-goemotions": Config(
        "ambiguity", "sentiment", "park_kim.goemotions", ("park-kim", "goemotions"), 4674,
        "Park and Kim's GoEmotions set, as released.",
    ),
    "wmt14-en-de": Config(
        "productions", "translation", "wmt14.wmt14", ("wmt14",), 500,
        "English news sentences with ten German translations each.",
    ),
    "asset": Config(
        "productions", "simplification", "asset.asset", ("asset",), 2359, "Sentences with ten simplifications each.",
    ),
    "dailydialog-pp": Config(
        "productions", "dialogue", "dailydialog_pp.dailydialog_pp", ("dailydialog-pp",), 2170,
        "Dialogue contexts with five responses each.",
    ),
    "writingprompts": Config(
        "productions", "story", "writingprompts.writingprompts", ("writingprompts",), None,
        "Story prompts with at least five stories each.",
    ),
    "switchboard": Config(
        "psychometric", "dialogue", "dialogue_ratings.switchboard", ("switchboard",), 100,
        "Acceptability ratings of ten responses to each of ten spoken dialogue contexts.",
    ),
    "dailydialog": Config(
        "psychometric", "dialogue", "dialogue_ratings.dailydialog", ("dailydialog",), 100,
        "Acceptability ratings of ten responses to each of ten written dialogue contexts.",
    ),
    "clasp": Config(
        "psychometric", "text", "clasp.clasp", ("clasp",), 500,
        "Acceptability ratings, given in context, of Wikipedia sentences and their round-trip translations.",
    ),
    "provo": Config(
        "psychometric", "text", "reading_times.provo", ("provo",), 136, "Eye-tracked reading times, by sentence.",
    ),
    "brown": Config(
        "psychometric", "text", "reading_times.brown", ("brown",), 450, "Self-paced reading times, by sentence.",
    ),
    "ucl": Config(
        "psychometric", "next-word", "word_corpora.ucl", ("ucl",), 1931,
        "Sentences, a word a row, with cloze probabilities, predictability ratings, reading times and EEG.",
        ("Each sentence's first word has no measures, and its last has no full stop, as in the published surprisals.",),
    ),
    "natural-stories": Config(
        "psychometric", "next-word", "word_corpora.natural_stories", ("natural-stories",), 10256,
        "The text of ten stories, a word a row, without their reading times.",
    ),
}
# fmt: on

_ITEMS = {"snli": 19998, "mnli": None, "mnli-lite": 4780, "goemotions": 47344, "ambient": 1645}
_ITEMS |= {"chaosnli-snli": 1514, "chaosnli-mnli": 1599, "chaosnli-alphanli": 1532}
WHOLE = {
    name + ALL: replace(
        CONFIGS[name], rows=rows, keeps="all", description=f"Every item behind `{name}`, undecided or not, unbalanced."
    )
    for name, rows in _ITEMS.items()
}
"""The configs of every item. They are built only by name."""
CONFIGS |= WHOLE


def whole_name(name: str) -> str:
    """The config that has every item behind this one."""
    whole = name.removesuffix("-unfiltered") + ALL
    return whole if whole in WHOLE else name


def config(name: str) -> Config:
    if name not in CONFIGS:
        close = get_close_matches(name, CONFIGS, n=1)
        hint = f"Did you mean {close[0]!r}? " if close else ""
        raise BadInput(f"There is no config or file named {name!r}. {hint}`ambi catalog list` shows the configs.")
    return CONFIGS[name]
