"""DATA as the record that every other function takes."""

from collections.abc import Sequence
from pathlib import Path

from ambiguity_nlu.builders.door import Door, Source, TemplateName
from ambiguity_nlu.builders.own.roles import Columns
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.builders.scheme import Labels, Scheme
from ambiguity_nlu.catalog.configs import DEFAULT_FOLDER
from ambiguity_nlu.checks import checked
from ambiguity_nlu.data import Data, Kind, Scale
from ambiguity_nlu.featurestore.store import FeatureStore, Store
from ambiguity_nlu.template import Chat


@checked
def load_data(
    data: Source,
    *,
    kind: Kind | None = None,
    templates: TemplateName | Sequence[TemplateName] = (),
    chat: bool | Chat = False,
    prompted: bool = False,
    every_item: bool = False,
    scale: Scale | None = None,
    labels: Labels | None = None,
    question: str | None = None,
    rules: Rules | None = None,
    store: Store = None,
    sources: str | Path | None = None,
    columns: Columns | None = None,
    encoding: str | None = None,
    folder: str | Path = DEFAULT_FOLDER,
) -> Data:
    """Load a config by name, or your own data: a path, `hf:NAME`, a frame, a Dataset, records or a dict of columns.

    A config comes from the built `folder` if that has it, else from the latest copy in `store`, else from its sources.
    `kind` is what the caller needs; any kind can serve as "prompts". With `templates`, each row is repeated under
    each. `prompted` gives prompts even to data that has none: its contexts, or its utterances.

    Your own data keeps every item, in order and unbalanced, and `every_item` asks the same of a config. `scale`,
    `labels` (in order, as a list or a dict from each to its name) and `question` describe your own annotations, and
    `rules` say which of them are ambiguous.
    """
    snapshot = None if store is None else FeatureStore.of(store).dataset
    scheme, rules = Scheme(scale, labels, question), rules or Rules()
    door = Door(sources, columns, folder, snapshot, encoding, scheme=scheme, rules=rules, every_item=every_item)
    if templates or chat or prompted or kind == "prompts":
        return door.prompted(data, kind, templates, chat)
    return door.open(data, kind)
