"""Training and prediction speed beside scikit-learn, LightGBM, YDF and ONNX Runtime.

    python -m benchmarks.learn [cart] [entropy] [forest] [predict] [memory]

Every learner gets the same DataFrame of 20 normal columns and may use all cores. Our time runs from
the frame to a RuleSet, with the kernels already compiled. Each time is the best of three runs, or of
as many as fit in ten seconds. Accuracy is on fresh rows.
"""

import sys
import tracemalloc
from functools import partial

import lightgbm
import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import treerules as tr
from benchmarks.timing import best_time, print_table, synthetic


def cart():
    def rows():
        for count, depth, classes in [
            (5_000, 10, 2),
            (5_000, None, 2),
            (200_000, 6, 2),
            (200_000, 10, 2),
            (200_000, 10, 5),
            (200_000, 10, 0),
            (200_000, None, 2),
            (1_000_000, 10, 2),
        ]:
            x, y = synthetic(count, classes=classes)
            ours = best_time(partial(tr.fit, x, y, prune="none", max_depth=depth), 5)
            peer = (DecisionTreeClassifier if classes else DecisionTreeRegressor)(max_depth=depth)
            theirs, binned = best_time(partial(peer.fit, x, y)), "–"
            if depth and classes <= 2:
                settings = {"objective": "binary" if classes else "l2", "max_depth": depth, "verbose": -1}
                settings |= {"num_leaves": 2**depth, "min_data_in_leaf": 1}
                binned = best_time(partial(_one_lightgbm_tree, settings, x, y), 5) / ours
            yield (
                count,
                depth or "full",
                f"{classes} classes" if classes else "number",
                ours,
                theirs / ours,
                binned,
            )

    print_table(["Rows", "Depth", "Target", "CART, s", "× scikit-learn", "× LightGBM"], rows())


def _one_lightgbm_tree(settings, x, y):
    return lightgbm.train(settings, lightgbm.Dataset(x, y), 1)


def entropy():
    def rows():
        for missing in (0.0, 0.1):
            x, y = synthetic(200_000, missing=missing)
            for depth in (10, None):
                theirs = best_time(
                    partial(DecisionTreeClassifier(criterion="entropy", max_depth=depth).fit, x, y), 1
                )
                ours = [
                    best_time(partial(tr.fit, x, y, algorithm=name, max_depth=depth))
                    for name in ("id3", "c45")
                ]
                yield f"{missing:.0%}", depth or "full", theirs, *(theirs / seconds for seconds in ours)

    print_table(["Missing", "Depth", "scikit-learn, s", "ID3 ×", "C4.5 ×"], rows())


def forest():
    import onnxruntime
    import ydf
    from skl2onnx import to_onnx

    ydf.verbose(0)
    (x, y), (fresh, answers) = synthetic(50_000), synthetic(200_000, seed=1)
    # YDF counts the root as a level.
    google = ydf.RandomForestLearner(
        "y", num_trees=50, max_depth=11, min_examples=1, compute_oob_performances=False
    )
    ours = partial(tr.fit, x, y, algorithm="forest", n_trees=50, max_depth=10)
    trainers = {
        "treerules": ours,
        "treerules, mean": partial(ours, combine="mean"),
        "scikit-learn": partial(RandomForestClassifier(50, max_depth=10, n_jobs=-1).fit, x, y),
        "YDF": partial(google.train, x.assign(y=y)),
    }
    models = {name: train() for name, train in trainers.items()}
    fit_times = {name: best_time(train) for name, train in trainers.items()}
    single = fresh.to_numpy(np.float32).copy(order="C")
    exported = to_onnx(models["scikit-learn"], single[:1], options={"zipmap": False})
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    predictors = {
        "treerules": partial(models["treerules"].predict, fresh),
        "treerules, mean": partial(models["treerules, mean"].predict, fresh),
        "scikit-learn": partial(models["scikit-learn"].predict, fresh),
        "YDF": lambda: models["YDF"].predict(fresh) > 0.5,
        "ONNX Runtime": lambda: session.run(None, {"X": single})[0],
    }
    times = {name: best_time(predict, 5) for name, predict in predictors.items()}
    print_table(
        ["Forest", "Train, s", "× ours", "Predict 200,000 rows, s", "× ours", "Accuracy"],
        (
            (
                name,
                *((fit_times[name], fit_times[name] / fit_times["treerules"]) if name in fit_times else "––"),
                times[name],
                times[name] / times["treerules"],
                f"{np.mean(predict() == answers):.4f}",
            )
            for name, predict in predictors.items()
        ),
    )


def predict():
    def rows():
        (x, y), fresh = synthetic(50_000), synthetic(1_000_000, seed=1)[0]
        for depth in (6, 10, None):
            rules = tr.fit(x, y, prune="none", max_depth=depth)
            peer = DecisionTreeClassifier(max_depth=depth).fit(x, y)
            for batch in (fresh[:1], fresh[:10_000], fresh):
                ours = best_time(partial(rules.predict, batch), 9)
                yield (
                    depth or "full",
                    len(batch),
                    1000 * ours,
                    best_time(partial(peer.predict, batch), 9) / ours,
                )

    print_table(["Depth", "Rows", "predict, ms", "× scikit-learn"], rows())


def memory():
    def rows():
        for count, depth in [(200_000, 10), (1_000_000, 10), (1_000_000, None)]:
            x, y = synthetic(count)
            tracemalloc.start()
            tr.fit(x, y, prune="none", max_depth=depth)
            yield (
                count,
                depth or "full",
                tracemalloc.get_traced_memory()[1] / (x.memory_usage().sum() + y.nbytes),
            )
            tracemalloc.stop()

    print_table(["Rows", "Depth", "Peak extra memory ÷ input"], rows())


if __name__ == "__main__":
    for algorithm in ("cart", "c45", "forest"):
        tr.fit(*synthetic(100), algorithm=algorithm).predict(synthetic(1)[0])
    for benchmark in (cart, entropy, forest, predict, memory):
        if benchmark.__name__ in sys.argv or len(sys.argv) == 1:
            benchmark()
