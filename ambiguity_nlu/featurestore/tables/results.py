from ambiguity_nlu.featurestore.tables.table import Table

TABLES: list[Table] = []
