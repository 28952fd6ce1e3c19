"""Accuracy and size of the tree learners beside the peers' published figures.

    python -m benchmarks.accuracy FOLDER

FOLDER holds CSV tables whose last column is the target, and peers.tsv. Row i is in fold i % 5.
Leaves are all rules that give an answer, those for unseen categories included.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import treerules as tr
from benchmarks.timing import geometric_mean, print_table


def cross_validate(frame, **options):
    target, fold = frame.columns[-1], np.arange(len(frame)) % 5
    figures = []
    for held_out in range(5):
        rules, test = tr.fit(frame[fold != held_out], target, **options), frame[fold == held_out]
        figures.append(((rules.predict(test) == test[target]).mean(), rules.size.rules))
    return np.mean(figures, axis=0)


def rows(folder):
    peers, measured = pd.read_csv(folder / "peers.tsv", sep="\t", index_col=0), []
    for name, peer in peers.iterrows():
        frame = pd.read_csv(folder / f"{name}.csv", keep_default_na=False, na_values=[""])
        cart, c45 = cross_validate(frame), cross_validate(frame, algorithm="c45")
        measured.append(
            [cart, (peer.cart_accuracy, peer.cart_leaves), c45, (peer.j48_accuracy, peer.j48_leaves)]
        )
        yield [name, *(f"{accuracy:.4f} ({leaves:.1f})" for accuracy, leaves in measured[-1])]
    learners = np.array(measured).transpose(1, 2, 0)
    yield [
        "**mean**",
        *(f"{np.mean(accuracy):.4f} ({geometric_mean(leaves):.1f})" for accuracy, leaves in learners),
    ]


if __name__ == "__main__":
    print_table(["Table", "CART", "scikit-learn", "C4.5", "J48"], rows(Path(sys.argv[1])))
