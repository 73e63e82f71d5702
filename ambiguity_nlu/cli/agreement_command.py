"""`ambi agreement`."""

from pathlib import Path
from typing import Any

import click

from ambiguity_nlu.cli.data_options import data_options, scheme_options
from ambiguity_nlu.cli.options import report_option, seed_option
from ambiguity_nlu.cli.output import format_option, show
from ambiguity_nlu.cli.terminal_table import show_finding

SHOWN_ROWS = 10


@click.command()
@click.argument("data", nargs=-1, required=True)
@click.option(
    "--table",
    type=click.Choice(["summary", "items", "annotators"]),
    default="summary",
    show_default=True,
    help="The coefficients and counts; every item, the most disputed first; or each annotator against the others.",
)
@scheme_options
@seed_option
@report_option
@data_options
@format_option
def agreement(
    data: tuple[str, ...],
    table: str,
    scale: Any,
    labels: str | None,
    question: str | None,
    seed: int,
    report: Path | None,
    format_: str,
    **reading: Any,
) -> None:
    """Measure how far annotators agree, and list the disputed items.

    DATA is a config's name, your own file of annotations, or its train, dev and test files. No model is needed.

    \b
    Example:
      ambi agreement snli --report agreement.html
      ambi agreement ratings.csv --scale ordinal --table items --output items.xlsx
    """
    from ambiguity_nlu.api.agreement import measure_agreement
    from ambiguity_nlu.builders.door import Door
    from ambiguity_nlu.builders.scheme import Scheme
    from ambiguity_nlu.reports import agreement_page

    door = Door(scheme=Scheme(scale, labels, question), **reading)
    result = measure_agreement(door, data, [table], seed, report)
    rows = getattr(result, table)
    if format_ != "table":
        show(rows, format_)
        return
    if table == "summary":
        show(agreement_page.sizes(result), format_)
        show(agreement_page.coefficients(result), format_)
    else:
        first = agreement_page.short_items(result, SHOWN_ROWS) if table == "items" else rows.head(SHOWN_ROWS)
        order = "The most disputed items" if table == "items" else "The annotators who agree least with the others"
        more = f": {len(first)} of {len(rows):,}. --output FILE gives them all." if len(rows) > len(first) else ""
        show(first, format_, order + more)
    show_finding(agreement_page.agreement_finding(result))
