"""Random numbers inside kernels, from a state of one word that the caller seeds."""

import math

import numpy as np

from treerules.learn.rule_list.state import Array
from treerules.util.jit import step


@step
def uniform(state: Array) -> float:
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return ((state[0] >> np.uint64(12)) + 0.5) / 2.0**52


@step
def noise(state: Array) -> float:
    """Gumbel noise: the best of several noisy scores is a draw from their softmax."""
    return -math.log(-math.log(uniform(state)))
