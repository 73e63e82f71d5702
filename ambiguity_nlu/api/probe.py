"""`ambi probe`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ambiguity_nlu.api.distance_choices import DistanceChoices
from ambiguity_nlu.api.probe_data import Opener
from ambiguity_nlu.api.probe_variability import VariabilityTarget
from ambiguity_nlu.api.sampling_choices import SamplingChoices, Task
from ambiguity_nlu.builders.door import Door, Source, TemplateName, several
from ambiguity_nlu.builders.own.roles import Columns
from ambiguity_nlu.builders.scheme import Labels, Scheme
from ambiguity_nlu.catalog.configs import DEFAULT_FOLDER
from ambiguity_nlu.checks import check_range, checked
from ambiguity_nlu.data import Data, Scale
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.models.model import Layers, Model
from ambiguity_nlu.featurestore.storage.keys import Pooling
from ambiguity_nlu.featurestore.store import FeatureStore, ModelName, Store
from ambiguity_nlu.metrics.distances.measure import MAX_PRODUCTIONS, Distance, Distances
from ambiguity_nlu.metrics.distances.tagging import HANTA
from ambiguity_nlu.probes.design import Design
from ambiguity_nlu.probes.features import Features
from ambiguity_nlu.probes.folds import MAX_FOLDS
from ambiguity_nlu.probes.results import ProbeResult
from ambiguity_nlu.probes.settings import Criterion, Form, Settings
from ambiguity_nlu.probes.sweep import sweep
from ambiguity_nlu.probes.target_columns import with_column, with_votes
from ambiguity_nlu.probes.targets import AMBIGUITY, ColumnKind, Target
from ambiguity_nlu.probes.together import together
from ambiguity_nlu.progress import note
from ambiguity_nlu.reports import page, probe_findings, probe_pages
from ambiguity_nlu.template import Chat
from ambiguity_nlu.truncation import Truncation

NAMED_TARGETS = ("ambiguity", "votes", "variability")
DEFAULT_DISTANCE = "lexical-1"


@checked
def probe(
    data: Source,
    model: ModelName | Sequence[ModelName],
    *,
    target: str = "ambiguity",
    target_kind: ColumnKind | None = None,
    folds: int | None = None,
    test_on: Source = (),
    tune_on: Source = (),
    label_free: bool = False,
    lambdas: Sequence[float] = (),
    select: Criterion = "auroc",
    templates: TemplateName | Sequence[TemplateName] = (),
    keep_overlap: bool = False,
    balance: bool = True,
    save: str | Path | None = None,
    base_rate: float | None = None,
    layers: Layers = None,
    combine: int = 1,
    pooling: Pooling | None = None,
    probe: Form | None = None,
    seeds: int = 5,
    seed: int = 0,
    epochs: int | None = None,
    learning_rate: float | None = None,
    average_templates: bool = False,
    chat: bool | Chat = False,
    truncate: bool = False,
    entropy: bool = True,
    distance: Distance | None = None,
    n: int = 10,
    task: Task | None = None,
    language: str | None = None,
    report: str | Path | None = None,
    store: Store = None,
    sources: str | Path | None = None,
    columns: Columns | None = None,
    encoding: str | None = None,
    scale: Scale | None = None,
    labels: Labels | None = None,
    question: str | None = None,
    folder: str | Path = DEFAULT_FOLDER,
) -> ProbeResult:
    """Train a probe on each layer of `model`, choose among them on validation rows, and test beside baselines.

    `target` is `ambiguity`, `votes` (the shares of people who give each label), `variability` (the mean `distance`
    between people's productions, beside that of the model's own `n` samples), or a column of classes or numbers.
    `data`, `test_on` and `tune_on` each take one dataset or a list. Several models are each probed, compared with the
    first, and joined in one probe. `folds` cross-validates by group over all the rows of `data`. The other keywords
    are the options of `ambi probe`.
    """
    form: Form = probe or ("mlp" if target == "ambiguity" else "ridge")
    settings = Settings(form, label_free, tuple(lambdas), seeds, seed, epochs, learning_rate, select)
    page.check_path(report)
    check_range("folds", folds, 2, MAX_FOLDS)
    check_range("n", n or None, 2, MAX_PRODUCTIONS)
    refusals = {
        "A probe needs one vector for each prompt. Choose another pooling than none.": pooling == "none",
        "A base rate calibrates a saved detector. Add --save DIR.": base_rate is not None and not save,
        "Name at least one --model.": not several(model),
        "--label-free and --select belong to --target ambiguity.": (
            target != "ambiguity" and (label_free or select != "auroc")
        ),
        "--distance and --task belong to --target variability.": (distance or task) and target != "variability",
        "--target-kind says what a column holds. Name one with --target.": target_kind and target in NAMED_TARGETS,
        "--folds tunes and tests on the rows of DATA. Leave out --tune-on and --test-on, or --folds.": (
            folds and (several(tune_on) or several(test_on))
        ),
    }
    for message, applies in refusals.items():
        if applies:
            raise BadInput(message)

    store, cut = FeatureStore.of(store), Truncation.parse(truncate)
    door = Door(sources, columns, folder, store.dataset, encoding=encoding, scheme=Scheme(scale, labels, question))
    cast, loaded, datasets = Opener(door, target, templates, chat, bool(folds)).open(data, tune_on, test_on)
    measuring = DistanceChoices(Distances.choose([distance or DEFAULT_DISTANCE]), language, HANTA, None, None)
    varying = VariabilityTarget(store, measuring, SamplingChoices(None, chat, None, None, seed, cut), n, task)
    predicted, datasets = _with_target(datasets, target, target_kind, varying)
    design = Design(predicted, label_free, average_templates, keep_overlap)
    # Before any model is fetched, so that data which makes no study is refused at once.
    study = cast.study(datasets, design, folds, balance)
    if save:
        from ambiguity_nlu.probes import export

        export.detector_rate(study, base_rate)
        Path(save).expanduser().mkdir(parents=True, exist_ok=True)
    pooling = pooling or ("mean" if target == "variability" else None)
    models = _models(store, several(model), layers, pooling, combine, head=entropy and predicted.kind != "number")

    members, alone = [], []
    for known, probed in models:
        rendered, snapshots = [], {}
        for whole, ready in zip(loaded, datasets, strict=True):
            snapshot = store.snapshot(store.inputs(whole, known), known.id)
            ready = replace(store.inputs(ready, known), name=snapshot.name)
            rendered.append(varying.with_samples(ready, known, bool(folds)) if target == "variability" else ready)
            snapshots[snapshot.name] = snapshot.id
        study = cast.study(rendered, design, folds, balance)
        features = Features(store, known, study, pooling or known.default_pooling, cut, snapshots)
        members.append(sweep(features, probed, settings, combine, entropy))
        if report and len(cast.train) > 1 and len(models) == 1 and not folds:
            studies = [replace(cast, train=[one]).study(rendered, design, None, balance) for one in cast.train]
            alone = [sweep(replace(features, study=each), probed, settings, combine, entropy) for each in studies]
    result, about = together(members) if len(members) > 1 else members[0], None
    if save:
        about = export.save_detector(result, save, base_rate).about
        note(f"Saved the detector in {save}. {probe_findings.detector_summary(about)}")
    if report:
        probe_pages.write_probe(report, result, alone, about)
    return result


def _with_target(
    datasets: list[Data], name: str, kind: ColumnKind | None, varying: VariabilityTarget
) -> tuple[Target, list[Data]]:
    if name == "ambiguity":
        return AMBIGUITY, datasets
    if name == "variability":
        return varying.with_humans(datasets)
    return with_votes(datasets) if name == "votes" else with_column(datasets, name, kind)


def _models(
    store: FeatureStore, names: list[ModelName], layers: Layers, pooling: Pooling | None, combine: int, head: bool
) -> list[tuple[Model, list[int]]]:
    """Each model with its layers to probe, all checked before the first is run."""
    layers = layers if isinstance(layers, int | str | None) else list(layers)
    found: dict[str, tuple[Model, list[int]]] = {}
    for model in (store.model(name, head=head) for name in names):
        if model.id in found:
            raise BadInput(f"{found[model.id][0].name} and {model.name} are the same model. Name it once.")
        probed = sorted(set(model.layers(layers, pooling or model.default_pooling)))
        if not 1 <= combine <= len(probed):
            raise BadInput(
                f"Cannot combine {combine} layers: give a number from 1 to {len(probed)}, the layers probed."
            )
        found[model.id] = model, probed
    return list(found.values())
