"""Ranking rare events, beside the peers' published figures.

    python -m benchmarks.rare FOLDER [LEARNER ...]

FOLDER holds compressed CSV tables whose last column is the target, and peers.tsv. The event is the rarer
class. Row i is in fold i % 5, and each figure is the mean over the folds. Recall is the share of the events
among the riskiest 5% of the held-out rows, with tied scores shared out.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import treerules as tr
from benchmarks.timing import print_table

FOLDS, BUDGET = 5, 0.05
# A learner is its options for `fit`.
LEARNERS = {
    "default": {},
    "compact, 5% budget": {"compact": True, "flag_at_most": BUDGET},
}
# A peer is its columns' prefix in peers.tsv, and its mean number of splits.
PEERS = {"scikit-learn tree, tuned": ("tree", 10), "LightGBM": ("lightgbm", 1000)}


def recall_at_budget(events, risks):
    groups = np.unique(-risks, return_inverse=True)[1]
    rows, caught = (np.append(0, np.bincount(groups, weights).cumsum()) for weights in (None, events))
    return np.interp(BUDGET * len(events), rows, caught) / events.sum()


def cross_validate(frame, **options):
    """The mean AUC, recall and conditions."""
    target, fold, scores = frame.columns[-1], np.arange(len(frame)) % FOLDS, []
    event = frame[target].value_counts().index.tolist()[-1]
    for held_out in range(FOLDS):
        rules = tr.fit(frame[fold != held_out], target, positive=event, **options)
        test = frame[fold == held_out]
        events, risks = (
            (test[target] == event).to_numpy(),
            rules.predict_proba(test)[:, rules.classes.index(event)],
        )
        scores.append((roc_auc_score(events, risks), recall_at_budget(events, risks), rules.size.conditions))
    return np.mean(scores, axis=0)


def rows(folder, peers, learners):
    def row(name, aucs, recall, conditions):
        return [
            name,
            *(f"{auc:.3f}" for auc in (*aucs, np.mean(aucs))),
            f"{recall:.3f}",
            f"{conditions:,.0f}",
        ]

    frames = [
        pd.read_csv(folder / f"{name}.csv.gz", keep_default_na=False, na_values=[""]) for name in peers.index
    ]
    for name in learners:
        aucs, recalls, conditions = np.transpose(
            [cross_validate(frame, **LEARNERS[name]) for frame in frames]
        )
        yield row(name, aucs, recalls.mean(), conditions.mean())
    for name, (prefix, splits) in PEERS.items():
        yield row(name, peers[f"{prefix}_auc"], peers[f"{prefix}_recall_at_5"].mean(), splits)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    peers = pd.read_csv(folder / "peers.tsv", sep="\t", index_col=0)
    header = ["Learner", *peers.index, "Mean AUC", "Recall in the top 5%", "Conditions"]
    print_table(header, rows(folder, peers, sys.argv[2:] or LEARNERS))
