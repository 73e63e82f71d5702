"""Copy datasets from one store to another, under names that leave the target's own with their meaning."""

import json
import time
from dataclasses import dataclass, replace
from itertools import count

from ambiguity_nlu.errors import DamagedStore
from ambiguity_nlu.featurestore.storage import snapshots
from ambiguity_nlu.featurestore.storage.dataset_columns import renamed, renumbered
from ambiguity_nlu.featurestore.storage.dataset_names import MERGED, Version, free_name, stem, versions
from ambiguity_nlu.featurestore.storage.folder import REPAIR
from ambiguity_nlu.featurestore.storage.shareable import shareable
from ambiguity_nlu.featurestore.storage.snapshot_rows import keep
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables.core import (
    EXAMPLES,
    FORMAT_1,
    SNAPSHOT_PARTS,
    SNAPSHOT_RUNS,
    SNAPSHOT_USES,
    SNAPSHOTS,
)
from ambiguity_nlu.featurestore.storage.tables.declaration import Table
from ambiguity_nlu.featurestore.upkeep.portion import Portion
from ambiguity_nlu.featurestore.upkeep.scope import among
from ambiguity_nlu.progress import note
from ambiguity_nlu.sql_text import identifier, literal

Moves = dict[Version, Version]
"""For each version in the source, what it is in the target. `latest` says whether this copy makes it the latest."""
_USES_APART_NS = 1_000_000
"""Room for later uses of an earlier version, which must not overtake the latest."""
_OF_THE_STORE = ("config", "snapshot", "other", "prompt", "prompt_hash", "template", "template_hash")


