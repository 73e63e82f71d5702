"""Agreement as people read it: its finding, its short tables and its page."""

from pathlib import Path

import numpy as np
import polars as pl

from ambiguity_nlu.builders.own.account import left_out, roles_taken
from ambiguity_nlu.metrics.annotator_agreement import COEFFICIENTS, Agreement
from ambiguity_nlu.reports import page
from ambiguity_nlu.reports.labelling import how_labelled
from ambiguity_nlu.reports.page import COLORS, Block, Chart, Section

SHOWN = 15
_NAMES = {
    "alpha_nominal": "Krippendorff's alpha, nominal",
    "alpha_ordinal": "Krippendorff's alpha, ordinal",
    "alpha_interval": "Krippendorff's alpha, interval",
    "fleiss_kappa": "Fleiss' kappa",
}


def agreement_finding(result: Agreement) -> list[str]:
    row, data = result.summary.row(0, named=True), result.data
    if not row["compared_items"]:
        sentences = ["No item has two annotations, so agreement cannot be measured."]
    elif row["alpha"] is None:
        sentences = ["Every annotation gives the same answer, so agreement beyond chance is undefined."]
    else:
        bounds = (
            "" if row["alpha_low"] is None else f" (95% interval {row['alpha_low']:.2f} to {row['alpha_high']:.2f})"
        )
        sentences = [f"Krippendorff's alpha is {row['alpha']:.2f}{bounds}, where 0 is chance and 1 is full agreement."]
    counts = (
        ", ".join(f"{row[name]:,} {name}" for name in ("clear", "ambiguous")) + f" and {row['undecided']:,} undecided"
    )
    sentences.append(f"The {row['items']:,} items divide into {counts}.")
    if 0 < row["compared_items"] < row["items"]:
        sentences.append(
            f"Alpha leaves out the {row['items'] - row['compared_items']:,} with fewer than two annotations."
        )
    if result.tallies.has_sets:
        sentences.append("Some annotations hold several labels, and two agree only if their sets are equal.")
    elif result.level == "nominal" and len(data.label_values) > 2:
        sentences.append("The labels are read as unordered classes. If they are ratings, add --scale ordinal.")
    return sentences


def coefficients(result: Agreement) -> pl.DataFrame:
    row = result.summary.row(0, named=True)
    rows = [(_NAMES[name], row[name], row[f"{name}_low"], row[f"{name}_high"]) for name in COEFFICIENTS]
    table = pl.DataFrame(rows, schema=["coefficient", "value", "95% low", "95% high"], orient="row")
    return table.drop_nulls("value").with_columns(pl.col(pl.Float64).map_elements("{:.4f}".format, pl.String))


def sizes(result: Agreement) -> pl.DataFrame:
    counts = result.summary.select("items", "annotations", "annotators", "clear", "ambiguous", "undecided")
    return counts.select(column for column in counts if column.count())


def short_items(result: Agreement, count: int) -> pl.DataFrame:
    """The first items, with only the columns that a person needs to judge them."""
    items = result.items.head(count)
    dispute = "entropy" if result.level == "nominal" else "spread"
    item = pl.concat_str(result.data.fields or ["id"], separator="\n").alias("item")
    return items.select(item, "votes", pl.col(dispute).round(3), pl.col("label").fill_null("undecided"))


def write_agreement(path: str | Path, result: Agreement) -> None:
    data = result.data
    about = [
        f"The labels of {data.name} are {', '.join(data.task_labels[:20])}{' and more' * (len(data.task_labels) > 20)}."
    ]
    about.append(how_labelled(data))
    if data.roles:
        about.append(f"The columns were read as {roles_taken(data)}.")
    about += left_out(data) or ["Nothing was left out."]
    reasons = data.rows["why_undecided"].drop_nulls().value_counts().sort("count", "why_undecided", descending=True)
    about += [f"Undecided ({count:,}): {reason}." for reason, count in reasons.head(SHOWN).iter_rows()]
    sections = [
        Section("Agreement", [coefficients(result), sizes(result), _dispute_chart(result)]),
        Section("The most disputed items", [short_items(result, SHOWN), "The option --table items lists every item."]),
    ]
    if result.annotators["compared"].sum():
        lowest: Block = result.annotators.head(SHOWN).rename(lambda name: name.replace("_", " "))
        sections.append(
            Section("Annotators", [_annotator_chart(result), "Those who agree least with the others:", lowest])
        )
    page.write(path, f"Agreement in {data.name}", sections, agreement_finding(result), [*about, *data.notes])


def _dispute_chart(result: Agreement) -> Chart:
    nominal = result.level == "nominal"
    measure = "entropy" if nominal else "spread"
    items = result.items.drop_nulls(measure).with_columns(pl.col("label").fill_null("undecided"))
    names = ["clear", "undecided", "ambiguous"]
    with page.figure(7, 3) as figure:
        axes = figure.subplots()
        edges = np.linspace(0, max(items[measure].to_numpy().max(initial=0), 0.1), 26).tolist()
        values = [items.filter(label=name)[measure].to_numpy() for name in names]
        axes.hist(values, edges, stacked=True, label=names, color=[COLORS[0], "#b8bec4", COLORS[1]])
        axes.set(
            xlabel="entropy of the votes (nats)" if nominal else "standard deviation of the ratings", ylabel="items"
        )
        axes.locator_params(axis="y", integer=True)
        figure.legend(loc="outside right upper")
    caption = (
        "Items at 0 are unanimous, and those further right are more disputed. Colour shows the label that each got."
    )
    return Chart("disagreement", figure, f"How disputed the {items.height:,} items of {result.data.name} are", caption)


def _annotator_chart(result: Agreement) -> Chart:
    annotators = result.annotators.drop_nulls("agreement")
    nominal = result.level == "nominal"
    with page.figure(7, 3) as figure:
        axes = figure.subplots()
        axes.scatter(annotators["compared"], annotators["agreement" if nominal else "distance"], s=14, alpha=0.6)
        axes.set(xlabel="annotations on items that others annotated too")
        axes.set(ylabel="share of the others who agree" if nominal else "distance from the others' mean")
        axes.set_xlim(left=0)
        axes.set_ylim(0, 1.03 if nominal else None)
    caption = "Each point is one annotator. Those with few annotations scatter widely by chance alone."
    return Chart("annotators", figure, f"Each annotator of {result.data.name} against the others", caption)
