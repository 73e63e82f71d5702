"""The datasets of `ambi probe`: opened for a target, given their roles and splits, and rendered for each model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from ambiguity_nlu.builders.door import Door, Source, TemplateName, several
from ambiguity_nlu.builders.own.own_table import is_own
from ambiguity_nlu.builders.splits import short_hashes, text_keys, with_splits
from ambiguity_nlu.catalog.configs import CONFIGS, whole_name
from ambiguity_nlu.data import Data, Kind
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.probes.design import Design, make_study
from ambiguity_nlu.probes.folds import cross_validated
from ambiguity_nlu.probes.study import Study
from ambiguity_nlu.template import Chat

VALIDATION_SHARE = 0.16
"""For data that comes with no training split, which is often small."""
_FIELDS = {"productions": ["context"], "psychometric": ["utterance"]}


@dataclass(frozen=True)
class Cast:
    """Which datasets train, tune and test, by their positions. Those trained on are tested on too."""

    train: list[int]
    tune: list[int]
    test: list[int]
    uneven: list[int]
    """The user's own, which nothing has balanced for training yet."""

    def study(self, datasets: Sequence[Data], design: Design, folds: int | None, balance: bool) -> Study:
        design = replace(design, balance=[datasets[at].name for at in self.uneven if balance])
        train, tune, test = ([datasets[at] for at in role] for role in (self.train, self.tune, self.test))
        return cross_validated(train, folds, design) if folds else make_study(train, tune or train, test, design)


@dataclass(frozen=True)
class Opener:
    door: Door
    target: str
    templates: TemplateName | Sequence[TemplateName]
    chat: bool | Chat
    folded: bool
    """Whether folds will take the place of all splits."""

    def open(self, train: Source, tune: Source, test: Source) -> tuple[Cast, list[Data], list[Data]]:
        """The roles, the datasets as they are stored, and the same with the splits that their roles need."""
        loaded: list[Data] = []
        sources: list[Source] = []
        roles: list[dict[int, None]] = [{}, {}, {}]
        for role, given in zip(roles, (train, tune, test), strict=True):
            for source in several(given):
                data = self._one(source)
                same = (at for at, each in enumerate(loaded) if each.name == data.name and each.rows.equals(data.rows))
                if (position := next(same, len(loaded))) == len(loaded):
                    loaded.append(data)
                    sources.append(source)
                role[position] = None
        if not roles[0]:
            raise BadInput("Name at least one dataset to train on, such as snli.")
        tested = roles[2] | roles[0] if set(roles[0]) <= set(roles[2]) else roles[0] | roles[2]
        ready = []
        for position, (source, data) in enumerate(zip(sources, loaded, strict=True)):
            used = [
                split for split, role in zip(("train", "validation", "test"), roles, strict=True) if position in role
            ]
            # Until the store names them, files of one name are told apart by their place in the command.
            namesakes = sum(each.name == data.name for each in loaded[:position])
            data = replace(data, name=f"{data.name}~{namesakes + 1}" if namesakes else data.name)
            data, own = self._counted(source, _grouped(data)), is_own(source) and not isinstance(source, Data)
            ready.append(data if self.folded else _split_for(used, data, own))
        uneven = [
            at for at, data in enumerate(loaded) if data.name not in CONFIGS and not data.origin.startswith("built:")
        ]
        return Cast(list(roles[0]), list(roles[1]), list(tested), uneven), loaded, ready

    def _one(self, source: Source) -> Data:
        door, kind = self.door, None
        kinds: dict[str, Kind] = {"ambiguity": "ambiguity", "votes": "ambiguity", "variability": "productions"}
        if self.target in kinds:
            door, kind = replace(door, every_item=self.target == "votes"), kinds[self.target]
        elif is_own(source) and not isinstance(source, Data):
            door, kind = replace(door, target=self.target), "ambiguity"
        return door.prompted(source, kind, self.templates, self.chat)

    def _counted(self, source: Source, data: Data) -> Data:
        """Where votes come from every item of a config, ambiguity is still judged on the config's own rows."""
        if self.target != "votes" or is_own(source) or whole_name(str(source)) == source:
            return data
        own = self.door.open(source).rows["id"]
        said = f"{data.name} is every item behind {source}. Ambiguity is calibrated and tested on {source}'s rows."
        rows = data.rows.with_columns(label=pl.when(pl.col("id").is_in(own.implode())).then("label"))
        return replace(data, rows=rows, notes=[*data.notes, said])


def _split_for(used: list[str], data: Data, own: bool) -> Data:
    """`used` are the splits that are asked of the dataset, by its roles."""
    present = set(data.rows["split"])
    if used in (["validation"], ["test"]):
        # A user's file that only tunes, or only tests, has no use for the splits that loading drew for it.
        drawn = own and not data.own_splits if data.kind == "ambiguity" else len(present) == 1
        audit = data.audit and data.audit | {"shortcuts": {}}  # They were scored on one of those splits.
        return replace(data, rows=data.rows.with_columns(split=pl.lit(used[0])), audit=audit) if drawn else data
    if data.kind == "ambiguity" or len(present) == 3:
        return data
    if len(present) == 1 or "test" not in present:
        rows, said = data.rows.drop("split"), "it is split by group into train, validation and test rows"
    else:
        rows = data.rows.with_columns(pl.col("split").cast(pl.String).replace("validation", "train"))
        said = "its test split is kept, and its other rows are split by group into train and validation rows"
    said = f"{data.name} does not have all three splits, so {said}."
    return replace(data, rows=with_splits(rows, 0, VALIDATION_SHARE), notes=[*data.notes, said])


def _grouped(data: Data) -> Data:
    """Rows that share a context, or the first line of one, stay on one side of every split."""
    if data.kind == "ambiguity":
        return data
    data = replace(data, fields=data.fields or _FIELDS.get(data.kind, ()))
    for name in ("group", "context_id"):
        if name in data.rows.columns and not data.rows[name].has_nulls():
            return replace(data, rows=data.rows.with_columns(group=pl.col(name).cast(pl.String)))
    first = pl.col(next(iter(data.fields), "prompt")).first().over("id").str.extract(r"(.*\S.*)")
    keys = text_keys(data.rows.select(text=first), ["text"])
    return replace(data, rows=data.rows.with_columns(group=short_hashes(keys)))
