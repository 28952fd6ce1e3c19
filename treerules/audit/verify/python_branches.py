"""The tests of a saved Python export: its `if` statements, the splits behind its masks, or its arrays."""

import ast
import json
import math
from collections.abc import Mapping, Sequence
from functools import reduce
from graphlib import TopologicalSorter
from itertools import pairwise, permutations
from operator import xor
from typing import Any

from treerules.audit.verify.branches import (
    ANY_ROW,
    MIRRORED,
    Branch,
    Disjunction,
    all_of,
    any_of,
    as_lists,
    compared,
    passing,
)
from treerules.audit.verify.file_features import FileFeatures
from treerules.audit.verify.python_values import PythonValues
from treerules.logic.space import Space
from treerules.model.conditions import Levels, Ranges, Simple
from treerules.model.rules import Block
from treerules.model.schema import Feature, Kind

_OPERATORS: dict[type, str] = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_MOST_WAYS_FOLDED = 8


def python_lists(
    source: str, module: Mapping[str, Any], columns: Mapping[str, Feature], features: FileFeatures
) -> list[Block]:
    """`module` is what running the source defines."""
    values = PythonValues(module, columns, features)
    reader, slots = _Reader(values), [(columns.get(name), name) for name in module.get("COLUMNS", ())]
    functions = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef)]
    for node in (node for function in functions for node in function.body if isinstance(node, ast.Assign)):
        values.define(node)
    for function in functions:
        reader.statements(function.body)
        match function.name, function.body[-1]:
            case "_features", ast.Return(ast.List(items)):
                slots = [(values.feature(item), _coded_name(item)) for item in items]
    steps = _steps(module, slots) if "_THRESHOLDS" in module else []
    return as_lists(reversed(reader.branches + steps + _splits(module, features.schema)))


def _coded_name(node: ast.expr) -> str:
    """The key in `_CODES`, from `_coded(job, "job")`."""
    return str(getattr(node.args[-1], "value", "")) if isinstance(node, ast.Call) else ""


