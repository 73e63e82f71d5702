"""The options of a build."""

from dataclasses import dataclass

from ambiguity_nlu.checks import checked
from ambiguity_nlu.errors import BadInput

MANY_VOTES = 20
"""From this many votes on, an item is judged by its top label's share."""


@checked
@dataclass(frozen=True)
class Rules:
    """How votes become labels, and how rows are split and balanced."""

    clear_above: float = 0.8
    """With many votes, an item is clear when its top label has more than this share."""
    ambiguous_below: float = 0.6
    """An item is ambiguous when its top label has less than this share."""
    dissent: int | None = None
    """With few votes, an item is ambiguous when a second label has this many. None: two in five, rounded."""
    min_votes: int | None = None
    """A clear item needs this many votes. None: as many as most items have, from two up to five."""
    balance: bool = True
    """Keep as many clear as ambiguous rows: in each split of a config, and in the training split of your own data."""
    seed: int = 0
    """Picks the rows that balancing keeps, their order and their templates."""
    split_seed: int = 0
    """Picks each group's split. Apart from `seed`, so that configs built with different seeds share their splits."""
    clear_spread: float = 0.125
    """On a scale, an item is clear when its standard deviation is at most this share of the scale's length."""
    ambiguous_spread: float = 0.25
    """On a scale, an item is ambiguous when its standard deviation is at least this share of the scale's length."""

    def __post_init__(self) -> None:
        if not 0 < self.ambiguous_below <= self.clear_above < 1:
            raise BadInput(
                f"The thresholds are shares with 0 < ambiguous-below <= clear-above < 1, such as 0.6 and 0.8; "
                f"got {self.ambiguous_below} and {self.clear_above}."
            )
        if not 0 <= self.clear_spread < self.ambiguous_spread <= 0.5:
            raise BadInput(
                "The spreads are shares of the scale with 0 <= clear-spread < ambiguous-spread <= 0.5, such as 0.125 "
                f"and 0.25; got {self.clear_spread} and {self.ambiguous_spread}."
            )
        if any(votes is not None and votes < 1 for votes in (self.dissent, self.min_votes)):
            raise BadInput("dissent and min-votes count votes, so they are at least 1.")
