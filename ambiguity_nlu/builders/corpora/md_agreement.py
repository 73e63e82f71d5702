"""MD-Agreement in the splits of LeWiDi 2023: tweets with five votes each on whether they are offensive."""

from ambiguity_nlu.builders.own.own_annotations import published_annotations
from ambiguity_nlu.builders.own.split_files import SplitFiles
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.builders.scheme import Scheme
from ambiguity_nlu.builders.sources import Sources
from ambiguity_nlu.data import Data

_FILES = {"train": "train", "validation": "dev", "test": "test"}
_SCHEME = Scheme(labels={0: "not offensive", 1: "offensive"}, question="Is this tweet offensive?")


def md_agreement(name: str, sources: Sources, rules: Rules) -> Data:
    paths = {split: sources.path(f"md-agreement/MD-Agreement_{stem}.json") for split, stem in _FILES.items()}
    table = SplitFiles(name, paths).read()
    table = table.select("id", "split", "text", "annotations", "annotators", source="other_info.domain")
    return published_annotations(name, table, {"votes": "annotations"}, _SCHEME, rules)
