"""Arguments from users, checked against the annotations of the function that takes them."""

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin

from ambiguity_nlu.errors import BadInput

Checked = TypeVar("Checked", bound=Callable[..., Any])
_WORDS = {int: "a whole number", float: "a number", str: "text", bool: "True or False", NoneType: "None"}


def checked(function: Checked) -> Checked:
    """Refuse an argument of the wrong type by name. NumPy's numbers and arrays arrive as Python's."""
    if isinstance(function, type):
        function.__init__ = checked(function.__init__)  # type: ignore[misc]
        return function
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        bound = signature.bind(*args, **keywords)
        for name, given in bound.arguments.items():
            hint, value = signature.parameters[name].annotation, _plain(given)
            if not _fits(value, hint):
                raise BadInput(f"`{name}` must be {_described(hint)}, not {given!r:.60}.")
            bound.arguments[name] = value
        return function(*bound.args, **bound.kwargs)

    return cast(Checked, call)


def check_range(name: str, value: int | None, least: int, most: int) -> None:
    if value is not None and not least <= value <= most:
        raise BadInput(f"{name} is a whole number from {least} to {most:,}, not {value!r}.")


def _plain(value: Any) -> Any:
    if type(value) in (list, tuple) and value and type(value[0]) is not str:
        return type(value)(map(_plain, value))
    return value.tolist() if type(value).__module__ == "numpy" and hasattr(value, "tolist") else value


def _fits(value: Any, hint: Any) -> bool:
    origin, parts = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return any(_fits(value, part) for part in parts)
    if origin is Literal:
        return isinstance(value, str) and value in parts
    if origin in (Sequence, Iterable) and isinstance(value, Sequence):
        # Against a plain class, one item of each type stands for the rest, which keeps long lists quick.
        items = value if get_args(parts[0]) else {type(item): item for item in value}.values()
        return not isinstance(value, str) and all(_fits(item, parts[0]) for item in items)
    if hint in (int, float):
        return isinstance(value, int | hint) and not isinstance(value, bool)
    return hint in (Any, inspect.Parameter.empty) or isinstance(value, origin or hint)


def _described(hint: Any) -> str:
    origin, parts = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(map(_described, parts)))
    if origin is Literal:
        return " or ".join(map(repr, parts))
    if origin in (Sequence, Iterable):
        return "a list" if parts[0] is Any else f"a list (each {_described(parts[0])})"
    return _WORDS.get(hint) or f"a {(origin or hint).__name__}"
