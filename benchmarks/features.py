"""Every command through Python and the CLI, on small and large inputs: `python -m benchmarks.features [ITEMS...]`.

Each interface goes through the steps in order, on a store of its own, so a step reuses what earlier ones stored.
"""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, redirect_stderr
from dataclasses import dataclass, field
from io import StringIO
from pathlib import Path
from typing import Any

import ambiguity_nlu as ambi
from ambiguity_nlu.featurestore import upkeep
from ambiguity_nlu.featurestore.engine.kernel_choice import cpu_name
from benchmarks.feature_inputs import save_model, write_files
from benchmarks.timing import AMBI, command, timed

SIZES = (200, 20_000)
MODEL = {"model": "../../model"}
PROBE = MODEL | {"layers": "1,2", "seeds": 2}
SAMPLES = MODEL | {"n": 10, "max_new_tokens": 8}
WORDS = MODEL | {"only": "surprisal", "response": "rt", "control": "length", "spillover": 1}


@dataclass(frozen=True)
class Step:
    name: str
    command: str
    arguments: tuple[str, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    store: str | None = "store"

    def in_python(self) -> float:
        group, _, name = self.command.replace("-", "_").rpartition(" ")
        if group or name == "sql":
            function = getattr(upkeep if group else ambi.FeatureStore, name)
            return timed(lambda: function(ambi.FeatureStore(self.store), *self.arguments, **self.options))[0]
        options = self.options | ({"store": self.store} if self.store else {})
        return timed(lambda: getattr(ambi, name)(*self.arguments, **options))[0]

    def as_command(self) -> float:
        words = [*self.command.split(), *self.arguments]
        for name, value in (self.options | ({"store": self.store} if self.store else {})).items():
            option = "-n" if name == "n" else f"--{name.replace('_', '-')}"
            words += [option] if value is True else [option, value]
        return command(AMBI, *words, folder=Path.cwd())[0]


STEPS = [
    Step("Agreement", "agreement", ("../votes.csv",), store=None),
    Step("Agreement by annotator", "agreement", ("../votes.csv",), {"table": "annotators"}, None),
    Step(
        "Agreement by item, with a report", "agreement", ("../votes.csv",), {"table": "items", "report": "a.html"}, None
    ),
    Step("Build", "build", ("../votes.csv",), store=None),
    Step("Extract", "extract", ("../votes.csv",), MODEL),
    Step("Extract again", "extract", ("../votes.csv",), MODEL),
    Step("Probe for ambiguity, and save", "probe", ("../votes.csv",), PROBE | {"save": "detector"}),
    Step("Probe for votes in 5 folds", "probe", ("../votes.csv",), PROBE | {"target": "votes", "folds": 5}),
    Step("Probe for a number", "probe", ("../texts.csv",), PROBE | {"target": "quality"}),
    Step(
        "The same again, with a report", "probe", ("../texts.csv",), PROBE | {"target": "quality", "report": "p.html"}
    ),
    Step("Detect", "detect", ("detector", "../texts.csv")),
    Step("Word surprisal", "surprisal", ("../words.csv",), MODEL),
    Step("Psychometrics, with spillover", "psychometrics", ("../words.csv",), WORDS),
    Step("Generate", "generate", ("../replies.csv",), SAMPLES),
    Step("Variability", "variability", ("../replies.csv",), SAMPLES | {"distance": "lexical-1", "language": "en"}),
    Step("SQL over one layer", "sql", ("SELECT avg(vector[1]) FROM features WHERE layer = 1",)),
    Step("Verify", "store verify"),
    Step("Merge into a new store", "store merge", ("store",), store="other"),
    Step("Remove a dataset", "store remove", (), {"dataset": "votes", "yes": True}),
    Step("Compact", "store compact"),
]


def columns(root: Path, items: int) -> Iterator[list[float]]:
    (folder := root / str(items)).mkdir(exist_ok=True)
    write_files(folder, items)
    for run in Step.in_python, Step.as_command:
        with tempfile.TemporaryDirectory(dir=folder) as own, chdir(own), redirect_stderr(StringIO()):
            yield [run(step) for step in STEPS]


def main(*sizes: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        save_model(Path(name, "model"))
        next(columns(Path(name), min(SIZES)))  # So that Python's times hold no import.
        seconds = [column for items in sizes for column in columns(Path(name), items)]
    heads = [f"{interface}, {items:,}" for items in sizes for interface in ("Python", "CLI")]
    print(f"{cpu_name()}, in seconds.\n\n| Step | {' | '.join(heads)} |\n|---|{'--:|' * len(heads)}")
    for step, *row in zip(STEPS, *seconds, strict=True):
        print(f"| {step.name} |", " | ".join(f"{each:.2f}" for each in row), "|")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:] or SIZES))
