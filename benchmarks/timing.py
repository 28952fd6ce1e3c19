"""Timing and reporting that every benchmark shares."""

import time

import numpy as np
import pandas as pd


def best_time(function, repeats=3, budget=10.0):
    """The fastest of a few runs, in seconds. Repeats stop once they have used the budget."""
    times = []
    while len(times) < repeats and sum(times) < budget:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))


def print_table(header, rows):
    """A Markdown table, each row printed as soon as it is measured."""
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        print("| " + " | ".join(map(_cell, row)) + " |", flush=True)


def _cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def synthetic(rows, columns=20, classes=2, missing=0.0, seed=0):
    """Normal features and a noisy target made from the first eight. `classes=0` is regression."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns))
    signal = x[:, 0] + x[:, 1] * x[:, 2] + np.sin(2 * x[:, 3]) + 0.5 * x[:, 4:8].sum(axis=1)
    y = signal + rng.normal(scale=0.7, size=rows)
    if classes:
        y = np.searchsorted(np.quantile(y, np.arange(1, classes) / classes), y)
    if missing:
        x[rng.random(x.shape) < missing] = np.nan
    return pd.DataFrame(x, columns=[f"x{i}" for i in range(columns)]), y


def mixed(rows, columns=20, classes=2, seed=0):
    """`synthetic`, with every second column as text of 5, 15, 25 ... categories and the others rounded."""
    x, y = synthetic(rows, columns, classes, seed=seed)
    table = x.round(2)
    for index, name in enumerate(x.columns[1::2]):
        levels = np.array([f"category {n}" for n in range(5 + 10 * index)], object)
        table[name] = levels[((x[name] + 3) / 6 * len(levels)).clip(0, len(levels) - 1).astype(int)]
    return table, y
