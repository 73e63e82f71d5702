"""`ambi agreement`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from ambiguity_nlu.api.result_tables import Frames, pick, with_tables
from ambiguity_nlu.builders.door import Door, Source, several
from ambiguity_nlu.builders.own.roles import Columns
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.builders.scheme import Labels, Scheme
from ambiguity_nlu.catalog.configs import DEFAULT_FOLDER
from ambiguity_nlu.checks import check_range
from ambiguity_nlu.data import Scale
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.metrics.annotator_agreement import Agreement
from ambiguity_nlu.reports import page
from ambiguity_nlu.reports.agreement_page import write_agreement

Table = Literal["summary", "items", "annotators"]


@with_tables
def agreement(
    data: Source,
    *,
    table: Table | Sequence[Table] = "summary",
    scale: Scale | None = None,
    labels: Labels | None = None,
    rules: Rules | None = None,
    seed: int = 0,
    report: str | Path | None = None,
    sources: str | Path | None = None,
    columns: Columns | None = None,
    encoding: str | None = None,
    folder: str | Path = DEFAULT_FOLDER,
) -> Frames:
    """Measure how far the annotators of `data` agree. No model is needed.

    The `summary` has Krippendorff's alpha and Fleiss' kappa with 95% intervals, and the counts of clear, ambiguous and
    undecided items. `items` lists every item, the most disputed first, and `annotators` compares each annotator with
    the others. Given a list for `table`, it returns a list of frames.
    """
    door = Door(sources, columns, folder, encoding=encoding, scheme=Scheme(scale, labels), rules=rules or Rules())
    result = measure_agreement(door, data, [table] if isinstance(table, str) else table, seed, report)
    tables = {"summary": lambda: result.summary, "items": lambda: result.items, "annotators": lambda: result.annotators}
    return pick(table, tables)


def measure_agreement(
    door: Door, data: Source, tables: Sequence[str], seed: int, report: str | Path | None
) -> Agreement:
    page.check_path(report)
    check_range("seed", seed, 0, 2**32 - 1)
    # In a list, strings name datasets: texts alone have no annotations.
    sources = [door.annotated(source) for source in several(data)]
    result = Agreement(sources[0] if len(sources) == 1 else door.annotated(sources), seed)
    if "annotators" in tables and result.annotators.is_empty():
        raise BadInput(
            f"{result.data.name} does not say who gave each label. Name that column: --column annotator=NAME"
        )
    if report:
        write_agreement(report, result)
    return result
