"""The question before something is removed or leaves the machine."""

import sys

import click

from ambiguity_nlu.errors import AmbiError


def ask(question: str, outcome: str) -> None:
    """Return only if the answer is yes. `outcome` says what any other answer leaves."""
    sys.stdout.flush()  # What the question is about may still wait there.
    try:
        agreed = click.confirm(question, err=True)
    except (click.Abort, OSError):
        raise AmbiError(f"{outcome} To go ahead without the question, pass --yes (in Python, yes=True).") from None
    if not agreed:
        raise AmbiError(outcome)
