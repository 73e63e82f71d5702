"""The pages of `ambi probe` and `ambi reproduce`."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ambiguity_nlu.probes.paper import TITLES
from ambiguity_nlu.probes.reproduction import Reproduction
from ambiguity_nlu.probes.results import ProbeResult
from ambiguity_nlu.probes.together import short_names
from ambiguity_nlu.reports import page, probe_figures, probe_findings, probe_tables
from ambiguity_nlu.reports.page import Block, Caution, Section

TERMS = {
    "ambiguity": "AUROC is the chance that an ambiguous row scores above a clear one. ECE is the expected calibration "
    "error, and vote ρ is Spearman's correlation with the entropy of people's votes.",
    "votes": "JSD is the Jensen-Shannon distance between people's shares and the predicted ones, and KL is their "
    "Kullback-Leibler divergence. Like total variation, Wasserstein distance and cross-entropy, they are lower for a "
    "better prediction. AUROC is the chance that an ambiguous row scores above a clear one.",
    "class": "Balanced accuracy is the mean over classes of their accuracies. Cross-entropy is lower for better "
    "probabilities.",
    "number": "Spearman's correlation compares ranks, and R² is the share of the variance that is predicted.",
}
PAIRED = (
    "A difference is paired: both sides see the same resamples of the test rows. 'Shuffled labels' is the same probe "
    "trained on shuffled targets, and 'constant' marks a method that gave all rows one class, for some seed."
)
ENDS = {
    "ambiguity": ("most ambiguous", "least ambiguous"),
    "votes": ("most divided", "least divided"),
    "class": ("most doubtful", "least doubtful"),
    "number": ("highest", "lowest"),
}


def write_probe(
    path: str | Path,
    result: ProbeResult,
    alone: Sequence[ProbeResult] = (),
    detector: Mapping[str, Any] | None = None,
) -> list[Path]:
    """`alone` are the same probe trained on each dataset by itself. `detector` is a saved detector's `about`."""
    study, members = result.features.study, result.members or [result]
    names, models = study.names("test"), short_names(members)
    scored = [name for name in names if result.row(tested_on=name)["test_rows"]]
    cautions = [Caution(note) for note in result.notes if note not in study.notes]
    sections = [Section("Cautions", cautions)] if cautions else []
    for name in scored or names[:1]:
        if result.members and scored:
            blocks = [probe_figures.model_intervals(result, name), *_titled(probe_tables.of_models(result, name))]
            sections.append(Section(f"The models together on {name}", blocks))
        for model, member in zip(models, members, strict=True):
            blocks = [probe_figures.layer_curve(member, name), *_titled(probe_tables.of_one_model(member, name))]
            sections.append(Section(f"The layers of {model} on {name}", blocks))
    if scored:
        sections.append(Section("How to read the tables", [TERMS[study.target.kind], PAIRED]))
    if scored and study.tuned:
        sections.append(Section("Calibration", [probe_figures.reliability(result, name) for name in scored]))
    if len(scored) > 1:
        sections.append(Section("Transfer", [probe_figures.transfer_matrix([*alone, result])]))
    if detector:
        sections.append(Section("The saved detector", [probe_findings.detector_summary(detector)]))
    sections.append(Section("The states", [probe_figures.tsne_panels(member) for member in members]))
    for name in names:
        blocks = []
        for most, end in zip((True, False), ENDS[study.target.kind], strict=True):
            blocks += [f"The test rows that the probe finds {end}:", probe_tables.extremes(result, name, most)]
        sections.append(Section(f"Examples from {name}", blocks))
    title = f"Probing {' and '.join(models)} for {study.target.name}"
    return page.write(path, title, sections, probe_findings.finding(result), probe_findings.about(result))


def _titled(tables: Iterable[probe_tables.Titled]) -> list[Block]:
    return [block for titled in tables for block in titled]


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
    on_all = next(result for experiment, result in results.items() if experiment.table == 6)
    finding, about = probe_findings.reproduction_finding(reproduction), probe_findings.about(on_all)
    return page.write(path, f"Park and Kim (2025) with {first.features.model.name}", sections, finding, about)
