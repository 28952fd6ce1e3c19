"""How many seeds a property test runs: a fifth of them, or all with TREERULES_ALL_SEEDS=1, as in CI."""

import math
import os

ALL_SEEDS = bool(os.environ.get("TREERULES_ALL_SEEDS"))


def seeds(every, at_least=1, turn=0):
    """Of a count or a sequence of seeds, those to run. Cases with different turns take different ones."""
    every = list(range(every) if isinstance(every, int) else every)
    if ALL_SEEDS:
        return every
    count = max(at_least, math.ceil(len(every) / 5))
    return [every[(turn * count + index) % len(every)] for index in range(count)]
