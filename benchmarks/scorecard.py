"""Scorecards beside the peers' figures: `python -m benchmarks.scorecard FOLDER [rare] [regression]`.

The folder has the subfolders `rare` and `regression`, each with compressed CSV tables whose last column is
the target, and peers.tsv. Row i is in fold i % 5, and each figure is the mean over the folds, with defaults.

With no folder it times a whole `fit` on synthetic tables, and FIGS too if imodels is installed.
"""

import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score

import treerules as tr
from benchmarks.rare import FOLDS, cross_validate
from benchmarks.timing import best_time, print_table, synthetic

# For each subfolder: the metric, and the title of each peer's column in peers.tsv.
METRICS = {"rare": "AUC", "regression": "R²"}
PEERS = {
    "rare": {"lightgbm_auc": "LightGBM", "figs10_auc": "FIGS, 10 splits"},
    "regression": {"lightgbm_r2": "LightGBM", "cubist_r2": "Cubist", "figs40_r2": "FIGS, 40 splits"},
}


def regression(frame):
    target, fold, scores = frame.columns[-1], np.arange(len(frame)) % FOLDS, []
    for held_out in range(FOLDS):
        rules = tr.fit(frame[fold != held_out], target, task="regression", algorithm="scorecard")
        test = frame[fold == held_out]
        scores.append((r2_score(test[target], rules.predict(test)), rules.size.conditions))
    return np.mean(scores, axis=0)


def compared(folder, kind):
    peers, found = pd.read_csv(folder / kind / "peers.tsv", sep="\t", index_col=0)[list(PEERS[kind])], []
    for name, theirs in peers.iterrows():
        frame = pd.read_csv(folder / kind / f"{name}.csv.gz", keep_default_na=False, na_values=[""])
        ours = cross_validate(frame, algorithm="scorecard") if kind == "rare" else regression(frame)
        found.append([ours[-1], ours[0], *theirs])
        yield name, *map(float, found[-1])
    yield "**mean**", *np.mean(found, axis=0).tolist()


def timings():
    for task, classes in (("two classes", 2), ("regression", 0)):
        for rows in (10_000, 1_000_000):
            x, y = synthetic(rows, classes=classes)
            ours, theirs = best_time(lambda x=x, y=y: tr.fit(x, y, algorithm="scorecard"), budget=3), ""
            if rows == 10_000 and find_spec("imodels"):
                import imodels

                figs = (
                    imodels.FIGSClassifier(max_rules=16) if classes else imodels.FIGSRegressor(max_rules=40)
                )
                theirs = best_time(lambda figs=figs, x=x, y=y: figs.fit(x.to_numpy(), y), repeats=1)
            yield task, rows, ours, theirs


if __name__ == "__main__":
    if len(sys.argv) < 2:
        tr.fit(*synthetic(100), algorithm="scorecard")
        print_table(["Task", "Rows of 20 columns", "treerules, s", "FIGS, s"], timings())
    for kind in (sys.argv[2:] or PEERS) if sys.argv[1:] else ():
        header = ["Table", "Conditions", f"Scorecard, {METRICS[kind]}", *PEERS[kind].values()]
        print_table(header, compared(Path(sys.argv[1]), kind))
