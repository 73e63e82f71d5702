"""Every table that a store can hold. SQL and upkeep work from these declarations alone."""

from ambiguity_nlu.featurestore.tables import core, language, metrics, results

TABLES = {table.name: table for module in (core, language, metrics, results) for table in module.TABLES}