@dataclass(frozen=True)
class DatasetCopy:
    portion: Portion
    target: Storage
    maker: str
    """SQL for a `model_id` as the target knows it."""

    def run(self) -> tuple[Moves, int]:
        """Also returns the number of new rows."""
        if not self.portion.datasets:
            return {}, 0
        with self.target.folder.lock("datasets"):
            held = versions(self.target)
            moves, added = self._moves(held), 0
            clock = count(max([time.time_ns(), *(each.used_ns + _USES_APART_NS for each in held)]), _USES_APART_NS)
            for theirs, ours in moves.items():
                added += self._copy(theirs, replace(ours, used_ns=next(clock)) if ours.latest else ours)
                if ours.latest and theirs.latest and ours.config != theirs.config:
                    note(f"There is another dataset named {theirs.config}, so the one copied is {ours.config}.")
        return moves, added

    def _moves(self, held: list[Version]) -> Moves:
        moves: Moves = {}
        taken, everything = {each.config for each in held}, versions(self.portion.source)
        # Those whose own name is free go first, so that no other is given it.
        for config in sorted({each.config for each in self.portion.datasets}, key=lambda name: (name in taken, name)):
            lineage = [each for each in self.portion.datasets if each.config == config]
            known = {each: found for each in everything if each.config == config and (found := self._found(each, held))}
            # Versions that only results need go under the name of the latest. A push updates what it sent before.
            home = known.get(lineage[-1]) or next((each for each in known.values() if self._updates(each)), None)
            name = home.config if home else free_name(config, taken)
            taken.add(name)
            for number, theirs in enumerate(lineage):
                if found := known.get(theirs):
                    reverted = self.portion.leaving and theirs.latest and not found.latest
                    moves[theirs] = replace(found, latest=reverted or found.origin is None)
                else:
                    snapshot = theirs.snapshot if self.portion.whole else theirs.shared_as
                    origin = FORMAT_1 if self.portion.whole and theirs.origin == FORMAT_1 else MERGED
                    latest = lineage[-1] not in known
                    moves[theirs] = Version(name, snapshot, theirs.shared_as, origin, number * _USES_APART_NS, latest)
        return moves

    def _updates(self, found: Version) -> bool:
        return self.portion.leaving and found.latest

    def _found(self, theirs: Version, held: list[Version]) -> Version | None:
        """The target's copy of it. One with the user's own columns stands for one without them."""
        wanted = theirs.snapshot if self.portion.whole else theirs.shared_as
        same = [
            each
            for each in held
            if stem(each.config) == stem(theirs.config) and wanted in (each.snapshot, each.shared_as)
        ]
        return max(same, key=lambda each: (each.latest, each.config == theirs.config), default=None)

    def _copy(self, theirs: Version, ours: Version) -> int:
        source, target = self.portion.source, self.target
        own = f"config = {literal(theirs.config)} AND snapshot = {literal(theirs.snapshot)}"
        name = {"config": ours.config, "snapshot": ours.snapshot}
        moved = [f"{literal(value)} AS {column}" for column, value in name.items()]

        def rows(table: Table, condition: str = "true", changed: tuple[str, ...] = ()) -> str:
            terms = ", ".join([*moved, *changed])
            return f"SELECT * REPLACE ({terms}) FROM stored.{table.name} WHERE {own} AND {condition}"

        used = "true"
        blanked: tuple[str, ...] = ()
        if self.portion.whole:
            added = sum(target.append(table, source.sql(rows(table))) for table in (SNAPSHOTS, SNAPSHOT_PARTS))
        else:
            if (data := snapshots.read(source, theirs)) is None:
                raise DamagedStore(f"{source.path} has lost the rows of {theirs.name}. {REPAIR}")
            shared = shareable(data)
            added = keep(target, name, shared, ours.shared_as)
            used = f"(template, template_hash) IN (SELECT (template, template_hash) FROM ({self.portion.templates()}))"
            blanked = _blanked(set(data.rows.columns) - set(shared.rows.columns))
        added += target.append(EXAMPLES, source.sql(rows(EXAMPLES, used, blanked)))
        runs = rows(SNAPSHOT_RUNS, among("model_id", self.portion.scope.model_ids), (f"{self.maker} AS model_id",))
        added += target.append(SNAPSHOT_RUNS, source.sql(runs))
        renderings = source.sql(f"SELECT template, template_hash FROM stored.renderings WHERE {own} AND {used}")
        return added + self._use(ours, dict(renderings.iter_rows()))

    def _use(self, ours: Version, renderings: dict[str, str]) -> int:
        """Where the target has a template of the same name, its own text stays the one that `examples` shows."""
        name = {"config": ours.config, "snapshot": ours.snapshot}
        held = {row["template"] for row in self.target.records(SNAPSHOT_USES) if name.items() <= row.items()}
        if held and not ours.latest:
            renderings = {template: digest for template, digest in renderings.items() if template not in held}
        else:
            renderings = renderings or {"": ""}
        use = name | {"used_ns": ours.used_ns + 1, "origin": ours.origin or MERGED}
        rows = [use | {"template": template, "template_hash": digest} for template, digest in renderings.items()]
        return self.target.append(SNAPSHOT_USES, rows)


def under_new_names(table: Table, rows: str, moves: Moves) -> str:
    """A query of results, with each dataset as the target knows it."""
    if not table.datasets or not moves:
        return rows
    names = {f"{theirs.config}@{theirs.snapshot}": ours.config for theirs, ours in moves.items()}
    names |= {f"{theirs.config}@": ours.config for theirs, ours in moves.items() if theirs.origin == FORMAT_1}
    ids = {theirs.snapshot: ours.snapshot for theirs, ours in moves.items()}
    maps = [f"map({literal(list(each))}, {literal(list(each.values()))})" for each in (names, ids)]
    terms = ", ".join(renamed(table, "new_names") + renumbered(table, "new_ids"))
    return f"SELECT own.* REPLACE ({terms}) FROM ({rows}) AS own, (SELECT {maps[0]} AS new_names, {maps[1]} AS new_ids)"


def _blanked(private: set[str]) -> tuple[str, ...]:
    """Terms for REPLACE that take these columns out of `examples`."""
    patch = literal(json.dumps(dict.fromkeys(private)))
    standard = private.intersection(EXAMPLES.columns).difference(_OF_THE_STORE)
    other = f"if(other IS NULL, NULL, json_merge_patch(other, {patch})::VARCHAR) AS other"
    return other, *(f"NULL AS {identifier(column)}" for column in standard)
