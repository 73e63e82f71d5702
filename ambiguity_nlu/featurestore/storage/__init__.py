"""Files on disk: the folder, its commit log, segments, index, tables, snapshots and SQL views."""
