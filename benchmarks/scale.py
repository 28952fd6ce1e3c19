"""Time and peak memory at ten times the usual size.

    python -m benchmarks.scale [WORD]

Each case runs in a process of its own: `fit` on a frame, then `predict` on the same rows. Memory is
the process's peak, the frame included. WORD picks the cases whose name has it.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

import treerules as tr
from benchmarks.timing import print_table, synthetic


def many_levels(rows, levels):
    x, signal = synthetic(rows, 8, classes=0)
    rng = np.random.default_rng(1)
    codes = rng.integers(levels, size=rows)
    names = np.array([f"shop {code}" for code in range(levels)], object)
    return x.assign(shop=names[codes]), signal + rng.normal(size=levels)[codes] > 0


TABLES = {
    "1,000,000 rows × 20": partial(synthetic, 1_000_000),
    "10,000,000 rows × 20": partial(synthetic, 10_000_000),
    "20,000 rows × 1,000 columns": partial(synthetic, 20_000, 1000),
    "200,000 rows, 10,000 levels": partial(many_levels, 200_000, 10_000),
    "200,000 rows, 100 classes": partial(synthetic, 200_000, classes=100),
}
LEARNERS = {"default": {}, "depth 10": {"max_depth": 10, "prune": "none"}, "C4.5": {"algorithm": "c45"}}


def measure(table, learner):
    tr.fit(*synthetic(100), **LEARNERS[learner]).predict(synthetic(1)[0])
    x, y = TABLES[table]()
    start = time.perf_counter()
    rules = tr.fit(x, y, task="classification", **LEARNERS[learner])
    fitted = time.perf_counter()
    rules.predict(x)
    seconds = fitted - start, time.perf_counter() - fitted
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return table, learner, rules.size.rules, *seconds, x.memory_usage().sum() / 2**30, peak


def rows(word):
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for table in TABLES:
            for learner in LEARNERS:
                if word in f"{table} {learner}":
                    yield pool.submit(measure, table, learner).result()


if __name__ == "__main__":
    header = ["Table", "Learner", "Rules", "fit, s", "predict, s", "Frame, GiB", "Peak, GiB"]
    print_table(header, rows("".join(sys.argv[1:])))
