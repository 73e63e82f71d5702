"""The apostrophe that keeps a spreadsheet from running a CSV cell as a formula, and how to take it off again."""

import re

# Text that already starts with apostrophes gets one more, so that taking one off is always right.
_FORMULA = re.compile(r"'*[=+\-@\t\r\n]")


def guarded(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def unguarded(cell: str) -> str:
    """The text that `guarded` made this cell from."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
