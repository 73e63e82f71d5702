"""Every table that a store can hold. SQL and upkeep work from these declarations alone."""

from ambiguity_nlu.featurestore.storage.tables import core, model_outputs, passage_scores, probe_results, tagged_texts

_MODULES = (core, model_outputs, passage_scores, tagged_texts, probe_results)
TABLES = {table.name: table for module in _MODULES for table in module.TABLES}
