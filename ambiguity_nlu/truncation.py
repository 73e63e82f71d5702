"""What becomes of an input that exceeds the model's window."""

import re
from dataclasses import dataclass

from ambiguity_nlu.errors import BadInput


@dataclass(frozen=True)
class Truncation:
    keep: str = "none"
    """The part that stays, `start` or `end`. With `none`, the input is refused."""
    cap: int | None = None
    """In tokens. None is the model's window."""

    @classmethod
    def parse(cls, given: bool | str | None) -> "Truncation":
        """Read what `str` writes, such as `start:100`. True keeps the end."""
        text = "end" if given is True else given or "none"
        if not re.fullmatch(r"none|(start|end)(:[1-9]\d*)?", text):
            raise BadInput(f"Unknown truncation {text!r}. Name the part to keep: end, start or start:100.")
        keep, _, cap = text.partition(":")
        return cls(keep, int(cap) if cap else None)

    def __bool__(self) -> bool:
        return self.keep != "none"

    def __str__(self) -> str:
        return f"{self.keep}:{self.cap}" if self.cap else self.keep


UNCUT = Truncation()
