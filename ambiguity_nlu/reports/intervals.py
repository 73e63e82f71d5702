"""A table for reading: each estimate in one cell with its interval, and no column that is empty."""

from collections.abc import Iterator

import polars as pl

LOGLIKS = ("delta_loglik", "held_out", "over_surprisal")
SHARED = ("dataset", "response", "distance", "producer", "against", "controls", "spillover", "fit")
COUNTS = ("contexts", "items", "observations", "participants", "undefined")


def readable(frame: pl.DataFrame) -> pl.DataFrame:
    """Fold COLUMN, COLUMN_low and COLUMN_high into text such as `0.41 [0.39,0.43]`, and give shares as percentages."""

    def cell(digits: int, value: float | None, low: float | None = None, high: float | None = None) -> str | None:
        if value is None:
            return None
        return f"{value:z.{digits}f}" + ("" if low is None else f" [{low:z.{digits}f},{high:z.{digits}f}]")

    for name in [column.removesuffix("_low") for column in frame.columns if column.endswith("_low")]:
        digits = 1 if name in LOGLIKS else 3
        cells = [cell(digits, *row) for row in frame.select(name, f"{name}_low", f"{name}_high").iter_rows()]
        frame = frame.with_columns(pl.Series(name, cells, pl.String)).drop(f"{name}_low", f"{name}_high")
    for name in {"delta_loglik", "delta_r2", "held_out_r2"} & set(frame.select(pl.col(pl.Float64)).columns):
        frame = frame.with_columns(pl.Series(name, [cell(1 if name in LOGLIKS else 3, own) for own in frame[name]]))
    for name in {"capped", "capped_against"} & set(frame.columns):
        frame = frame.with_columns(pl.Series(name, [own if own is None else f"{own:.1%}" for own in frame[name]]))
    frame = frame.with_columns(pl.col(pl.Float64).round(3))
    return frame.select(column for column in frame if column.null_count() < len(column)) if frame.height else frame


def with_texts_on_lines(frame: pl.DataFrame) -> pl.DataFrame:
    """Lists of productions as one cell each, a production to a line."""
    return frame.with_columns(pl.col(pl.List(pl.String)).list.eval("• " + pl.element()).list.join("\n"))


def split_by(frame: pl.DataFrame, *columns: str) -> Iterator[str | pl.DataFrame]:
    """For a page: a readable table for each value of `columns`, under a line that says what its rows share."""
    for part in frame.partition_by(columns):
        table, lines = narrowed(readable(part))
        yield from ("; ".join(filter(None, lines)), table)


def narrowed(frame: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Move what many rows repeat out of the table, into lines for above it."""
    listed = [name for name in ("measured_with",) if name in frame.columns]
    if "source" in frame.columns and frame["predictor"].n_unique() == frame.n_unique(["predictor", "source"]):
        listed.append("source")
    shared = [name for name in (*SHARED, *COUNTS) if name in frame.columns and frame[name].drop_nulls().n_unique() == 1]
    # Beside the gains there is no room for a column of shares.
    if "delta_loglik" in frame.columns and "capped" in frame.columns:
        listed.append("capped")
    values = {name: frame[name].drop_nulls().unique(maintain_order=True) for name in [*shared, *listed]}
    stated = {name: f"{name.replace('_', ' ')}: {', '.join(map(str, own))}" for name, own in values.items()}
    shared = [name for name in shared if values[name][0] != 0]
    lines = ["; ".join(stated[name] for name in shared), *(stated[name] for name in listed)]
    return frame.drop(*stated, "context_id", strict=False), lines
