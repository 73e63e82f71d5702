"""A report: sections of text, tables and figures, written as one self-contained page or as the figures alone."""

from __future__ import annotations

import base64
import io
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.progress import COMMAND, note
from ambiguity_nlu.whole_files import write_whole

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
"""Okabe and Ito's palette, which colour-blind readers can tell apart."""
DPI = 160
STYLE: Any = {
    "axes.prop_cycle": f"cycler('color', {[color[1:] for color in COLORS]})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    # A dollar sign in a user's text is not mathematics. A log axis therefore needs a ScalarFormatter.
    "text.parse_math": False,
}


@dataclass(frozen=True)
class Chart:
    name: str
    """A few words joined by hyphens, for the name of its file."""
    figure: Figure
    caption: str = ""


@dataclass(frozen=True)
class Caution:
    """Text that a reader must not miss."""

    text: str


Block = str | Caution | Chart | pl.DataFrame


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@contextmanager
def figure(width: float = 8, height: float = 3.5) -> Iterator[Figure]:
    """A new figure in the reports' style, to draw on inside the block. It needs no display and no pyplot."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(STYLE):
        yield Figure(figsize=(width, height), layout="constrained")


def check_path(path: str | Path | None) -> None:
    """Refuse a report's name before any long work is done."""
    if path and Path(path).suffix.lower() not in (".html", ".png", ".pdf"):
        raise BadInput(f"Cannot write the report {str(path)!r}: its name must end in .html, .png or .pdf.")


def write(path: str | Path, title: str, sections: Sequence[Section]) -> list[Path]:
    """Write the page (.html), a figure a page (.pdf), or a figure a file (.png). Returns the files written.

    The first PNG takes the given name, and the others add their own to it.
    """
    from matplotlib import rc_context

    check_path(path)
    path = Path(path)
    charts = [block for section in sections for block in section.blocks if isinstance(block, Chart)]
    suffix = path.suffix.lower()
    if suffix != ".html" and not charts:
        raise BadInput(f"This result has no figure to save as {path.name}. Ask for an .html report.")
    with rc_context(STYLE):
        if suffix == ".html":
            contents = {path: _html(title, sections).encode()}
        elif suffix == ".pdf":
            contents = {path: _pdf(charts)}
        else:
            contents = {path: _png(charts[0])}
            for number, chart in enumerate(charts[1:], 2):
                name = "".join(c if c.isalnum() else "-" for c in chart.name)
                contents[path.with_stem(f"{path.stem}-{number}-{name}")] = _png(chart)
    write_whole(contents)
    note(f"Wrote {', '.join(map(str, contents))}.")
    return list(contents)


def _png(chart: Chart) -> bytes:
    buffer = io.BytesIO()
    chart.figure.savefig(buffer, format="png", dpi=DPI)
    return buffer.getvalue()


def _pdf(charts: Sequence[Chart]) -> bytes:
    from matplotlib.backends.backend_pdf import PdfPages

    buffer = io.BytesIO()
    with PdfPages(buffer) as pages:
        for chart in charts:
            pages.savefig(chart.figure)
    return buffer.getvalue()


def _cell(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float):
        return f"{value:.3g}" if 0 < abs(value) < 0.001 else f"{value:.{3 if abs(value) < 100 else 1}f}"
    return ", ".join(map(_cell, value)) if isinstance(value, list) else str(value)


def _html(title: str, sections: Sequence[Section]) -> str:
    from importlib.metadata import version

    import jinja2

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(cell=_cell, png=lambda chart: base64.b64encode(_png(chart)).decode())
    environment.tests.update(
        chart=lambda block: isinstance(block, Chart), caution=lambda block: isinstance(block, Caution)
    )
    template = environment.from_string((files("ambiguity_nlu.reports") / "page.html").read_text(encoding="utf-8"))
    return template.render(title=title, sections=sections, command=COMMAND.get(), version=version("ambiguity-nlu"))
