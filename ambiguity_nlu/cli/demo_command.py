"""`ambi demo`."""

import shlex
from pathlib import Path
from typing import Any

import click

import ambiguity_nlu as ambi
from ambiguity_nlu.cli.output import format_option, show
from ambiguity_nlu.cli.probe_commands import show_result
from ambiguity_nlu.progress import note

MODEL = "google/flan-t5-base"
FOLDER = Path("ambi-demo")
QUERY = (
    "SELECT layer, label, count(*) AS prompts, avg(sqrt(list_dot_product(vector, vector))) AS mean_norm "
    "FROM features WHERE model_id = '{model_id}' AND layer IN (1, {final}) GROUP BY ALL ORDER BY ALL"
)


@click.command()
@click.option("--model", default=MODEL, show_default=True, help="Hub name or local folder.")
@format_option
def demo(model: str, format_: str) -> None:
    """Run the whole pipeline on a small built-in dataset.

    Builds `sample`, stores its hidden states, queries them, probes each layer and writes a report, all under
    ./ambi-demo. Nothing but the model is downloaded.

    \b
    Example:
      ambi demo
    """
    store, built, report = ambi.FeatureStore(FOLDER / "store"), FOLDER / "ambiguity-nlu", FOLDER / "report.html"
    in_store = "--store", FOLDER / "store"

    note(f"1/4 Build a small set of model-labelled NLI pairs:\n    {_line('build', 'sample', '--out', built)}")
    ambi.build(["sample"], built)
    data = ambi.load_data("sample", folder=built)

    note(f"\n2/4 Store each layer's hidden states:\n    {_line('extract', 'sample', '--model', model, *in_store)}")
    known = store.model(model)
    note(f"    {store.extract_data(data, known)}")

    query = QUERY.format(model_id=known.id, final=known.layers(-1, known.default_pooling)[0])
    note(f'\n3/4 Query them with SQL:\n    ambi sql "{query}" {shlex.join(map(str, in_store))}\n')
    if format_ == "table":
        show(store.sql(query), format_)

    command = _line("probe", "sample", "--model", model, "--report", report, *in_store)
    note(f"4/4 Probe each layer for ambiguity:\n    {command}\n")
    show_result(ambi.probe(data, known, report=report, store=store), format_)
    note(str(store.counts))
    note(f"\nOpen {report} in a browser. So few test rows give wide intervals; the real SNLI run is:")
    real = f"    ambi build snli && {_line('probe', 'snli', '--model', model, '--report', 'snli.html')}"
    click.echo(real, err=format_ != "table")


def _line(*words: Any) -> str:
    return shlex.join(["ambi", *map(str, words)])
