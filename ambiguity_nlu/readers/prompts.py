"""A file of prompts."""

from pathlib import Path

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.readers.cells import texts
from ambiguity_nlu.readers.names import column, find_column
from ambiguity_nlu.readers.table import read_table

PROMPT_NAMES = ("prompt", "prompts", "instruction")
TEXT_NAMES = ("text", "sentence", "comment")


def read_prompts(path: str | Path) -> list[str]:
    """The lines of a .txt file, or a table's column of prompts, exactly as written."""
    names = (*PROMPT_NAMES, *TEXT_NAMES)
    frame = read_table(path, expected=names, places=True)
    try:
        return texts(frame, find_column(frame, *names) or column(frame, "prompt"), required=True, strip=False).to_list()
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
