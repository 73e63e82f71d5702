"""Progress and notes, always on stderr."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

LOG_SECONDS = 30
"""How often progress is printed where stderr is a file, such as a batch job's log."""
COMMAND: ContextVar[str | None] = ContextVar("command", default=None)
"""The `ambi` command that is running, which a report shows as what made it."""


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress(description: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
    """Show a bar with the rate and the time left. Yields a function that takes the units just finished."""
    from tqdm.auto import tqdm

    interval = 0.2 if sys.stderr.isatty() or "ipykernel" in sys.modules else LOG_SECONDS
    with tqdm(desc=description, total=total, unit=f" {unit}", delay=1, mininterval=interval, smoothing=0.05) as bar:
        yield bar.update
