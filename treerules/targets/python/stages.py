"""Where an ensemble's `predict` may stop, because the trees still to come cannot change the label."""

from itertools import accumulate
from typing import NamedTuple

from treerules.model.rules import Block
from treerules.model.ruleset import RuleSet

_MOST_STAGES = 16
_FEWEST_TREES_IN_A_STAGE = 4
_ROUNDING = 1e-9  # of the terms' magnitudes: far above what summing them can lose


class Stage(NamedTuple):
    start: int
    end: int
    safe_lead: float
    """A class that leads by more than this after these trees has won."""


def stages(rules: RuleSet) -> list[Stage]:
    count = len(rules.lists)
    if not rules.is_classifier or len(rules.classes) < 2:
        return [Stage(0, count, 0.0)]
    swings = [_swing(rules, block) for block in rules.lists]
    to_come = list(accumulate(reversed(swings), initial=0.0))[::-1]
    widest = to_come[0] + 2 * max(map(abs, rules.base), default=0.0)
    step = max(_FEWEST_TREES_IN_A_STAGE, count // _MOST_STAGES)
    ends = [end for end in range(step, count, step) if 2 * to_come[end] < widest] + [count]
    return [
        Stage(start, end, to_come[end] + _ROUNDING * widest)
        for start, end in zip([0, *ends], ends, strict=False)
    ]


def _swing(rules: RuleSet, block: Block) -> float:
    """The most that one tree can add to a score, plus the most it can take from another."""
    return max(max(0.0, *scores) - min(0.0, *scores) for scores in map(rules.scores_of, block.leaves()))
