"""The options of `fit`: each algorithm's defaults, and which choices go together."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from treerules.learn.kernels import layout
from treerules.learn.kernels.layout import Settings
from treerules.learn.training import Training
from treerules.util.errors import OptionError, choose

CRITERIA = {
    "gini": layout.GINI,
    "entropy": layout.ENTROPY,
    "gain_ratio": layout.ENTROPY,
    "squared_error": layout.SQUARED,
    "absolute_error": layout.ABSOLUTE,
}
REGRESSION_CRITERIA = ("squared_error", "absolute_error")
PRUNING = ("cv", "none", "alpha", "pre", "reduced_error", "pessimistic", "error_based")
MISSING = {
    "side": layout.BEST_SIDE,
    "branch": layout.OWN_BRANCH,
    "surrogate": layout.COMMONEST,
    "common": layout.COMMONEST,
    "blend": layout.SPREAD,
    "halt": layout.SPREAD,
}
DEFAULTS: dict[str, dict[str, Any]] = {
    "cart": {"criterion": "gini", "prune": "cv", "missing": "side"},
    "id3": {"criterion": "entropy", "prune": "none", "missing": "branch"},
    "c45": {"criterion": "gain_ratio", "prune": "error_based", "missing": "blend", "threshold_penalty": True},
    "forest": {"criterion": "gini", "prune": "none", "missing": "side", "n_trees": 100, "bootstrap": True},
}
_TIES = ("first_seen", "sorted")
_SURROGATES = 3
_FOREST_ONLY = ("n_trees", "max_features", "bootstrap", "combine", "n_jobs")
_PRUNING_OF = {
    "alpha": ("alpha",),
    "folds": ("cv",),
    "validation": ("reduced_error", "pre"),
    "holdout": ("reduced_error", "pre"),
    "confidence": ("error_based",),
    "subtree_raising": ("error_based",),
}


def _whole(least: int) -> tuple[str, Callable[[Any], object]]:
    return f"a whole number, {least} or more", lambda value: least <= value < 2**40


_AT_LEAST_ZERO = "a number, zero or more", lambda value: 0 <= value < math.inf
_RANGES: dict[str, tuple[str, Callable[[Any], object]]] = {
    "max_depth": _whole(0),
    "max_leaves": _whole(1),
    "min_leaf": _whole(1),
    "min_split": _whole(2),
    "n_trees": _whole(1),
    "folds": _whole(2),
    "seed": _whole(0),
    "min_gain": _AT_LEAST_ZERO,
    "min_weight": _AT_LEAST_ZERO,
    "alpha": _AT_LEAST_ZERO,
    "holdout": ("a share between 0 and 1", lambda value: 0 < value < 1),
    "confidence": ("above 0 and at most 0.5", lambda value: 0 < value <= 0.5),
    "n_jobs": ("from -10,000 to 10,000, and other than 0", lambda value: 0 < abs(value) <= 10_000),
}


@dataclass(frozen=True)
class Options:
    """None stands for the algorithm's default. docs/learning.md explains each."""

    algorithm: str = "cart"
    criterion: str | None = None
    prune: str | None = None
    missing: str | None = None
    max_depth: int | None = None
    max_leaves: int | None = None
    min_leaf: int | None = None
    min_split: int | None = None
    min_gain: float | None = None
    min_weight: float | None = None
    threshold_penalty: bool | None = None
    subset_penalty: bool | None = None
    alpha: float | None = None
    folds: int | None = None
    validation: Any = None
    holdout: float | None = None
    confidence: float | None = None
    subtree_raising: bool | None = None
    n_trees: int | None = None
    max_features: int | float | str | None = None
    bootstrap: bool | None = None
    combine: str | None = None
    n_jobs: int | None = None
    ties: str | None = None
    standalone: bool | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        for name, (words, allows) in _RANGES.items():
            if (value := getattr(self, name)) is not None and not allows(value):
                raise OptionError(f"{name} must be {words}, not {value!r}.")

    def given(self) -> list[str]:
        """The options that differ from their defaults."""
        values = ((part, getattr(self, part.name)) for part in fields(self))
        return [
            part.name
            for part, value in values
            if value is not None and (part.default is None or value != part.default)
        ]

    def check_for_scorecard(self, compact: bool) -> None:
        for name in self.given() + ["compact"] * compact:
            if name not in ("algorithm", "min_leaf", "seed"):
                raise OptionError(f"{name} plays no part in a scorecard. Drop it, or use another algorithm.")

    def resolved(self, classifies: bool, ranks_risk: bool = False) -> "Options":
        """Checked, and with the defaults filled in. A tree `ranks_risk` if the user states an event."""
        algorithm = choose(
            "algorithm", str(self.algorithm).lower().replace(".", ""), [*DEFAULTS, "scorecard"]
        )
        if algorithm not in DEFAULTS:
            raise OptionError("A scorecard is no tree. Learn one with fit(algorithm='scorecard').")
        given, defaults = self.given(), dict(DEFAULTS[algorithm])
        # On a rare event, pruning by wrong labels leaves one leaf, and no pruning leaves risks of 0 or 1.
        if ranks_risk and algorithm != "forest":
            defaults["prune"] = "cv"
        for name in given:
            if name in _FOREST_ONLY and algorithm != "forest":
                raise OptionError(f"{name} is for forests. Use algorithm forest, or drop it.")
            if name in _PRUNING_OF:
                defaults["prune"] = _PRUNING_OF[name][0]
        if not classifies:
            if algorithm in ("id3", "c45"):
                raise OptionError(
                    f"{algorithm} predicts classes, and this is regression. "
                    "Use algorithm cart or forest, or task classification."
                )
            defaults["criterion"] = "squared_error"
        defaults |= {"ties": "first_seen", "min_weight": 2.0 if algorithm == "c45" else 0.0}
        defaults["standalone"] = algorithm != "cart"
        defaults["subset_penalty"] = algorithm == "forest" or (self.prune or defaults["prune"]) == "cv"
        if algorithm == "forest":
            defaults["combine"] = "vote" if classifies and self.missing != "blend" else "mean"
        options = replace(self, algorithm=algorithm, **{k: v for k, v in defaults.items() if k not in given})
        words = {"criterion": CRITERIA, "prune": PRUNING, "missing": MISSING, "ties": _TIES}
        chosen: dict[str, Any] = {
            name: choose(name, str(getattr(options, name)).lower().replace("-", "_"), allowed)
            for name, allowed in words.items()
        }
        options = replace(options, **chosen)
        options._check_combination(classifies)
        return options

    def _check_combination(self, classifies: bool) -> None:
        if (self.criterion in REGRESSION_CRITERIA) == classifies:
            usable = [name for name in CRITERIA if (name in REGRESSION_CRITERIA) != classifies]
            task = "classification" if classifies else "regression"
            raise OptionError(f"Criterion {self.criterion} is not for {task}. Use {' or '.join(usable)}.")
        in_bits = CRITERIA[str(self.criterion)] == layout.ENTROPY
        if self.threshold_penalty and not in_bits and self.algorithm != "c45":
            raise OptionError("threshold_penalty is measured in bits. Use criterion entropy or gain_ratio.")
        for name, methods in _PRUNING_OF.items():
            if getattr(self, name) is not None and self.prune not in methods:
                raise OptionError(
                    f"{name} plays no part in prune {self.prune}. Use prune {' or '.join(methods)}."
                )
        if self.prune == "alpha" and self.alpha is None:
            raise OptionError(
                "Prune alpha needs `alpha`, the cost of a leaf. Give it, or use prune cv to choose it."
            )
        if self.prune in ("pre", "reduced_error") and (self.validation is None) == (self.holdout is None):
            raise OptionError(
                f"Prune {self.prune} needs rows to validate on. "
                "Give either a `validation` table or a `holdout` share such as 0.25."
            )
        if self.prune in ("pessimistic", "error_based") and not classifies:
            raise OptionError(
                f"Prune {self.prune} counts wrong labels. For regression use cv or reduced_error."
            )
        if self.algorithm == "forest":
            if self.prune != "none":
                raise OptionError(
                    "A forest is not pruned. Limit its trees with max_depth, max_leaves or min_leaf."
                )
            if choose("combine", str(self.combine), ("vote", "mean")) == "vote" and (
                not classifies or self.missing == "blend"
            ):
                raise OptionError(
                    "Only labels can be voted on, not numbers or blended scores. Use combine mean."
                )

    def settings(self, training: Training) -> Settings:
        """What the grow kernel needs of resolved options."""
        if training.wanted.monotone:
            self._check_monotone(training)
        criterion, missing = CRITERIA[str(self.criterion)], MISSING[str(self.missing)]
        if criterion == layout.ABSOLUTE and missing == layout.SPREAD:
            missing = layout.COMMONEST  # spreading rows would disturb their order, which medians rely on
        unit = 1.0 if training.weights is None or self.bootstrap else float(training.weights.mean())
        depths = self.max_depth, self.max_leaves and self.max_leaves - 1, 1 << 40
        return Settings(
            criterion=criterion,
            classes=len(training.target.classes),
            multiway=self.algorithm in ("id3", "c45"),
            gain_ratio=self.criterion == "gain_ratio",
            threshold_penalty=bool(self.threshold_penalty) and criterion == layout.ENTROPY,
            subset_penalty=bool(self.subset_penalty),
            missing=missing,
            surrogates=_SURROGATES if self.missing == "surrogate" else 0,
            max_depth=int(min(depth for depth in depths if depth is not None)),
            min_split=int(self.min_split or 2),
            min_leaf=int(self.min_leaf or 1),
            min_weight=float(self.min_weight or 0) * unit,
            unit=unit,
            min_gain=float(self.min_gain or 0),
            columns_sampled=self._columns_sampled(training) if self.algorithm == "forest" else 0,
            monotone=bool(training.wanted.monotone),
        )

    def _check_monotone(self, training: Training) -> None:
        obstacles = {
            f"algorithm {self.algorithm}. Use cart or forest": self.algorithm in ("id3", "c45"),
            f"missing {self.missing}, which moves rows after a split is chosen. Use missing side": (
                self.missing != "side"
            ),
            "the medians of absolute_error. Use squared_error": self.criterion == "absolute_error",
            "subtree_raising, which moves rows to other leaves. Drop it": self.subtree_raising,
        }
        for name in training.wanted.monotone:
            column = training.table.columns[name]
            cure = f"the unordered categories of {name!r}. Give them as plain numbers"
            obstacles[cure] = column.categorical and not column.ordered
        for obstacle, applies in obstacles.items():
            if applies:
                raise OptionError(f"monotone cannot hold with {obstacle}.")

    def tie_order(self, training: Training) -> tuple[int, ...]:
        classes = range(len(training.target.classes))
        if self.ties == "sorted":
            return tuple(classes)
        return tuple(sorted(classes, key=lambda label: np.argmax(training.outcomes == label)))

    def _columns_sampled(self, training: Training) -> int:
        columns, wanted = len(training.table.columns), self.max_features
        named = {"sqrt": math.sqrt(columns), "log2": math.log2(columns), "all": columns}
        if wanted is None:
            return max(1, int(named["sqrt"]) if training.target.classes else math.ceil(columns / 3))
        if isinstance(wanted, str):
            return max(1, int(named[choose("max_features", wanted, named)]))
        if isinstance(wanted, int) and wanted >= 1:
            return min(int(wanted), columns)
        if isinstance(wanted, float) and 0 < wanted <= 1:
            return max(1, int(wanted * columns))
        raise OptionError("max_features is a count, a share between 0 and 1, or one of sqrt, log2 and all.")
