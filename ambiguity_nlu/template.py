"""A template turns a row's fields into a prompt."""

import hashlib
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ambiguity_nlu.checks import checked
from ambiguity_nlu.errors import BadInput


def text_hash(text: str) -> str:
    """The SHA-256 hex of UTF-8 text, as DuckDB's `sha256()` gives it."""
    return hashlib.sha256(text.encode()).hexdigest()


@checked
@dataclass(frozen=True)
class Template:
    """A named text with fields in braces, which a row's columns fill."""

    name: str
    text: str
    """Fields stand in braces, as in `Text: {text}`. Double a brace to keep it."""
    chat: bool = False
    """Wrap the prompt as one user turn of the model's chat template."""

    def in_chat(self, chat: bool = True) -> "Template":
        return Template(f"{self.name}+chat", self.text, chat=True) if chat and not self.chat else self

    @cached_property
    def hash(self) -> str:
        return text_hash(f"{'chat' if self.chat else 'plain'}\n{self.text}")

    @cached_property
    def fields(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(field for _, field in self._parts if field is not None))

    @cached_property
    def _parts(self) -> list[tuple[str, str | None]]:
        try:
            parts = list(string.Formatter().parse(self.text))
        except ValueError as error:
            raise BadInput(f"Template {self.name!r}: {error}. Double a brace to keep it as text.") from None
        if any(field == "" or spec or conversion for _, field, spec, conversion in parts):
            raise BadInput(f"Template {self.name!r}: braces hold just a column name. Double a brace to keep it.")
        return [(literal, field) for literal, field, _, _ in parts]

    def render(self, row: Mapping[str, object]) -> str:
        """Fill in the fields. Their values stay text, whatever braces they hold."""
        for field in self.fields:
            if field not in row:
                raise BadInput(f"Template {self.name!r} needs a column {field!r}. The data has: {', '.join(row)}.")
            if row[field] is None:
                raise BadInput(f"Template {self.name!r} needs {field!r}, which is empty in row {row.get('id', row)!r}.")
        return "".join(literal if field is None else f"{literal}{row[field]}" for literal, field in self._parts)


Templates = Template | Sequence[Template]
"""One for all prompts, or one for each."""
RAW = Template("raw", "{prompt}")