class _Reader:
    def __init__(self, values: PythonValues) -> None:
        self.values, self._feature = values, values.feature
        self.branches: list[Branch] = []

    def statements(self, body: Sequence[ast.stmt]) -> Branch | None:
        rest = None
        for node in reversed(body):
            if isinstance(node, ast.If):
                no = self.statements(node.orelse) if node.orelse else rest
                rest = self._branch(node.test, self.statements(node.body), no)
            elif isinstance(node, ast.Return | ast.Assign):
                rest = self._choice(node.value) or rest
        return rest

    def _choice(self, node: ast.expr | None) -> Branch | None:
        if not isinstance(node, ast.IfExp):
            return None
        return self._branch(node.test, self._choice(node.body), self._choice(node.orelse))

    def _branch(self, test: ast.expr, yes: Branch | None, no: Branch | None) -> Branch:
        self.branches.append(Branch(self._ways(test, True), yes, no))
        return self.branches[-1]

    def _ways(self, node: ast.expr, truth: bool) -> Disjunction:
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return self._ways(node.operand, not truth)
        if isinstance(node, ast.BoolOp):
            join = all_of if isinstance(node.op, ast.And) == truth else any_of
            return join([self._ways(part, truth) for part in node.values])
        if isinstance(node, ast.Compare):
            pairs = zip(node.ops, pairwise([node.left, *node.comparators]), strict=True)
            tests = [self._compared(left, operator, right) for operator, (left, right) in pairs]
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("isnan") and node.args:
            tests = [compared(self._feature(node.args[0]), "=", [None])]
        elif (feature := self._feature(node)) and feature.kind is Kind.BOOLEAN:
            tests = [compared(feature, "=", [True])]
        else:
            return ANY_ROW
        return all_of(map(passing, tests)) if truth else any_of(passing(t and t.negated()) for t in tests)

    def _compared(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> Simple | None:
        sign = _OPERATORS.get(type(operator), "=")
        if self._feature(left) is None:
            left, sign, right = right, MIRRORED[sign], left
        try:
            value = self.values.literal(right)
        except (ValueError, TypeError):
            return None
        values = value if isinstance(value, list) else [value]
        test = compared(self._feature(left), sign, values)
        return test.negated() if test and isinstance(operator, ast.NotEq | ast.NotIn | ast.IsNot) else test


def _splits(module: Mapping[str, Any], features: Mapping[str, Feature]) -> list[Branch]:
    """The splits from which the module builds its masks, each after those below it."""
    splits = {}
    for name in module.get("_SPLITS", {}).keys() & features.keys():
        marks, entries = json.loads(module["_SPLITS"][name])
        is_text = module.get("_TESTED", module["COLUMNS"])[name] == "text"
        space = Space([Levels(name, False, frozenset(marks)) if is_text else Ranges(name, False, (*marks,))])
        for start, middle, end, *sides in entries:
            yes, no = (reduce(xor, (-1 << slot for slot in edges), 0) for edges in sides)
            splits[end - start, start, middle, end] = passing(space.condition(name, yes, yes | no))
    over: dict[tuple[int, int], Branch] = {}  # by the range of its leaves
    for (_, start, middle, end), ways in sorted(splits.items()):
        over[start, end] = Branch(ways, over.get((start, middle)), over.get((middle, end)))
    return list(over.values())


def _steps(module: Mapping[str, Any], inputs: Sequence[tuple[Feature | None, str]]) -> list[Branch]:
    """The root of each tree in the NumPy module. Each input comes with its key in `_CODES`."""
    slots, thresholds, children = (module[name].tolist() for name in ("_SLOTS", "_THRESHOLDS", "_CHILDREN"))
    exits: list[dict[int, Disjunction]] = [{} for _ in slots]
    branches: dict[int, Branch] = {}
    following = {step: children[2 * step : 2 * step + 2] for step, slot in enumerate(slots) if slot}
    for step in filter(following.__contains__, TopologicalSorter(following).static_order()):
        column, negated = divmod(slots[step] - 1, 2)
        no, yes = following[step]
        if thresholds[step] == -math.inf and (slots[no] - 1) // 2 == column:
            exits[step] = exits[no]  # a short cut past a run of tests, which missing values walk in full
        else:
            feature, name = inputs[column]
            test = _at_least(feature, module["_CODES"].get(name), 1 - 2 * negated, thresholds[step])
            exits[step] = _folded({yes: passing(test), no: passing(test and test.negated())}, exits)
        ends = sorted(exits[step], key=lambda end: len(exits[step][end]))
        branches[step] = Branch(exits[step][ends[0]], branches.get(ends[0]), branches.get(ends[-1]))
    return [branches[root] for root in module["_ROOTS"].tolist() if root in branches]


def _folded(children: dict[int, Disjunction], exits: list[dict[int, Disjunction]]) -> dict[int, Disjunction]:
    """A test takes several steps. Where a step and its children lead to only two others, the ways there."""
    for inner, other in permutations(children, 2):
        ends = exits[inner]
        if other in ends or (ends and ends.keys() == exits[other].keys()):
            onward = {inner: ends, other: {other: ANY_ROW} if other in ends else exits[other]}
            return {
                end: any_of(all_of([children[child], onward[child].get(end, [])]) for child in children)[
                    :_MOST_WAYS_FOLDED
                ]
                for end in ends
            }
    return children


def _at_least(
    feature: Feature | None, codes: Mapping[str, int] | None, sign: int, threshold: float
) -> Simple | None:
    """`sign * value >= threshold`, where text has its code, unseen text the next, and true is 1."""
    if feature is None or feature.kind.is_number or feature.kind.is_temporal:
        return compared(feature, ">=" if sign > 0 else "<=", [sign * threshold])
    if feature.kind is Kind.BOOLEAN:
        return compared(feature, "=", [flag for flag in (False, True) if sign * flag >= threshold])
    codes = codes or {}
    unseen = sign * len(codes) >= threshold
    listed = frozenset(level for level, code in codes.items() if (sign * code >= threshold) != unseen)
    return Levels(feature.name, unseen, listed)
