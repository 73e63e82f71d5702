"""Compare every text architecture of the installed transformers with the engine: `python -m tests.families`."""

import tempfile
import warnings
from collections import Counter
from pathlib import Path

import click
import transformers

from ambiguity_nlu import FeatureStore
from tests.families.compare import Comparison
from tests.families.shrink import ARCHITECTURES, save_shrunk

FAULTS = ("WRONG", "TRACEBACK")


@click.command()
@click.argument("architectures", nargs=-1, type=click.Choice(ARCHITECTURES), metavar="[ARCHITECTURE]...")
@click.option("--keep", type=Path, help="Keep the tiny checkpoints in this folder, and use those that it has.")
def sweep(architectures, keep):
    """Print a line for each architecture, and then a table. Fail if any result is wrong or gives a traceback."""
    warnings.simplefilter("ignore")
    transformers.utils.logging.set_verbosity(transformers.utils.logging.CRITICAL)
    transformers.utils.logging.disable_progress_bar()
    families, unbuilt = {}, []
    for architecture in architectures or ARCHITECTURES:
        with tempfile.TemporaryDirectory() as scratch:
            folder = (keep or Path(scratch)) / architecture
            try:
                if not (folder / "tokenizer.json").exists():
                    save_shrunk(folder, architecture)
                comparison = Comparison(FeatureStore(Path(scratch) / "store"), folder, architecture)
            except Exception as error:
                unbuilt.append(architecture)
                click.echo(f"{architecture}: not built: {_brief(error)}")
                continue
            found = comparison.outcomes()
        click.echo(f"{architecture}: " + "; ".join(f"{job} {_brief(outcome)}" for job, outcome in found.items()))
        families.setdefault(tuple(outcome.partition(":")[0] for outcome in found.values()), []).append(architecture)

    click.echo("\n| States | Surprisal | Samples | Count | Architectures |\n|---|---|---|---|---|")
    counts = Counter()
    for paths, names in sorted(families.items(), key=lambda family: -len(family[1])):
        click.echo(f"| {' | '.join(paths)} | {len(names)} | {', '.join(names)} |")
        counts[next((worst for worst in (*FAULTS, "refused") if worst in paths), "served")] += len(names)
    click.echo(
        f"\nNot built, or not run on text alone by transformers {transformers.__version__}: {', '.join(unbuilt)}"
    )
    click.echo(
        f"Of {counts.total()} architectures, {counts['served']} are served, {counts['refused']} refused in whole or "
        f"in part, {counts['WRONG']} wrong, and {counts['TRACEBACK']} give a traceback."
    )
    raise SystemExit(any(counts[fault] for fault in FAULTS))


def _brief(text):
    return " ".join(str(text).split())[:300]


sweep()
