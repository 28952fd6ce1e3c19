"""How far `simplify` shortens trees, and how long it, `check` and `diff` take.

    python -m benchmarks.logic FOLDER

FOLDER holds CSV tables whose last column is the target. For sizes, each gets an unpruned CART tree of
depth 7 on all its rows; `diff` must prove the result equal to it. For times, the lists are the unpruned
tree of the largest table, trees on synthetic data, and random rules of 3 to 6 tests on 20 columns, which
overlap heavily. Each is parsed anew before it is timed once; "edit" deletes the middle rule.
"""

import random
import sys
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
    for frame in frames.values():
        tree = fitted(frame, max_depth=7)
        short, kept = tr.simplify(tree), tr.simplify(tree, keep="probabilities")
        proof = tr.diff(tree, short)
        assert proof.same and proof.proved
        ratios.append([rules.size.conditions / tree.size.conditions for rules in (short, kept)])
    for kept, shares in zip(("decisions", "probabilities"), zip(*ratios, strict=True), strict=True):
        yield kept, *(f"{summary(shares):.0%}" for summary in (geometric_mean, min, max))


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


def main(folder):
    paths = sorted(Path(folder).glob("*.csv"))
    frames = {path.stem: pd.read_csv(path, keep_default_na=False, na_values=[""]) for path in paths}
    print_table(["`simplify` keeps", "Conditions left: geometric mean", "Least", "Most"], sizes(frames))
    largest = max(frames, key=lambda name: len(frames[name]))
    lists = {
        f"Tree of {largest}": fitted(frames[largest]),
        "Tree of 7,000 synthetic rows": tr.fit(*synthetic(7_000), prune="none"),
        "Tree of 16,000 synthetic rows": tr.fit(*synthetic(16_000), prune="none"),
        "Overlapping rules": overlapping(1_000),
    }
    seconds = ["simplify, s", "check, s", "diff with simplified, s", "diff with edit, s"]
    print_table(["List", "Rules", "Conditions", "After", *seconds], (times(*item) for item in lists.items()))


if __name__ == "__main__":
    main(sys.argv[1])
