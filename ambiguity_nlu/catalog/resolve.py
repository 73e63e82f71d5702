"""What a --template value means."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.template import RAW, Template, text_hash

MAX_TEMPLATE_BYTES = 2**20


def resolve(values: Sequence[str | Path | Template], named: Mapping[str, Template]) -> list[Template]:
    """Each value is a template, its name, a file that holds it, its text, or `all` for every named one."""
    chosen: dict[str, Template] = {}
    for value in values:
        for template in named.values() if value == "all" else [_one(value, named)]:
            if chosen.setdefault(template.name, template) != template:
                raise BadInput(f"Two different templates are named {template.name!r}. Rename one of their files.")
    return list(chosen.values())


def _one(value: str | Path | Template, named: Mapping[str, Template]) -> Template:
    if isinstance(value, Template):
        return value
    if value in named:
        return named[str(value)]
    if value == RAW.name:
        return RAW
    if os.path.isfile(value):  # noqa: PTH113 (Path.is_file raises on text that is too long for a file name)
        template = _from_file(Path(value))
    elif "{" in str(value):
        text = str(value).replace("\\n", "\n")
        template = Template(f"custom-{text_hash(text)[:8]}", text)
    else:
        raise BadInput(
            f"There is no template or file named {str(value)!r}. Give one of {', '.join([*named, 'all'])}, "
            "a file, or text with {fields} in braces."
        )
    if not template.fields:
        raise BadInput(f"Template {template.name!r} has no field, so every prompt would be the same. Add a {{column}}.")
    return template


def _from_file(path: Path) -> Template:
    if path.stat().st_size > MAX_TEMPLATE_BYTES:
        raise BadInput(f"{path} is over 1 MB, the limit for a template. Check that it is the right file.")
    try:
        # Editors end a file with line breaks that are no part of the prompt.
        return Template(path.stem, re.sub(r"\n\s*\Z", "", path.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
