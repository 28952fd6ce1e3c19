"""`explain` and `evaluate` against `predict`, on 1,000,000 rows: python -m benchmarks.explain

The models are learnt from 20,000 other rows of the same synthetic table: 10 normal features with 2% missing.
In Python the figure is the best of five calls on a frame. `explain` finds every row's rule and spells a row
out when it is asked for; `to_frame` also builds the whole table of predictions, rules, conditions and values.
On the command line the figure is one run from start to exit, from a CSV with four decimals to /dev/null.
There `explain` writes every row's conditions and values as text.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import treerules as tr
from benchmarks.timing import best_time, print_table, synthetic

ROWS = 1_000_000


def table(rows, seed):
    x, y = synthetic(rows, columns=10, missing=0.02, seed=seed)
    return x.round(4).assign(y=y)


def with_ratios(name, rules, predict, *others):
    return [name, rules.size.rules, predict, *(f"{time:.3g} ({time / predict:.1f}x)" for time in others)]


def in_python(name, rules, data):
    calls = [
        lambda: rules.predict(data),
        lambda: tr.explain(rules, data),
        lambda: tr.explain(rules, data).to_frame(),
        lambda: tr.evaluate(rules, data),
    ]
    return with_ratios(name, rules, *(best_time(call, repeats=5) for call in calls))


def on_the_command_line(name, rules, path):
    model = path.with_suffix(".rules")
    tr.save(rules, model)

    def seconds(command, *options):
        arguments = [sys.executable, "-m", "treerules", command, model, path, "-o", os.devnull, *options]
        return best_time(partial(subprocess.run, arguments, check=True), repeats=1)

    times = seconds("predict"), seconds("explain"), seconds("explain", "--json"), seconds("evaluate")
    return with_ratios(name, rules, *times)


def main():
    fit, data = partial(tr.fit, table(20_000, seed=1), target="y"), table(ROWS, seed=0)
    models = {"compact list": fit(compact=True), "pruned tree": fit(), "full tree": fit(prune="none")}
    print_table(
        ["Python", "rules", "predict, s", "explain", "explain + to_frame", "evaluate"],
        (in_python(name, rules, data) for name, rules in models.items()),
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.csv"
        data.to_csv(path, index=False)
        print_table(
            ["Command line", "rules", "predict, s", "explain", "explain --json", "evaluate"],
            (on_the_command_line(name, rules, path) for name, rules in models.items()),
        )


if __name__ == "__main__":
    main()
