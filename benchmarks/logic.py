"""How far `simplify` shortens trees, and how long it, `check` and `diff` take.

    python -m benchmarks.logic FOLDER

FOLDER holds CSV tables whose last column is the target. For sizes, each gets an unpruned CART tree of
depth 7 on all its rows; `diff` must prove the result equal to it. For times, the lists are the unpruned
tree of the largest table, trees on synthetic data, and random rules of 3 to 6 tests on 20 columns, which
overlap heavily. Each is parsed anew before it is timed once; "edit" deletes the middle rule.
"""

import random
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pandas as pd

import treerules as tr
from benchmarks.timing import best_time, geometric_mean, print_table, synthetic
from treerules.model.rules import Block


def fitted(frame, **options):
    return tr.fit(frame, target=frame.columns[-1], prune="none", **options)


def sizes(frames):
    ratios = []
    for name, frame in frames.items():
        tree = fitted(frame, max_depth=7)
        results = []
        seconds = best_time(lambda tree=tree, results=results: results.append(tr.simplify(tree)), 1)
        short, kept = results[0], tr.simplify(tree, keep="probabilities")
        proof = tr.diff(tree, short)
        assert proof.same and proof.proved
        ratios.append([rules.size.conditions / tree.size.conditions for rules in (short, kept)])
        yield name, *tree.size, *short.size, *ratios[-1], seconds
    yield "geometric mean", "", "", "", "", *map(geometric_mean, zip(*ratios, strict=True)), ""


def overlapping(count):
    rng = random.Random(0)

    def rule():
        columns = rng.sample(range(20), rng.randint(3, 6))
        tests = (f"x{column} {rng.choice(['<=', '>'])} {rng.randrange(100)}" for column in columns)
        return f"if {' and '.join(tests)} then {rng.randrange(3)}\n"

    return tr.parse("".join(rule() for _ in range(count)) + "else 0")


def times(name, rules):
    text, listed = tr.to_text(rules), rules.lists[0].rules
    middle = len(listed) // 2
    edited = replace(rules, lists=(Block(listed[:middle] + listed[middle + 1 :]),))
    short = []
    jobs = (
        lambda r: short.append(tr.simplify(r)),
        tr.check,
        lambda r: tr.diff(r, short[0]),
        lambda r: tr.diff(r, edited),
    )
    seconds = [best_time(lambda job=job, fresh=tr.parse(text): job(fresh), 1) for job in jobs]  # noqa: B008
    return name, *rules.size, short[0].size.conditions, *seconds


def commands(rules):
    with tempfile.TemporaryDirectory() as folder:
        tr.save(rules, Path(folder, "tree.rules"))
        for line in ("simplify tree.rules -o short.rules", "check tree.rules", "diff tree.rules short.rules"):
            command = [sys.executable, "-m", "treerules", *line.split()]
            yield line, best_time(lambda c=command: subprocess.run(c, cwd=folder, capture_output=True), 1)


def main(folder):
    paths = sorted(Path(folder).glob("*.csv"))
    frames = {path.stem: pd.read_csv(path, keep_default_na=False, na_values=[""]) for path in paths}
    after = ["Rules after", "Conditions after", "Share left", "Keeping probabilities"]
    print_table(["Table", "Rules", "Conditions", *after, "Seconds"], sizes(frames))
    largest = max(frames, key=lambda name: len(frames[name]))
    lists = {
        f"Tree of {largest}": fitted(frames[largest]),
        "Tree of 7,000 synthetic rows": tr.fit(*synthetic(7_000), prune="none"),
        "Tree of 16,000 synthetic rows": tr.fit(*synthetic(16_000), prune="none"),
        "Overlapping rules": overlapping(1_000),
    }
    seconds = ["simplify, s", "check, s", "diff with simplified, s", "diff with edit, s"]
    print_table(["List", "Rules", "Conditions", "After", *seconds], (times(*item) for item in lists.items()))
    print_table([f"Command, on the tree of {largest}", "Seconds"], commands(lists[f"Tree of {largest}"]))


if __name__ == "__main__":
    main(sys.argv[1])
