"""The distribution that each next token is drawn from. Importing this needs no torch."""

import math
from dataclasses import dataclass, fields

from ambiguity_nlu.errors import BadInput

FORMS = "unbiased, temperature=0.75, top-k=40, nucleus=0.9 or typical=0.2"
ALIASES = {"top_p": "nucleus", "typical_p": "typical"}


@dataclass(frozen=True)
class Decoding:
    """With no field set, the model's own distribution. A checkpoint's generation defaults are never applied."""

    temperature: float = 1.0
    """Divides the logits, before any of the cuts below."""
    top_k: int | None = None
    """Keep the k likeliest tokens."""
    nucleus: float | None = None
    """Keep the likeliest tokens, until they hold this much probability."""
    typical: float | None = None
    """Keep the tokens whose surprisal is nearest to the entropy, until they hold this much probability."""

    def __post_init__(self) -> None:
        if not 0 < self.temperature < math.inf:
            raise BadInput(f"A temperature is above 0, not {self.temperature:g}. For greedy decoding, use top-k=1.")
        if self.top_k is not None and not (self.top_k >= 1 and float(self.top_k).is_integer()):
            raise BadInput(f"top-k is a whole number from 1, not {self.top_k:g}.")
        for name, mass in ("nucleus", self.nucleus), ("typical", self.typical):
            if mass is not None and not 0 < mass <= 1:
                raise BadInput(f"{name} is a probability above 0 and at most 1, not {mass:g}.")
            if mass == 1:  # Cuts nothing, so it shares the samples of the uncut distribution.
                object.__setattr__(self, name, None)
        if sum(cut is not None for cut in (self.top_k, self.nucleus, self.typical)) > 1:
            raise BadInput("Give only one of top-k, nucleus and typical. Each can be combined with a temperature.")

    @classmethod
    def parse(cls, text: "str | Decoding") -> "Decoding":
        """Read what `str` writes, such as `nucleus=0.9` or `temperature=0.75,top-k=40`."""
        if isinstance(text, Decoding):
            return text
        if text.strip().lower() == "unbiased":
            return cls()
        try:
            parts = [part.strip().split("=") for part in text.lower().split(",")]
            named = {name.strip().replace("-", "_"): float(value) for name, value in parts}
            return cls(**{ALIASES.get(name, name): value for name, value in named.items()})  # type: ignore[arg-type]
        except BadInput:
            raise
        except (TypeError, ValueError):
            raise BadInput(f"Unknown decoding {text!r}. Write it like {FORMS}.") from None

    def __str__(self) -> str:
        changed = [
            (field.name, value) for field in fields(self) if (value := getattr(self, field.name)) != field.default
        ]
        return ",".join(f"{name.replace('_', '-')}={value:.15g}" for name, value in changed) or "unbiased"
