"""The surprisal report: what context is worth, where in an utterance it helps, and the extremes."""

import polars as pl

from ambiguity_nlu.data import Data
from ambiguity_nlu.metrics.utterance_surprisal import ALONE, Scored
from ambiguity_nlu.reports.page import COLORS, Chart, Section, figure

POSITIONS = 20
EXTREMES = 5
CONDITIONS = {"": "in context", ALONE: "out of context"}


def surprisal_sections(data: Data, scored: Scored, unit: str) -> list[Section]:
    rows = scored.utterances(()).with_columns(data.rows.select("context", "utterance"))
    # Without any context the two conditions are one.
    suffixes = list(scored.conditions) if (rows["context"] != "").any() else [""]
    words = scored.words()
    summary = pl.concat(
        rows.select(
            pl.lit(CONDITIONS[suffix]).alias("condition"),
            pl.len().alias("utterances"),
            *(pl.col(name + suffix).mean().alias(name) for name in ("sum", "mean", "max", "variance")),
        )
        for suffix in suffixes
    )
    # The figures compare the conditions, so they leave out utterances that have only one.
    compared = rows.filter(pl.col("context") != "") if len(suffixes) > 1 else rows
    words = words.join(compared, on="id", how="semi", maintain_order="left")
    example = compared.sort("sum")["id"][-1]
    ranked = rows.sort("mean", descending=True).select(
        "id",
        pl.col("context").str.tail(120).alias("end of the context"),
        pl.col("utterance").str.head(400),
        *(f"mean{suffix}" for suffix in suffixes),
    )
    ends = [Section("The most surprising utterances", [_words(example, words, suffixes, unit), ranked.head(EXTREMES)])]
    if ranked.height > EXTREMES:
        ends.append(Section("The least surprising utterances", [ranked.slice(EXTREMES).reverse().head(EXTREMES)]))
    return [
        Section(
            "Overview",
            [
                f"Each aggregate is over an utterance's tokens, in {unit}, and is averaged here over utterances.",
                summary,
                _overview(compared, words, suffixes, unit),
            ],
        ),
        *ends,
    ]


def _overview(rows: pl.DataFrame, words: pl.DataFrame, suffixes: list[str], unit: str) -> Chart:
    by_position = words.filter(pl.col("position") < POSITIONS).drop("id", "word", "entropy").group_by("position").mean()
    by_position = by_position.sort("position")
    with figure() as drawn:
        left, right = drawn.subplots(1, 2)
        if len(suffixes) > 1:
            left.scatter(rows[f"mean{ALONE}"], rows["mean"], s=10, alpha=0.6, linewidths=0)
            left.axline((rows["mean"].median(),) * 2, slope=1, color=COLORS[-1], linewidth=0.8)
            left.set(xlabel=f"Out of context ({unit} a token)", ylabel=f"In context ({unit} a token)")
        else:
            left.hist(rows["mean"], bins=30)
            left.set(xlabel=f"Mean surprisal ({unit} a token)", ylabel="Utterances")
        for suffix in suffixes:
            right.plot(by_position["position"] + 1, by_position[f"surprisal{suffix}"], ".-", label=CONDITIONS[suffix])
        right.set(xlabel="Word of the utterance", ylabel=f"Mean word surprisal ({unit})", ylim=(0, None))
        right.xaxis.get_major_locator().set_params(integer=True)
        right.legend()
    left_side = "how surprising the utterances are"
    if len(suffixes) > 1:
        left_side = "each point is an utterance that has a context, and below the line it is likelier in it"
    caption = f"Left: {left_side}. Right: the mean by position, where later ones are averages over fewer utterances."
    return Chart("overview", drawn, "Surprisal by utterance and by a word's position", caption)


def _words(id_: str, words: pl.DataFrame, suffixes: list[str], unit: str) -> Chart:
    own, width = words.filter(pl.col("id") == id_).head(2 * POSITIONS), 0.8 / len(suffixes)
    with figure(height=3) as drawn:
        axes = drawn.subplots()
        for number, suffix in enumerate(suffixes):
            places = own["position"] + (number - (len(suffixes) - 1) / 2) * width
            axes.bar(places, own[f"surprisal{suffix}"].to_numpy(), width, label=CONDITIONS[suffix])
        axes.set_xticks(own["position"], own["word"].str.head(24), rotation=45, ha="right", rotation_mode="anchor")
        axes.set(ylabel=f"Word surprisal ({unit})")
        drawn.legend(loc="outside upper right", ncols=2)
    caption = f"Each bar is a word's surprisal after those before it, in the utterance with the highest sum ({id_})."
    return Chart("words", drawn, "The most surprising utterance, word by word", caption)
