"""The module that scores whole columns with NumPy. It walks the same steps as the evaluator."""

from typing import Any

import numpy as np

from treerules.compile.outputs import numpy_functions
from treerules.model.ruleset import RuleSet
from treerules.runtime.program import Steps, program
from treerules.targets.python.expressions import literal
from treerules.targets.python.module import render_module

_LONGEST_STRIDE = 8  # steps that all rows take before those that have stopped are set aside
_NUMBERS_PER_LINE = {int: 12, float: 4}


def write_vectorised(rules: RuleSet) -> str:
    model = program(rules)
    steps, codes = model.steps, model.codes
    arrays = {**steps._asdict(), "ids": model.leaf_ids, "scores": model.leaf_scores, "feeds": model.offsets}
    table = arrays.pop("table")
    arrays.update(
        slots=table["slot"], thresholds=table["threshold"], children=table["children"], stops=table["stop"]
    )
    if model.plan.prediction is None:
        arrays["labels"] = model.leaf_classes
    return render_module(
        "vectorised",
        rules,
        arrays={name: _text(values.ravel().tolist()) for name, values in arrays.items()},
        codes={
            literal(name): [f"{literal(level)}: {code}" for level, code in known.items()]
            for name, known in codes.items()
        },
        width=model.plan.width,
        functions=numpy_functions(model.plan, "_"),
        stride=_stride(steps),
        blends=len(steps.forks) > 0,
    )


def _stride(steps: Steps) -> int:
    """The steps of the longest walk, up to a limit, and at least one."""
    stride, reached = 0, steps.roots
    while stride < _LONGEST_STRIDE and steps.table["slot"][reached].any():
        stride, reached = stride + 1, np.unique(steps.table["children"][reached])
    return max(stride, 1)


def _text(values: list[Any]) -> str:
    """Numbers in a string, which loads many times faster than a list of literals compiles."""
    words = list(map(repr, values))
    if sum(map(len, words)) + len(words) < 50:
        return f'"{" ".join(words)}"'
    step = _NUMBERS_PER_LINE[type(values[0])]
    return '"""\n' + "\n".join(" ".join(words[at : at + step]) for at in range(0, len(words), step)) + '\n"""'
