"""Converting CatBoost models that were fitted with default settings, on real tables.

    python -m benchmarks.convert_catboost tests/data/credit.csv [MORE.csv ...]

The last column is the target, and text columns are categories. Times are CPU seconds, and converting
includes the check against the live model. Memory is the peak of Python's and NumPy's allocations in
another conversion.
"""

import sys
import time
import tracemalloc
from pathlib import Path

import pandas as pd
from catboost import CatBoostClassifier

import treerules as tr
from benchmarks.timing import print_table


def measure(path):
    rows = pd.read_csv(path)
    labels = rows.pop(rows.columns[-1])
    texts = list(rows.select_dtypes(exclude=["number", "bool"]))
    rows = rows.fillna(dict.fromkeys(texts, "unknown"))
    model = CatBoostClassifier(cat_features=texts, thread_count=1, verbose=0, allow_writing_files=False)
    model.fit(rows, labels)
    tracemalloc.start()
    tr.convert(model, data=rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    start = time.process_time()
    rules = tr.convert(model, data=rows)
    seconds = time.process_time() - start
    error = abs(rules.predict_proba(rows) - model.predict_proba(rows)).max()
    sizes = rules.leaf_count, len(tr.to_text(rules)) / 1e6
    return Path(path).name, len(rows), len(texts), seconds, peak / 1e6, *sizes, float(error)


if __name__ == "__main__":
    header = [
        "Table",
        "Rows",
        "Text columns",
        "CPU seconds",
        "Memory, MB",
        "Rules",
        "Text, MB",
        "Largest error",
    ]
    print_table(header, map(measure, sys.argv[1:]))
