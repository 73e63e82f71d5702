"""How a dataset's items got their labels, in words, for the opening of a report."""

from ambiguity_nlu.builders.rules import MANY_VOTES, Rules
from ambiguity_nlu.data import Data


def how_labelled(data: Data) -> str:
    rules = Rules(**data.rules)
    if "label_set" in data.rows.columns:
        return f"An item of {data.name} is clear if its set has one label, and ambiguous if it has several."
    if "ambiguous" in data.roles or data.name.startswith(("paper-", "mnli-lite")):
        return f"The items of {data.name} came labelled as clear or ambiguous."
    if data.scale != "nominal":
        return (
            f"An item of {data.name} is clear if the standard deviation of its ratings is at most "
            f"{rules.clear_spread:.1%} of the scale's length, and ambiguous from {rules.ambiguous_spread:.1%} on."
        )
    totals = data.rows["votes"].list.sum()
    few, many = (totals < MANY_VOTES).any(), (totals >= MANY_VOTES).any()
    dissent = f"{rules.dissent} votes" if rules.dissent else "two votes in five"
    below = f"its top label has under {rules.ambiguous_below:.0%} of the votes"
    sentences = []
    if few:
        sentences.append(
            f"An item of {data.name} is clear if its votes are unanimous, and ambiguous if a second label has "
            f"{dissent} or {below}."
        )
    if many:
        sentences.append(
            f"With {MANY_VOTES} votes or more, an item is clear if its top label has over {rules.clear_above:.0%} of "
            f"them, and ambiguous if it has under {rules.ambiguous_below:.0%}."
        )
    return " ".join(sentences) or f"The items of {data.name} have task labels, and no votes."
