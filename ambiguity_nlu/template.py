"""A template turns a row's fields into a prompt."""

import hashlib
import json
import string
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from ambiguity_nlu.checks import checked
from ambiguity_nlu.errors import BadInput

PAIR_MARK = "\x1f"
"""In a template, it parts the two texts of a classifier's pair, which the tokenizer joins in its own way."""


def text_hash(text: str) -> str:
    """The SHA-256 hex of UTF-8 text, as DuckDB's `sha256()` gives it."""
    return hashlib.sha256(text.encode()).hexdigest()


@checked
@dataclass(frozen=True)
class Chat:
    """How a prompt is wrapped in a model's chat template. It is accepted wherever `chat=True` is."""

    system: str | None = None
    """A system prompt, which stands before the user's turn."""
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """The chat template's own variables, such as `{"enable_thinking": True}`. Thinking is off unless set here."""

    def __post_init__(self) -> None:
        try:
            object.__setattr__(self, "options", json.loads(json.dumps(dict(self.options))))
        except (TypeError, ValueError) as error:
            raise BadInput(f"A chat template's options are text, numbers, True, False or lists: {error}.") from None

    def __str__(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)


@checked
@dataclass(frozen=True)
class Template:
    """A named text with fields in braces, which a row's columns fill."""

    name: str
    text: str
    """Fields stand in braces, as in `Text: {text}`. Double a brace to keep it."""
    chat: bool | Chat = False
    """Wrap the prompt as one user turn of the model's chat template."""

    def __post_init__(self) -> None:
        if self.chat == Chat():
            object.__setattr__(self, "chat", True)

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> "Template":
        """From its row of the `templates` table, or from what `dataclasses.asdict` made of it."""
        chat = json.loads(row["chat_settings"]) if row.get("chat_settings") else row["chat"]
        name = row["template"] if "template" in row else row["name"]
        return cls(name, row["text"], Chat(**chat) if isinstance(chat, dict) else chat)

    def row(self) -> dict[str, Any]:
        settings = str(self.chat) if isinstance(self.chat, Chat) else None
        named = {"template": self.name, "template_hash": self.hash, "text": self.text}
        return named | {"chat": bool(self.chat), "chat_settings": settings}

    def in_chat(self, chat: bool | Chat = True) -> "Template":
        if isinstance(chat, Chat) and chat != Chat():
            return Template(f"{self.name.partition('+chat')[0]}+chat-{text_hash(str(chat))[:6]}", self.text, chat)
        return Template(f"{self.name}+chat", self.text, chat=True) if chat and not self.chat else self

    @cached_property
    def wrapping(self) -> str:
        """How a prompt becomes the model's input. Templates that agree in this and in the prompt share results."""
        if isinstance(self.chat, Chat):
            return f"chat {self.chat}"
        if self.chat:
            return "chat"
        return "pair" if PAIR_MARK in self.text else "plain"

    @cached_property
    def hash(self) -> str:
        return text_hash(f"{self.wrapping}\n{self.text}")

    @cached_property
    def fields(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for _, name in self._parts if name is not None))

    @cached_property
    def _parts(self) -> list[tuple[str, str | None]]:
        try:
            parts = list(string.Formatter().parse(self.text))
        except ValueError as error:
            raise BadInput(f"Template {self.name!r}: {error}. Double a brace to keep it as text.") from None
        if any(name == "" or spec or conversion for _, name, spec, conversion in parts):
            raise BadInput(f"Template {self.name!r}: braces hold just a column name. Double a brace to keep it.")
        return [(literal, name) for literal, name, _, _ in parts]

    def render(self, row: Mapping[str, object]) -> str:
        """Fill in the fields. Their values stay text, whatever braces they hold."""
        for name in self.fields:
            if name not in row:
                raise BadInput(f"Template {self.name!r} needs a column {name!r}. The data has: {', '.join(row)}.")
            if row[name] is None:
                raise BadInput(f"Template {self.name!r} needs {name!r}, which is empty in row {row.get('id', row)!r}.")
        return "".join(literal if name is None else f"{literal}{row[name]}" for literal, name in self._parts)


Templates = Template | Sequence[Template]
"""One for all prompts, or one for each."""
RAW = Template("raw", "{prompt}")
