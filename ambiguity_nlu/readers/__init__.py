"""The one place where users' files become tables."""

from ambiguity_nlu.readers.cells import lists, numbers, texts
from ambiguity_nlu.readers.names import LINE, column, find_column
from ambiguity_nlu.readers.table import SUFFIXES, read_table

__all__ = ["LINE", "SUFFIXES", "column", "find_column", "lists", "numbers", "read_table", "texts"]
