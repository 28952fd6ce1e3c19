"""Compact lists against C5.0's rules and RIPPER: `python -m benchmarks.compact FOLDER`.

The folder holds CSV tables whose last column is the class, and `peers.tsv` with the peers' accuracy and
conditions on each. Row i belongs to fold i % 5, and every figure is the mean over the five folds of
`fit(compact=True)` with its defaults. Seconds are those of one whole call, its held-out check included,
after compilation. Accuracies are averaged over the tables, and sizes by their geometric mean.

With no folder it prints how the time grows with the rows of a synthetic table.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd

import treerules as tr
from benchmarks.timing import best_time, geometric_mean, print_table, synthetic

FOLDS = 5
PLOT = Path(__file__).parents[1] / "docs" / "compact.png"
LEARNERS = {"treerules": "treerules", "c50_rules": "C5.0 rules", "ripper": "RIPPER"}
COLOURS = {"treerules": "#0b6bcb", "c50_rules": "#d9730d", "ripper": "#777777"}
MARKERS = {"treerules": "o", "c50_rules": "s", "ripper": "^"}


def measure(path):
    frame = pd.read_csv(path, keep_default_na=False, na_values=[""])
    target, folds, found = frame.columns[-1], np.arange(len(frame)) % FOLDS, []
    for fold in range(FOLDS):
        start = time.perf_counter()
        rules = tr.fit(frame[folds != fold], target=target, task="classification", compact=True)
        seconds, unseen = time.perf_counter() - start, frame[folds == fold]
        found.append((np.mean(rules.predict(unseen) == unseen[target]), rules.size.conditions, seconds))
    return len(frame), *np.mean(found, axis=0)


def summary(scores):
    return {
        name: geometric_mean(column.clip(lower=1)) if name.endswith("conditions") else column.mean()
        for name, column in scores.items()
    }


def learners(scores):
    """Ours, and the peers that have figures."""
    return {key: name for key, name in LEARNERS.items() if key == "treerules" or f"{key}_accuracy" in scores}


def cells(row, digits=3):
    pairs = ((row[f"{learner}_accuracy"], row[f"{learner}_conditions"]) for learner in learners(row))
    return [cell for accuracy, size in pairs for cell in (f"{accuracy:.{digits}f}", f"{size:,.1f}")]


def compared(folder, scores):
    """Rows of the printed table; each is added to `scores` as it is measured."""
    for name in scores.index:
        rows, accuracy, conditions, seconds = measure(folder / f"{name}.csv")
        scores.loc[name, ["treerules_accuracy", "treerules_conditions"]] = accuracy, conditions
        yield name, rows, *cells(scores.loc[name]), f"{seconds:.1f}"
    yield "**mean**", "", *cells(summary(scores), digits=4), ""


def draw(scores, path):
    import matplotlib.pyplot as plt

    figure, (overall, sizes, gaps) = plt.subplots(
        1, 3, figsize=(12, 4.4), width_ratios=[1.1, 1, 1], layout="constrained"
    )
    means, scores = summary(scores), scores.sort_values("c50_rules_conditions")
    for learner, name in learners(scores).items():
        style = {
            "color": COLOURS[learner],
            "marker": MARKERS[learner],
            "zorder": 3 + (learner == "treerules"),
        }
        point = means[f"{learner}_conditions"], 100 * means[f"{learner}_accuracy"]
        overall.scatter(*point, s=130, **style)
        label = f"{name}\n{point[1]:.1f}%, {point[0]:.0f} conditions"
        overall.annotate(label, point, (0, 11), textcoords="offset points", ha="center", color=style["color"])
        sizes.scatter(scores[f"{learner}_conditions"], scores.index, **style)
        gaps.scatter(100 * (scores[f"{learner}_accuracy"] - scores.c50_rules_accuracy), scores.index, **style)
    overall.set(title=f"Mean of {len(scores)} tables", xlabel="conditions", ylabel="held-out accuracy, %")
    overall.margins(0.45, 0.3)
    overall.set_xlim(left=0)
    sizes.set(title="Size", xlabel="conditions (log scale)", xscale="log")
    sizes.xaxis.set_major_formatter("{x:,g}")
    gaps.set(title="Accuracy", xlabel="percentage points above C5.0 rules")
    for axes in (overall, sizes, gaps):
        axes.grid(color="#e6e6e6")
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def growth():
    for rows in (1_000, 10_000, 100_000, 1_000_000):
        x, y = synthetic(rows)
        yield rows, best_time(lambda x=x, y=y: tr.fit(x, y, compact=True), repeats=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--plot", type=Path, default=PLOT)
    options = parser.parse_args()
    tr.fit(*synthetic(50), compact=True)
    if options.folder is None:
        print_table(["Rows of 20 columns", "Seconds"], growth())
        return
    scores = pd.read_csv(options.folder / "peers.tsv", sep="\t", index_col=0)
    header = [heading for name in learners(scores).values() for heading in (name, "conditions")]
    print_table(["Table", "Rows", *header, "Seconds"], compared(options.folder, scores))
    draw(scores, options.plot)


if __name__ == "__main__":
    main()
