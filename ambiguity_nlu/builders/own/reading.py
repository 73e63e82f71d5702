"""How the user's own table is to be read."""

from dataclasses import dataclass, field

from ambiguity_nlu.builders.own.roles import Columns
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.builders.scheme import Scheme


@dataclass(frozen=True)
class Reading:
    columns: Columns = field(default_factory=dict)
    encoding: str | None = None
    scheme: Scheme = field(default_factory=Scheme)
    rules: Rules = field(default_factory=Rules)
    target: str | None = None
    """A column to predict, which then needs no annotations beside it."""
    prompts_first: bool = False
    """Take any table with a prompt column as prompts."""
    name: str | None = None
