"""The module that scores whole columns with NumPy. It walks the same steps as the evaluator."""

from typing import Any

import numpy as np

from treerules.compile.outputs import numpy_functions
from treerules.compile.reasons import ReasonPlan
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Kind
from treerules.runtime.program import Steps, program
from treerules.targets.python.expressions import Instants, literal, variable_names
from treerules.targets.python.features import derivations
from treerules.targets.python.module import entries, function, listed, render_module
from treerules.targets.python.reasons import vectorised_reasons

_LONGEST_STRIDE = 8  # steps that all rows take before those that have stopped are set aside
_NUMBERS_PER_LINE = {int: 12, float: 4}


def write_vectorised(rules: RuleSet, reasons: ReasonPlan | None) -> str:
    model = program(rules)
    steps, plan = model.steps, model.plan
    arrays = steps._asdict()
    table = arrays.pop("table")
    arrays |= {name: table[name] for name in table.dtype.names}
    arrays.update({} if rules.has_names else {"ids": model.leaf_ids})
    arrays.update(scores=model.leaf_scores, tree_class=model.offsets)
    prediction = "_prediction(_in_blocks(_sums, table))[:, 0]"
    if plan.prediction is None:
        prediction, arrays["labels"] = "_LEAF_LABELS[_in_blocks(_leaves, table)[:, 0]]", model.leaf_classes
    instants = Instants()
    features = _features(rules, instants)
    codes = {name: dict(known) for name, known in model.codes.items()}
    reasons_code = vectorised_reasons(rules, reasons, codes) if reasons else ""
    return render_module(
        "vectorised",
        rules,
        usage="A table is a data frame, or a dict from the names in COLUMNS to arrays or lists.",
        prediction=f"_LABELS[{prediction}]" if rules.is_classifier else prediction,
        probabilities="dict(zip(CLASSES, _probabilities(_in_blocks(_sums, table)).T))",
        instants=instants,
        plan=reasons,
        reasons_code=reasons_code,
        features=features,
        names=list(map(literal, model.leaf_ids)) if rules.has_names else (),
        labels="[*CLASSES, None]" if rules.answers_missing else "CLASSES",
        trees="[:, 0]" * (len(rules.lists) == 1),
        leaf_scores="_blend(block, stops)" if len(steps.forks) else "_LEAF_SCORES.take(stops, axis=0)",
        answers="_answers(_rows(file))",
        arrays={"labels": ""} | {name: _text(values.ravel().tolist()) for name, values in arrays.items()},
        codes=[listed(f"{literal(name)}: {{", entries(known), "}", 4) for name, known in codes.items()],
        label_type="object" if any(isinstance(label, str) for label in rules.classes) else None,
        base=list(map(literal, model.base[0].tolist())),
        width=plan.width,
        functions=numpy_functions(plan, "_"),
        stride=_stride(steps),
    )


def _features(rules: RuleSet, instants: Instants) -> str:
    """The function from the columns to the features that the steps read; empty if those are the columns."""
    if len(rules.columns) == len(rules.needed_features):
        return ""
    variables = variable_names(rules.needed_features)
    results = (
        f"_coded({variables[f.name]}, {literal(f.name)})" if f.kind is Kind.TEXT else variables[f.name]
        for f in rules.used_features
    )
    return function(
        listed("_features(", (variables[feature.name] for feature in rules.columns), ")"),
        *derivations(rules, variables, instants, arrays=True),
        listed("return [", results, "]", 4),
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
