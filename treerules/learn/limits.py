"""How large a list or a scorecard may be."""

import math
from dataclasses import dataclass, replace

from treerules.util.errors import OptionError


@dataclass(frozen=True)
class Limits:
    max_rules: int | None = None
    """The default rule is counted, as in `RuleSet.size`."""
    max_conditions: int | None = None
    penalty: float | None = None
    """Multiplies the usual price of a condition."""
    seed: int = 0
    min_leaf: int | None = None
    """The fewest rows that a rule may take."""

    def __post_init__(self) -> None:
        for name, least in (("max_rules", 1), ("max_conditions", 0), ("seed", 0), ("min_leaf", 1)):
            value = getattr(self, name)
            if value is not None and value < least:
                raise OptionError(f"{name} must be a whole number, {least} or more, not {value!r}.")
        if self.penalty is not None and not 0 < self.penalty < math.inf:
            raise OptionError(f"penalty must be a number above zero, not {self.penalty!r}. The default is 1.")

    def capped(self, conditions: int) -> "Limits":
        """With at most so many conditions too."""
        own = conditions if self.max_conditions is None else self.max_conditions
        return replace(self, max_conditions=min(own, conditions))
