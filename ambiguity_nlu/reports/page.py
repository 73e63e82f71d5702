"""A report: sections of text, tables and figures, written as one self-contained page or as the figures alone."""

from __future__ import annotations

import base64
import io
import math
import textwrap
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
    title: str
    caption: str = ""
    """With the title, all that a reader of this figure alone needs."""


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


def write(
    path: str | Path, title: str, sections: Sequence[Section], finding: Sequence[str] = (), about: Sequence[str] = ()
) -> list[Path]:
    """Write the page (.html), a figure a page (.pdf), or a figure a file (.png). Returns the files written.

    The page opens with the sentences of `finding`, then with `about`: how the data was labelled and what was left
    out. The first PNG takes the given name, and the others add their own to it.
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
            contents = {path: _html(title, sections, finding, about).encode()}
        elif suffix == ".pdf":
            contents = {path: _pdf(charts)}
        else:
            contents = {path: _png(_standalone(charts[0]), "tight")}
            for number, chart in enumerate(charts[1:], 2):
                name = "".join(c if c.isalnum() else "-" for c in chart.name)
                contents[path.with_stem(f"{path.stem}-{number}-{name}")] = _png(_standalone(chart), "tight")
    write_whole(contents)
    note(f"Wrote {', '.join(map(str, contents))}.")
    return list(contents)


def _standalone(chart: Chart) -> Figure:
    """The figure with its title above and its caption below, in bands of their own that squeeze nothing."""
    drawn = chart.figure
    width, height = drawn.get_size_inches()
    title, caption = textwrap.wrap(chart.title, int(width * 10)), textwrap.wrap(chart.caption, int(width * 16))
    drawn.draw_without_rendering()
    drawn.set_layout_engine("none")
    for legend in drawn.legends:
        legend.set_bbox_to_anchor((0, 0, 1, 1), drawn.transFigure)  # Or it would move to the larger box's edge.
    # Text outside the canvas is kept by the tight box that the figure is saved with.
    drawn.text(0.01, 1 + 0.08 / height, "\n".join(title), fontsize=11, fontweight="bold", va="bottom")
    drawn.text(0.01, -0.08 / height, "\n".join(caption), fontsize=8.5, va="top", color="#444444")
    return drawn


def _png(drawn: Figure, box: str | None = None) -> bytes:
    buffer = io.BytesIO()
    drawn.savefig(buffer, format="png", dpi=DPI, bbox_inches=box)
    return buffer.getvalue()


def _pdf(charts: Sequence[Chart]) -> bytes:
    from matplotlib.backends.backend_pdf import PdfPages

    buffer = io.BytesIO()
    with PdfPages(buffer) as pages:
        for chart in charts:
            pages.savefig(_standalone(chart), bbox_inches="tight")
    return buffer.getvalue()


def _cell(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float):
        return f"{value:.3g}" if 0 < abs(value) < 0.001 else f"{value:.{3 if abs(value) < 100 else 1}f}"
    return ", ".join(map(_cell, value)) if isinstance(value, list) else str(value)


def _html(title: str, sections: Sequence[Section], finding: Sequence[str], about: Sequence[str]) -> str:
    from importlib.metadata import version

    import jinja2

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(cell=_cell, png=lambda chart: base64.b64encode(_png(chart.figure)).decode())
    environment.tests.update(
        chart=lambda block: isinstance(block, Chart), caution=lambda block: isinstance(block, Caution)
    )
    template = environment.from_string((files("ambiguity_nlu.reports") / "page.html").read_text(encoding="utf-8"))
    made = {"command": COMMAND.get(), "version": version("ambiguity-nlu")}
    return template.render(title=title, finding=finding, about=about, sections=sections, **made)
