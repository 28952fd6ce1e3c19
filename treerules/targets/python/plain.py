"""The module that scores one row at a time with the standard library alone."""

from itertools import chain
from typing import Any, NamedTuple

from treerules.compile.lower import lower
from treerules.compile.outline import outline
from treerules.compile.outputs import SUMS, output_plan
from treerules.language.phrases import write_conditions
from treerules.model.conditions import Ranges, Surrogates, simple_parts
from treerules.model.rules import Block, Combine, Rule
from treerules.model.ruleset import RuleSet
from treerules.model.tree import Tree
from treerules.targets.python.branches import Branches
from treerules.targets.python.expressions import Expressions, PythonPrinter, literal, variable_names
from treerules.targets.python.module import listed, render_module
from treerules.targets.python.reasons import paths, sole_path
from treerules.targets.python.stages import Stage, stages

# Where at most this share of the scores is not zero, a leaf lists only those, each with its position.
_SPARSE_SHARE = 0.25


class _TreeCode(NamedTuple):
    variable: str
    body: str
    arguments: list[str] | None
    """The variables that its function takes; None if it needs no function of its own."""
    nodes: list[str]
    """For a tree that blends, the table that the generated `_blend` walks."""


def write_plain(rules: RuleSet) -> str:
    return _Writer(rules).text()


def _is_sparse(rules: RuleSet) -> bool:
    if rules.tree_class or rules.score_count <= 2:
        return False
    scores = [score for rule in rules.lists[0].leaves() for score in rules.scores_of(rule)]
    return len(scores) - scores.count(0) <= _SPARSE_SHARE * len(scores)


class _Writer:
    def __init__(self, rules: RuleSet) -> None:
        self.rules = rules
        self.trees = lower(rules)
        self.variables = variable_names(rules.used_features)
        self.expressions = Expressions(rules.schema, self.variables)
        self.blends = any(tree.shares for tree in self.trees)
        self.sparse = rules.combine is not Combine.FIRST and not self.blends and _is_sparse(rules)

    def text(self) -> str:
        rules = self.rules
        if rules.combine is Combine.FIRST:
            branches = Branches(self.trees[0], self.expressions, self._leaf)
            trees = [_TreeCode("", "\n".join(branches.returning()), None, [])]
        else:
            trees = [self._tree(tree, number) for number, tree in enumerate(self.trees, 1)]
        flat = len(trees) == 1 and not any(isinstance(rule.outcome, Block) for rule in rules.lists[0].rules)
        parts = [test for tree in self.trees for tests in tree.tests for test in simple_parts(tests)]
        tested = {test.feature for test in parts}
        cuts = (cut for test in parts if isinstance(test, Ranges) for cut in test.cuts)
        steps = stages(rules) if len(trees) > 1 else [Stage(0, 1, 0.0)]
        return render_module(
            "plain",
            rules,
            trees=trees,
            stages=steps,
            safe_leads=[literal(stage.safe_lead) for stage in steps],
            numbers={
                literal(f.name): self.variables[f.name] if f.name in tested else "_"
                for f in rules.used_features
                if f.kind.is_number
            },
            others=[
                (
                    self.variables[f.name] if f.name in tested else None,
                    "any" if f.expression else f.kind,
                    literal(f.name),
                )
                for f in rules.used_features
                if not f.kind.is_number
            ],
            blends=self.blends,
            sparse=self.sparse,
            feeds=rules.tree_class,
            **self._outputs(),
            conditions=self._conditions() if flat else None,
            paths=[] if flat else [repr(paths(block, rules.schema)) for block in rules.lists],
            probabilities=self._probabilities(),
            integers_compare_alike=len(trees) == 1 and all(abs(cut) < 2**53 for cut in cuts),
        )

    def _outputs(self) -> dict[str, Any]:
        """The statements that give each output from `sums`."""
        plan, found = output_plan(self.rules), {}
        sums = [f"sum_{index + 1}" for index in range(len(plan.base))]
        for name, given in (("prediction", [plan.prediction]), ("probability", plan.probabilities)):
            printer = PythonPrinter({SUMS.detail: sums})
            values = list(chain.from_iterable(printer.print([part for part in given if part])))
            if name == "probability":
                entries = (
                    f"{literal(label)}: {value}"
                    for label, value in zip(self.rules.classes, values, strict=False)
                )
                values = [listed("{", entries, "}", 4)]
            found[f"{name}_lines"] = [*printer.lines, *(f"return {value}" for value in values)]
        return {**found, "sums": sums}

    def _tree(self, tree: Tree, number: int) -> _TreeCode:
        branches, variable = Branches(tree, self.expressions, self._leaf), f"tree_{number}"
        if branches.can_assign:
            return _TreeCode(variable, "\n".join(branches.assigning(variable)), None, [])
        features = list(dict.fromkeys(test.feature for tests in tree.tests for test in simple_parts(tests)))
        nodes = self._nodes(tree, features) if tree.shares else []
        return _TreeCode(
            variable, "\n".join(branches.returning()), [self.variables[f] for f in features], nodes
        )

    def _nodes(self, tree: Tree, features: list[str]) -> list[str]:
        by_position = Expressions(self.rules.schema, {name: f"v[{i}]" for i, name in enumerate(features)})
        nodes = []
        for node, (leaf, tests) in enumerate(zip(tree.leaves, tree.tests, strict=True)):
            if leaf is not None:
                nodes.append(f"(None, {literal(self.rules.scores_of(leaf))})")
                continue
            test, weight = by_position.test(tests), None
            if node in tree.shares:
                assert not isinstance(tests[0], Surrogates)
                test, weight = f"None if {by_position.missing(tests[0])} else {test}", tree.blend_weight(node)
            nodes.append(f"(lambda v: {test}, {literal((tree.yes[node], tree.no[node], weight))})")
        return nodes

    def _leaf(self, rule: Rule) -> str:
        parts: tuple[Any, ...] = (rule.outcome,)
        if self.rules.combine is not Combine.FIRST:
            parts = self.rules.scores_of(rule)
        if self.sparse:
            parts = (tuple((place, score) for place, score in enumerate(parts) if score),)
        return ", ".join(map(literal, (rule.id, *parts)))

    def _conditions(self) -> dict[int | None, list[str]]:
        *listed, default = self.rules.lists[0].rules
        conditions = {rule.id: rule.conditions for rule in listed} | {
            default.id: sole_path(self.trees[0], default)
        }
        if (shape := outline(self.rules)).is_implied:
            conditions = {rule: shape.path(shape.by_id[rule]) for rule in conditions}
        return {
            rule: list(map(literal, write_conditions(parts, self.rules.schema)))
            for rule, parts in conditions.items()
        }

    def _probabilities(self) -> dict[int | None, list[str]]:
        if self.rules.combine is not Combine.FIRST or not self.rules.is_classifier:
            return {}
        return {
            rule.id: list(map(literal, self.rules.scores_of(rule))) for rule in self.rules.lists[0].leaves()
        }
