"""`ambi audit`."""

from pathlib import Path

import polars as pl

from ambiguity_nlu.builders.audit_checks import audit
from ambiguity_nlu.builders.built_folder import intact_configs
from ambiguity_nlu.builders.door import Door, Source
from ambiguity_nlu.builders.own.roles import Columns
from ambiguity_nlu.builders.scheme import Labels, Scheme
from ambiguity_nlu.catalog.configs import DEFAULT_FOLDER
from ambiguity_nlu.checks import checked
from ambiguity_nlu.data import Scale


@checked
def audit_data(
    data: Source,
    *,
    scale: Scale | None = None,
    labels: Labels | None = None,
    question: str | None = None,
    sources: str | Path | None = None,
    columns: Columns | None = None,
    encoding: str | None = None,
    folder: str | Path = DEFAULT_FOLDER,
) -> pl.DataFrame:
    """Audit configs or your own data, each alone, against each other, and against what is built in `folder`."""
    door = Door(sources, columns, folder, encoding=encoding, labels_first=True, scheme=Scheme(scale, labels, question))
    return audit(door.open_each(data), intact_configs(folder))
