"""Every table that a store can hold. SQL and upkeep work from these declarations alone."""

from ambiguity_nlu.featurestore.storage.tables import core, model_outputs, probe_results, tagged_texts

TABLES = {table.name: table for module in (core, model_outputs, tagged_texts, probe_results) for table in module.TABLES}
