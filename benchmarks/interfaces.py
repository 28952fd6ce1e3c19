"""Every command and public function on a small and a large input, and the cost of starting.

    python -m benchmarks.interfaces [start] [jobs]

Small is the penguins. Large is 1,000,000 rows of 10 numbers and 10 text columns, and an unpruned tree
of depth 10 learnt from them. A function gets a frame and freshly read rules; a command is a whole
process that reads the files. The first run compiles into an empty cache folder.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import polars as pl

import treerules as tr
from benchmarks.command_line import tables
from benchmarks.timing import best_time, print_table

PENGUINS = Path(__file__).parents[1].resolve() / "examples" / "penguins.csv"

# For each job: the function, of rules, their simplified form and a frame; and the command.
JOBS = {
    "fit": (lambda r, s, d: tr.fit(d, "y"), "fit data.csv -t y"),
    "fit, C4.5": (lambda r, s, d: tr.fit(d, "y", algorithm="c45"), "fit data.csv -t y --algorithm c45"),
    "fit, compact": (lambda r, s, d: tr.fit(d, "y", compact=True), "fit data.csv -t y --compact"),
    "splits": (lambda r, s, d: tr.splits(d, "y"), "splits data.csv -t y"),
    "predict": (lambda r, s, d: r.predict(d), "predict m.rules data.csv"),
    "evaluate": (lambda r, s, d: tr.evaluate(r, d), "evaluate m.rules data.csv"),
    "explain": (lambda r, s, d: tr.explain(r, d).to_frame(), "explain m.rules data.csv"),
    "importances": (lambda r, s, d: tr.importances(r), "importances m.rules"),
    "simplify": (lambda r, s, d: tr.simplify(r), "simplify m.rules"),
    "compact": (lambda r, s, d: tr.compact(r, d), "compact m.rules data.csv"),
    "check": (lambda r, s, d: tr.check(r), "check m.rules"),
    "diff": (lambda r, s, d: tr.diff(r, s), "diff m.rules short.rules"),
    "verify": (lambda r, s, d: tr.verify(r), "verify m.rules"),
    "load": (lambda r, s, d: tr.load("m.rules"), None),
    "to_frame": (lambda r, s, d: tr.to_frame(r), None),
    **{
        f"to_{form}": (lambda r, s, d, form=form: getattr(tr, f"to_{form}")(r), f"export m.rules --to {form}")
        for form in ("text", "sql", "python", "svg", "markdown", "html")
    },
}


def run(command, **environment):
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    done = subprocess.run(
        [sys.executable, *command],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        env=variables | environment,
    )
    assert done.returncode < 2 and b"Traceback" not in done.stderr, done.stderr


def treerules(command, **environment):
    return lambda: run(["-m", "treerules", *command.split()], **environment)


def start():
    tr.save(tr.fit(PENGUINS, "species"), "m.rules")
    pandas = best_time(lambda: run(["-c", "import pandas"]), 7)
    commands = ["--help", *(f"export m.rules --to {form}" for form in ("sql", "python", "dot"))]
    times = [(f"`treerules {command}`", best_time(treerules(command), 7)) for command in commands]
    print_table(["Command", "Seconds", "× `import pandas`"], ((*row, pandas / row[1]) for row in times))

    def first_runs():
        for options in ("--compact", "--algorithm cart", "--algorithm c45", "--algorithm forest"):
            with tempfile.TemporaryDirectory() as cache:
                command = treerules(f"fit {PENGUINS} -t species {options}", NUMBA_CACHE_DIR=cache)
                yield f"`fit {options}`", best_time(command, 1), best_time(command, 2)

    print_table(["Penguins", "First run, s", "Later, s"], first_runs())


def measured(frame, **options):
    pl.from_pandas(frame).write_csv("data.csv")
    rules = tr.fit(frame, "y", **options)
    short = tr.simplify(rules)
    tr.save(rules, "m.rules")
    tr.save(short, "short.rules")
    for function, command in JOBS.values():
        fresh = iter([tr.load("m.rules") for _ in range(2)])
        in_python = best_time(lambda f=function, fresh=fresh: f(next(fresh), short, frame), 2, 2)
        yield in_python, best_time(treerules(command), 2, 2) if command else "–"


def jobs():
    small = list(measured(pd.read_csv(PENGUINS).rename(columns={"species": "y"})))
    _, x, y = list(tables())[-1]
    large = measured(x.assign(y=y), max_depth=10, prune="none")
    header = ["Seconds", "Small: function", "command", "Large: function", "command"]
    print_table(header, ((name, *a, *b) for name, a, b in zip(JOBS, small, large, strict=True)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for benchmark in (start, jobs):
            if benchmark.__name__ in sys.argv or len(sys.argv) == 1:
                benchmark()
