"""The output columns: the walks of the trees, and the output plan on top of them."""

from itertools import chain

from treerules.compile.outputs import SUMS, output_plan
from treerules.model.expressions import Expression
from treerules.model.rules import Combine, Rule
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Label
from treerules.targets.sql.dialects import Dialect
from treerules.targets.sql.formulas import SqlPrinter
from treerules.targets.sql.lookups import label_lookup
from treerules.targets.sql.predicates import Predicates
from treerules.targets.sql.steps import SelectChain
from treerules.targets.sql.walks import Walk, Walks

_LONGEST_REPEATED_TOTAL = 8  # terms


class OutputColumns:
    def __init__(self, rules: RuleSet, predicates: Predicates, steps: SelectChain) -> None:
        self.rules, self.predicates, self.steps = rules, predicates, steps
        self.dialect = predicates.dialect
        self.labels = {label: _label(label, self.dialect) for label in rules.classes}

    def columns(self, probabilities: bool, rule: bool) -> list[str]:
        """The SQL for each of `output_names`."""
        rules = self.rules
        if rules.combine is Combine.FIRST:
            return self._of_one_list(probabilities, rule)
        plan, walks = (
            output_plan(rules, overflow_raises=True),
            Walks(rules, self.predicates, self.steps, rule),
        )
        assert plan.prediction
        if not probabilities and not rule and (zone := self._tie_zone()):
            return [self._winner_by_one_sum(walks, plan.prediction, *zone)]
        wanted = [plan.prediction, *(plan.probabilities if probabilities else ())]
        # A step costs more than a little arithmetic done twice, but far less than the walks.
        repeated = {"probability", "total"} if len(plan.base) <= _LONGEST_REPEATED_TOTAL else set()
        if len(plan.base) <= 2 and sum(part.uses("input") for part in wanted) <= len(plan.base):
            repeated |= {"score", "score_1", "score_2"}

        def define(name: str, sql: str) -> str:
            return sql if name in repeated else self.steps.define(name, sql)

        printer = SqlPrinter(
            {SUMS.detail: walks.sums(plan)}, self.dialect, list(self.labels.values()), define
        )
        return [*chain.from_iterable(printer.print(wanted)), *walks.rule_ids]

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
            walk.value(label, label_lookup) if rules.is_classifier else walk.score(0),
            *(walk.score(column) for column in range(len(rules.classes) if probabilities else 0)),
            *([walk.rule_id()] if rule else []),
        ]

    def _tie_zone(self) -> tuple[float, float] | None:
        """For a two-class forest, the narrow range outside which the second sum alone gives the label."""
        rules, dialect = self.rules, self.dialect
        plain = rules.score_count == 2 and not (
            rules.tree_class or rules.base or rules.blend or rules.threshold or self.steps.inline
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
        arms = [
            f"WHEN {second} < {number(low)} THEN {labels[0]}",
            f"WHEN {second} > {number(high)} THEN {labels[1]}",
        ]
        return "\n".join(["CASE", *arms, f"ELSE {near_tie}"]).replace("\n", "\n  ") + "\nEND"


def _label(label: Label, dialect: Dialect) -> str:
    if isinstance(label, str):
        return dialect.text(label)
    return dialect.booleans[label] if isinstance(label, bool) else str(label)
