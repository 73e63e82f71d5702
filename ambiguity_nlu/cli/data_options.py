"""The options that say how to read DATA."""

import click

from ambiguity_nlu.cli.options import folder_option, sources_option, together


def _columns(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for value in values:
        role, equals, names = value.partition("=")
        if not equals:
            raise click.BadParameter(f"write ROLE=NAME, such as text={value}")
        role = role.strip().lower().replace("-", "_")
        columns[role] = f"{columns[role]},{names}" if role in columns else names
    return columns


column_option = click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="ROLE=NAME",
    callback=_columns,
    help="What a column of your own file is for, such as text=tweet or votes=ann1,ann2. Repeatable; "
    "`ambi build --help` lists the roles.",
)
encoding_option = click.option("--encoding", help="Of your own text files, such as cp1252 or utf-16.  [default: utf-8]")
data_options = together(sources_option, column_option, encoding_option, folder_option)
scheme_options = together(
    click.option(
        "--scale",
        type=click.Choice(["nominal", "ordinal", "interval"]),
        help="Whether your labels are classes, ranks or numbers. On a scale, disagreement is distance.  "
        "[default: nominal]",
    ),
    click.option(
        "--labels",
        help="Your labels in order, with names if you like: low,mid,high or 0=no,1=yes or 1..5. "
        "An empty name, as in skip=, means no label.",
    ),
    click.option("--question", help="What your annotators were asked, which prompts then ask too."),
)
