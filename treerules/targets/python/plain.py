"""The module that scores one row at a time with the standard library alone."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

from treerules.compile.lower import lower
from treerules.compile.outline import outline
from treerules.compile.outputs import SUMS, output_plan
from treerules.compile.reasons import ReasonPlan
from treerules.language.phrases import write_conditions
from treerules.model.conditions import Compound, Condition, Ranges, simple_parts
from treerules.model.derived import with_inputs
from treerules.model.rules import Combine, Rule
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Kind
from treerules.model.tree import Tree
from treerules.targets.python.branches import Branches, can_assign
from treerules.targets.python.expressions import (
    Expressions,
    Instants,
    PythonPrinter,
    is_float,
    literal,
    variable_names,
)
from treerules.targets.python.features import derivations
from treerules.targets.python.linking import needed_lines
from treerules.targets.python.masks import describe, masks_apply, masks_pay
from treerules.targets.python.module import entries, function, listed, render_module
from treerules.targets.python.paths import paths, sole_path
from treerules.targets.python.reasons import plain_reasons
from treerules.util.templates import render

# Where at most this share of the scores is not zero, a leaf lists only those, each with its index.
_SPARSE_SHARE = 0.25
_READERS = {Kind.TEXT: "_text", Kind.BOOLEAN: "_flag", Kind.ANY: "_value"}
_READERS |= {Kind.DATE: "_moment", Kind.TIMESTAMP: "_moment"}


def write_plain(rules: RuleSet, plan: ReasonPlan | None) -> str:
    writer, ensemble = _Writer(rules), len(rules.lists) > 1
    if rules.combine is Combine.FIRST:
        prediction, probabilities = "_decide(row)[1]", "_by_class(_decide(row)[0]).copy()"
        definitions = [*writer.first_match()]
    else:
        masked = not rules.terms and masks_apply(rules, writer.trees) and masks_pay(rules, writer.trees)
        sums = "*_sums(_leaves(row))"
        prediction, probabilities = f"_prediction({sums})", f"_probabilities({sums})"
        definitions = [*(writer.with_masks() if masked else writer.with_branches()), *writer.outputs()]
    if rules.terms:
        conditions = ""
        terms = {
            term.id: (term.outcome, *write_conditions(term.conditions, rules.schema)) for term in rules.terms
        }
        definitions.append(
            _table("# Each rule's points, then its conditions.\n_RULES = {", entries(terms), "}")
        )
    elif not ensemble and rules.lists[0].is_flat:
        conditions = "list(_CONDITIONS.get(rule, []))"
        definitions.append(_table("_CONDITIONS = {", writer.conditions(), "}"))
    else:
        conditions = "[*map(list, map(_path, _PATHS, rule))]" if ensemble else "list(_path(_PATHS[0], rule))"
        definitions.append(_table("_PATHS = (", (paths(block, rules.schema) for block in rules.lists), ")"))
    if plan:
        reading = writer.reading(decision.test for decision in plan.decisions)
        definitions.insert(0, plain_reasons(plan, writer.expressions, reading))
    cuts = (cut for test in rules.tests if isinstance(test, Ranges) for cut in test.cuts)
    derives = len(rules.columns) < len(rules.needed_features)
    return render_module(
        "plain",
        rules,
        usage="A row maps the names in COLUMNS to raw values.",
        prediction=prediction,
        probabilities=probabilities,
        instants=writer.instants,
        plan=plan,
        conditions=conditions,
        definitions=definitions,
        answers="map(predict, _rows(file))",
        numbers=list(map(literal, writer.numbers)),
        number_values="_look_up(row)" if len(writer.numbers) > 1 else "(row[_NUMBERS[0]],)",
        integers_compare_alike=not (ensemble or derives) and all(abs(cut) < 2**53 for cut in cuts),
    )


def _table(start: str, lines: Iterable[str], end: str) -> str:
    return "".join([start, *(f"\n    {line}," for line in lines), "\n", end])


def _is_sparse(rules: RuleSet) -> bool:
    if rules.tree_class or rules.members or rules.score_count <= 2 or rules.blend:
        return False
    scores = [score for rule in rules.lists[0].leaves() for score in rules.scores_of(rule)]
    return len(scores) - scores.count(0) <= _SPARSE_SHARE * len(scores)


class _Writer:
    """Its generators yield the module's definitions."""

    def __init__(self, rules: RuleSet) -> None:
        self.rules, self.trees, self.plan = rules, lower(rules), output_plan(rules)
        self.tests = [test for tree in self.trees for test in tree.tests]
        self.variables = variable_names(rules.needed_features)
        self.instants = Instants()
        self.expressions = Expressions(rules.schema, self.variables, self.instants)
        self.sparse = _is_sparse(rules)
        self.tree_by_tree = self.plan.width == 1 or bool(rules.members)
        """Whether each tree has its own statements in the sums, and not a turn in one loop."""
        self.tree_names = [f"tree_{index + 1}" for index in range(len(self.trees))]
        if rules.terms:
            numbers = range(1, len(rules.terms) + 1) if rules.has_names else (term.id for term in rules.terms)
            self.tree_names = [f"rule_{number}" for number in numbers]
        self.sums = [f"sum_{index + 1}" for index in range(len(self.plan.base))]
        self.numbers = [f.name for f in rules.columns if f.kind.is_number]
        self.others = {
            f.name: f"{'_value' if f.expression else _READERS[f.kind]}(row, {literal(f.name)})"
            for f in rules.columns
            if not f.kind.is_number
        }

    def first_match(self) -> Iterator[str]:
        def answer(rule: Rule) -> str:
            return (
                f"{literal(rule.id)}, {literal(rule.outcome) if self.rules.classes else self._scores(rule)}"
            )

        tree = Branches(self.trees[0], self.expressions, answer)
        summary = '"""The id of the rule that fires, and its answer."""'
        yield "\n".join([function("_decide(row)", summary, *self.reading(self.tests)), "", *tree.returning()])
        if self.rules.has_probabilities:
            shares = {rule.id: self.rules.scores_of(rule) for rule in self.rules.lists[0].leaves()}
            yield _table("_PROBABILITIES = {", entries(shares), "}")

    def with_branches(self) -> Iterator[str]:
        summary = '"""For each tree, the id of the rule that fires and its scores."""'
        if self.rules.terms:
            summary = '"""For each rule, its id and points if it holds, and else zeros."""'
        lines, helpers = [function("_leaves(row)", summary, *self.reading(self.tests))], []
        for name, tree in zip(self.tree_names, self.trees, strict=True):
            branches = Branches(
                tree, self.expressions, lambda leaf: f"{literal(leaf.id)}, {self._scores(leaf)}"
            )
            if can_assign(tree):
                lines += "", *branches.assigning(name)
                continue
            features = _tested(tree.tests)
            arguments = [self.variables[feature] for feature in features]
            helpers.append("\n".join([listed(f"def _{name}(", arguments, "):"), *branches.returning()]))
            lines += "", listed(f"    {name} = _{name}(", arguments, ")", 4)
            if tree.shares:
                helpers.append(_table(f"_{name.upper()} = (", self._nodes(tree, features), ")"))
                blend = listed(f"{name} = _blend(", [f"_{name.upper()}", *arguments], ")", 8)
                lines += f"    if {name} is None:", f"        {blend}"
        yield "\n".join([*lines, "", "    " + listed("return (", self.tree_names, ")", 4)])
        yield from helpers
        ids = "[leaf[0] for leaf in leaves]" if len(self.trees) > 1 else "leaves[0][0]"
        widths = zip(self.tree_names, self.plan.widths, strict=True)
        terms = ([f"{name}[{column + 1}]" for column in range(width)] for name, width in widths)
        yield from self._summing(ids, terms, "leaves", ["_"])

    def with_masks(self) -> Iterator[str]:
        splits, trees = describe(self.rules, self.trees)
        terms = (
            [
                listed("(", map(literal, scores), f")[{name}]", 4)
                for scores in zip(*map(self.rules.scores_of, leaves), strict=True)
            ]
            for name, leaves in zip(self.tree_names, trees, strict=True)
        )
        ids, vectors = "list(map(operator.getitem, _IDS, leaves))", "map(operator.getitem, _SCORES, leaves)"
        yield render("python/masks.py.j2", look_ups=self._look_ups()).rstrip()
        yield from self._summing(ids, terms, vectors, [])
        if not self.tree_by_tree:
            scores = (listed("(", (f"({self._scores(r)},)" for r in leaves), ")", 4) for leaves in trees)
            yield _table("_SCORES = (", scores, ")")
        yield _table(
            "_IDS = (", (listed("(", (literal(r.id) for r in leaves), ")", 4) for leaves in trees), ")"
        )
        kinds = {f.name: "number" if is_float(f.kind) else str(f.kind) for f in self.rules.used_features}
        yield listed("_TESTED = {", entries(kinds), "}")
        yield _table("_SPLITS = {", splits, "}")

    def _look_ups(self) -> Iterator[str]:
        """Statements that apply each column's mask."""
        variables = {feature.name: f"x{index}" for index, feature in enumerate(self.rules.needed_features)}
        yield from self._assignments(variables)
        for i, feature in enumerate(self.rules.used_features):
            x = variables[feature.name]
            if is_float(feature.kind):
                yield f"found &= masks[{i}][rank(cuts[{i}], {x})] if {x} >= -1e999 else otherwise[{i}]"
            else:
                yield f"found &= masks[{i}].get({x}, otherwise[{i}])"

    def outputs(self) -> Iterator[str]:
        plan = self.plan
        for name, expressions in ("_prediction", (plan.prediction,)), ("_probabilities", plan.probabilities):
            printer = PythonPrinter({SUMS.detail: self.sums})
            values = list(chain.from_iterable(printer.print([part for part in expressions if part])))
            labelled = (f"{literal(c)}: {value}" for c, value in zip(self.rules.classes, values, strict=True))
            result = values[0] if name == "_prediction" else listed("{", labelled, "}", 4)
            lines = needed_lines(printer.lines, result)  # a threshold may read only one of two scores
            yield function(listed(f"{name}(", self.sums, ")"), *lines, f"return {result}")

    def conditions(self) -> Iterator[str]:
        (*earlier, default), shape = self.rules.lists[0].rules, outline(self.rules)
        for rule in (*earlier, default._replace(conditions=sole_path(self.trees[0], default))):
            tests = shape.path(shape.by_id[rule.id]) if shape.is_implied else rule.conditions
            parts = write_conditions(tests, self.rules.schema) or ["no earlier rule holds"]
            yield f"{literal(rule.id)}: {listed('[', map(literal, parts), ']', 4)}"

    def reading(self, tests: Iterable[Sequence[Condition]]) -> Iterator[str]:
        """Statements that check every column, and put those that the tests need in variables."""
        if self.numbers:
            yield "# A missing number is NaN and fails every comparison, so `not x > 1` takes it in."
        needed = with_inputs(_tested(tests), self.rules.features)
        yield from self._assignments({feature.name: self.variables[feature.name] for feature in needed})

    def _assignments(self, variables: Mapping[str, str]) -> Iterator[str]:
        if self.numbers:
            yield listed("(", (variables.get(name, "_") for name in self.numbers), ") = _numbers(row)", 4)
        for name, call in self.others.items():
            yield f"{variables[name]} = {call}" if name in variables else call
        yield from derivations(self.rules, variables, self.instants)

    def _summing(
        self, ids: str, terms: Iterable[list[str]], vectors: str, skipped: list[str]
    ) -> Iterator[str]:
        """`terms` has each tree's scores. For a loop, `vectors` yields `skipped` and then the scores."""
        lines = [f"{name} = {literal(base)}" for name, base in zip(self.sums, self.plan.base, strict=True)]
        result = listed("return (", self.sums, ")", 4)
        if self.tree_by_tree:
            lines.append(listed("(", self.tree_names, ") = leaves", 4))
            for first, scores in zip(self.plan.offsets, terms, strict=True):
                lines += (f"{self.sums[index]} += {score}" for index, score in enumerate(scores, first))
        elif self.sparse:
            lines, result = [listed("sums = [", map(literal, self.plan.base), "]", 4)], "return sums"
            lines.append(listed("for (", [*skipped, "added"], f") in {vectors}:", 4))
            lines += "    for index, score in added:", "        sums[index] += score"
        else:
            scores = [name.replace("sum", "score") for name in self.sums]
            lines.append(listed("for (", [*skipped, *scores], f") in {vectors}:", 4))
            lines += (f"    {name} += {score}" for name, score in zip(self.sums, scores, strict=True))
        yield function("_sums(leaves)", *lines, result)
        yield function("_decide(row)", "leaves = _leaves(row)", f"return {ids}, _prediction(*_sums(leaves))")

    def _scores(self, leaf: Rule) -> str:
        scores = self.rules.scores_of(leaf)
        if self.sparse:
            return literal(tuple((index, score) for index, score in enumerate(scores) if score))
        return ", ".join(map(literal, scores))

    def _nodes(self, tree: Tree, features: list[str]) -> Iterator[str]:
        """The table that the module's `_blend` walks."""
        by_index = Expressions(
            self.rules.schema, {name: f"v[{i}]" for i, name in enumerate(features)}, self.instants
        )
        for node, (leaf, tests) in enumerate(zip(tree.leaves, tree.tests, strict=True)):
            if leaf is not None:
                yield f"(None, {literal(self.rules.scores_of(leaf))})"
                continue
            test, weight = by_index.test(tests), None
            if node in tree.shares:
                assert not isinstance(tests[0], Compound)
                test, weight = f"None if {by_index.missing(tests[0])} else {test}", tree.blend_weight(node)
            yield f"(lambda v: {test}, {literal((tree.yes[node], tree.no[node], weight))})"


def _tested(tests: Iterable[Sequence[Condition]]) -> list[str]:
    return list(dict.fromkeys(part.feature for part in simple_parts(chain.from_iterable(tests))))
