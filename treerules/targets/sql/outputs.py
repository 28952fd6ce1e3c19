"""The output columns: the walks of the trees, and the output plan on top of them."""

from itertools import chain

from treerules.compile.outputs import SUMS, output_plan
from treerules.compile.portable import RUNNING_TOTAL
from treerules.model.expressions import Expression, interpret
from treerules.model.rules import Combine, Rule
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Label
from treerules.targets.sql.dialect import Dialect
from treerules.targets.sql.formulas import SqlPrinter, case
from treerules.targets.sql.lookups import label_lookup
from treerules.targets.sql.predicates import Predicates
from treerules.targets.sql.steps import SelectChain
from treerules.targets.sql.walks import Walk, Walks

_LONGEST_REPEATED_TOTAL = 8  # terms
_MOST_COPIES = 16  # of each model's trees, in one expression


class Brief(str):
    """An output that leaves the engine's compiler so little that it needs no step of its own."""


class OutputColumns:
    def __init__(self, rules: RuleSet, predicates: Predicates, steps: SelectChain) -> None:
        self.rules, self.predicates, self.steps = rules, predicates, steps
        self.dialect = predicates.dialect
        self.labels = {label: _label(label, self.dialect) for label in rules.classes}

    def columns(self, probabilities: bool, rule: bool, label: bool = True) -> list[str]:
        """The SQL for each of `output_names`. Without `label`, the first is of no use."""
        rules = self.rules
        if rules.combine is Combine.FIRST:
            return self._of_one_list(probabilities, rule)
        plan = output_plan(rules, overflow_raises=True, labels=label)
        walks = Walks(rules, self.predicates, self.steps, rule)
        assert plan.prediction
        if not probabilities and not rule and (zone := self._tie_zone()):
            return [self._winner_by_one_sum(walks, plan.prediction, *zone)]
        wanted = [plan.prediction, *(plan.probabilities if probabilities else ())]
        # A step costs more than a little arithmetic done twice, but far less than the walks.
        repeated: set[str] = set()
        if rules.members or rules.calibration or rules.transform:
            wanted[0] = wanted[0] if label else wanted[-1]
            self._fit_one_expression(wanted, walks)
        elif len(plan.base) <= _LONGEST_REPEATED_TOTAL:
            repeated = {"probability", "total"}
            if len(plan.base) <= 2 and sum(part.uses("input") for part in wanted) <= len(plan.base):
                repeated |= {"score", "score_1", "score_2"}

        def define(name: str, sql: str) -> str:
            if name.startswith(RUNNING_TOTAL):
                self.steps.refuse_inline("its sum of models is too long")
                return self.steps.set_aside(name, sql)
            return sql if name in repeated else self.steps.define(name, sql)

        printer = SqlPrinter(
            {SUMS.detail: walks.sums(plan)}, self.dialect, list(self.labels.values()), define
        )
        (first, *_), *others = printer.print(wanted)
        return [first, *chain.from_iterable(others), *walks.rule_ids]

    def _fit_one_expression(self, wanted: list[Expression], walks: Walks) -> None:
        """Where nothing can be named, each use of a score walks its trees again, and within more CASEs."""
        if not self.steps.inline:
            return
        size = interpret(wanted, _inline_size)
        if max(copies for copies, _ in size) > _MOST_COPIES * len(self.rules.innermost):
            self.steps.refuse_inline("it would repeat every tree many times")
        spare = max(0, max(depth for _, depth in size) - 1)
        walks.layout = walks.layout._replace(depth=max(2, walks.layout.depth - spare))

    def rule_id(self, tree_index: int) -> str:
        """The rule that fires in one list, on its own."""
        return Walk(Walks(self.rules, self.predicates, self.steps, True), tree_index, False).rule_id()

    def _of_one_list(self, probabilities: bool, rule: bool) -> list[str]:
        rules = self.rules
        walk = Walk(Walks(rules, self.predicates, self.steps, True), 0, probabilities or rule)

        def label(leaf: Rule) -> str:
            assert isinstance(leaf.outcome, str | int)
            return self.labels[leaf.outcome]

        return [
            walk.answer(label, self.labels[rules.classes[0]], label_lookup)
            if rules.is_classifier
            else walk.score(0),
            *(walk.score(column) for column in range(len(rules.classes) if probabilities else 0)),
            *([walk.rule_id()] if rule else []),
        ]

    def _tie_zone(self) -> tuple[float, float] | None:
        """For a two-class forest, the narrow range outside which the second sum alone gives the label."""
        rules, dialect = self.rules, self.dialect
        plain = rules.score_count == 2 and not (
            rules.tree_class
            or rules.base
            or rules.blend
            or rules.threshold
            or rules.is_staged
            or self.steps.inline
        )
        if not (plain and dialect.row_by_row and len(rules.lists) <= dialect.sum_terms):
            return None
        pairs = [rules.scores_of(leaf) for block in rules.lists for leaf in block.leaves()]
        halves = [sum(pair) / 2 * len(rules.lists) for pair in pairs]
        if min(map(min, pairs)) < 0 or max(halves) > 1.001 * min(halves):
            return None
        # The margin is far wider than any rounding in the sums.
        return min(halves) * (1 - 1e-9), max(halves) * (1 + 1e-9)

    def _winner_by_one_sum(self, walks: Walks, winner: Expression, low: float, high: float) -> str:
        """Looking up two scores per tree takes up to twice as long as walking again for rows near a tie."""
        labels, number = list(self.labels.values()), self.dialect.number
        second = self.steps.define("sum_2", walks.lone_sum(1))
        walks.layout = walks.layout._replace(depth=walks.layout.depth - 2)
        ((near_tie,),) = SqlPrinter({SUMS.detail: [walks.lone_sum(0), second]}, self.dialect, labels).print(
            [winner]
        )
        # A further step would cost every row, and this costs only those near a tie.
        if self.dialect.slow_to_compile:
            near_tie = self.dialect.uncompiled_label.format(near_tie)
        arms = [
            f"WHEN {second} < {number(low)} THEN {labels[0]}",
            f"WHEN {second} > {number(high)} THEN {labels[1]}",
        ]
        return Brief(case(arms, near_tie))


def _inline_size(part: Expression, operands: list[tuple[int, int]]) -> tuple[int, int]:
    """About how often the sums are written out in a part, and how many CASEs stand around them."""
    copies = sum(count for count, _ in operands) + (part.operator == "input")
    depth = max((depth for _, depth in operands), default=0)
    if part.operator == "interpolate":
        return 2 * len(part.detail.knots) * copies, depth + 2
    return copies, depth + (part.operator in ("if_above", "exceeds", "first_highest"))


def _label(label: Label, dialect: Dialect) -> str:
    if isinstance(label, str):
        return dialect.text(label)
    return dialect.booleans[label] if isinstance(label, bool) else str(label)
