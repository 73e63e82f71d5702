"""Looking after a store: all of it is safe beside readers and writers, and when killed."""

from ambiguity_nlu.featurestore.upkeep.compaction import compact
from ambiguity_nlu.featurestore.upkeep.removal import remove
from ambiguity_nlu.featurestore.upkeep.sharing import pull, push
from ambiguity_nlu.featurestore.upkeep.sizes import disk_bytes, info
from ambiguity_nlu.featurestore.upkeep.transfer import merge
from ambiguity_nlu.featurestore.upkeep.verification import verify

__all__ = ["compact", "disk_bytes", "info", "merge", "pull", "push", "remove", "verify"]
