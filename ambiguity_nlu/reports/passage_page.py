"""The surprisal report for words in running text: its distribution, one passage close up, and the extremes."""

import polars as pl

from ambiguity_nlu.reports.page import COLORS, Chart, Section, figure

SHOWN_WORDS = 40
EXTREMES = 10


def passage_sections(words: pl.DataFrame, unit: str) -> list[Section]:
    """`words` has `passage`, `position`, `word`, `surprisal` and `entropy`."""
    scored = words.drop_nulls("surprisal")
    if scored.is_empty():
        return []
    return [
        Section("Overview", [_overview(scored, unit), _opening(words, unit)]),
        Section(
            "The most surprising words", [scored.top_k(EXTREMES, by="surprisal").sort("surprisal", descending=True)]
        ),
    ]


def _overview(words: pl.DataFrame, unit: str) -> Chart:
    size = 20 if words.height < 300 else 4
    with figure() as drawn:
        left, right = drawn.subplots(1, 2)
        left.hist(words["surprisal"], bins=40)
        left.set(xlabel=f"Surprisal ({unit})", ylabel="Words")
        right.scatter(words["entropy"], words["surprisal"], s=size, alpha=0.5, linewidths=0, rasterized=True)
        right.set(xlabel=f"Entropy before the word ({unit})", ylabel=f"Surprisal ({unit})")
    caption = (
        "Left: how surprising the words were to the model. Right: each point is a word, placed by how uncertain the "
        "model was of the next token before it saw the word."
    )
    return Chart("overview", drawn, f"Surprisal and entropy of {words.height:,} words", caption)


def _opening(words: pl.DataFrame, unit: str) -> Chart:
    passage = words["passage"][0]
    own = words.filter(passage=passage).sort("position").head(SHOWN_WORDS)
    with figure(9, 3) as drawn:
        axes, places = drawn.subplots(), range(own.height)
        axes.bar(places, own["surprisal"].to_numpy(), label="surprisal")
        axes.plot(places, own["entropy"].to_numpy(), ".-", color=COLORS[1], label="entropy")
        axes.set_xticks(places, own["word"].str.head(24), rotation=45, ha="right", rotation_mode="anchor")
        axes.set(ylabel=unit)
        drawn.legend(loc="outside upper right", ncols=2)
    caption = (
        "Bars give each word's surprisal after the words before it, and the line the entropy just before the word."
    )
    return Chart("words", drawn, f"Passage {passage}, word by word from its start", caption)
