"""The pages of `ambi probe` and `ambi reproduce`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ambiguity_nlu.probes.paper import TITLES
from ambiguity_nlu.probes.reproduction import Reproduction
from ambiguity_nlu.probes.sweep import ProbeResult
from ambiguity_nlu.reports import page, probe_figures, probe_tables
from ambiguity_nlu.reports.page import Block, Caution, Section

READING = (
    "Epochs, layers and thresholds are chosen on validation rows. A difference such as 'chosen - final' is paired: "
    "both sides see the same resamples. ECE is the expected calibration error, and vote ρ is Spearman's correlation "
    "with the entropy of human votes. 'constant' marks a method that gave all rows one class, for some seed."
)


def write_probe(
    path: str | Path,
    result: ProbeResult,
    alone: Sequence[ProbeResult] = (),
    detector: Mapping[str, Any] | None = None,
) -> list[Path]:
    """`alone` are the same probe trained on each dataset by itself. `detector` is a saved detector's `about`."""
    study = result.features.study
    sections: list[Section] = []
    tuned, names = study.labels("validation") is not None, study.names("test")
    scored = [name for name in names if result.row("chosen", name)["test_rows"]]
    for name in scored or names[:1]:
        blocks: list[Block] = [f"{probe_tables.heading(result, name)}."]
        blocks += [] if sections else map(Caution, result.notes)
        blocks += [probe_figures.layer_curve(result, name), probe_tables.by_method(result, name)]
        if scored and not sections:
            blocks.append(READING)
        if scored and tuned:
            blocks.append(probe_figures.reliability(result, name))
        sections.append(Section(f"Layers and baselines: {name}", blocks))
    if scored:
        hint = ["--test-on adds a column for each other dataset."] * (len(scored) == 1)
        sections.append(Section("Transfer", [probe_figures.transfer_matrix([*alone, result]), *hint]))
    if detector:
        sections.append(Section("Detector", [probe_tables.detector_summary(detector)]))
    sections.append(Section("The states", [probe_figures.tsne_panels(result)]))
    for name in names:
        blocks = [
            "The test rows that the chosen probe finds most ambiguous:",
            probe_tables.extremes(result, name, True),
        ]
        blocks += ["And least ambiguous:", probe_tables.extremes(result, name, False)]
        sections.append(Section(f"Examples: {name}", blocks))
    return page.write(path, f"Ambiguity in the layers of {result.features.model.name}", sections)


def write_reproduction(path: str | Path, reproduction: Reproduction) -> list[Path]:
    results = reproduction.results
    first = next(iter(results.values()))
    introduction = (
        "Test accuracy in percent, as a mean over seeds with 95% intervals. * marks the layer chosen on validation."
    )
    sections = [Section("Before reading", [introduction, *map(Caution, reproduction.notes)])]
    for number, title in TITLES.items():
        blocks: list[Block] = [probe_tables.beside_paper(reproduction, number)]
        for experiment, result in results.items():
            if experiment.table == number and len(experiment.train) == 1:
                blocks.append(probe_figures.layer_curve(result, result.features.study.names("train")[0]))
        sections.append(Section(title, blocks))
    supervised = [result for experiment, result in results.items() if not experiment.label_free]
    sections.append(Section("Transfer", [probe_figures.transfer_matrix(supervised)]))
    sections.append(Section("Figure 1: the states", [probe_figures.tsne_panels(first)]))
    return page.write(path, f"Park and Kim (2025) with {first.features.model.name}", sections)
