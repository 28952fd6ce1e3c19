"""Each tree walked once per row, and the scores summed from the walks in file order."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from treerules.compile.formulas import InfixCode
from treerules.compile.lower import lower
from treerules.compile.outputs import OutputPlan
from treerules.model.rules import Block, Rule, RuleId
from treerules.model.ruleset import RuleSet
from treerules.model.tree import Tree
from treerules.model.wording import is_handwritten
from treerules.targets.sql.blending import write_blend
from treerules.targets.sql.cases import CaseLayout, citation, id_order, write_case
from treerules.targets.sql.lookups import label_lookup, lookup
from treerules.targets.sql.predicates import Predicates
from treerules.targets.sql.steps import SelectChain

_MOST_NODES_INDENTED = 2000  # past this, where size matters, each tree takes one line
_LONGEST_PLAIN_LIST = 12
_LONGEST_POLICY = 200
_BLENDED = "0"


class Walk:
    """One tree. If several values hang on it, it is walked to a leaf's number and they are looked up."""

    def __init__(
        self, model: "Walks", tree_index: int, shared: bool, step: int = 0, opens_step: bool = False
    ) -> None:
        self.model, self.tree_index, self.step, self.opens_step = model, tree_index, step, opens_step
        self.tree, self.dialect = model.trees[tree_index], model.predicates.dialect
        self.shared = shared and not model.steps.inline and not model.rules.terms
        self._scores: dict[RuleId | None, tuple[float, ...]] = {}

    def value(self, answer: Callable[[Rule], str], find: Callable[..., str] = lookup) -> str:
        """The answer of the rule that fires."""
        if self.model.rules.terms:
            term, otherwise = self.model.rules.lists[self.tree_index].rules
            cited = citation([term.id], self.model.rules.reasons)
            holds = self.model.predicates.passing(term.conditions, frozenset()).sql
            return f"CASE WHEN {holds} THEN {answer(term)} ELSE {answer(otherwise)} END /* {cited} */"
        if self.shared:
            return find(self._number, [answer(leaf) for leaf in self._leaves.values()], self.dialect)
        return write_case(self.tree, answer, self.model.predicates, self.model.layout)

    def answer(self, spell: Callable[[Rule], str], sample: str, find: Callable[..., str] = lookup) -> str:
        """As `value`, with NULL for the answer `missing`. Where no other gives it a type, `sample` does."""
        if not self.model.rules.answers_missing:
            return self.value(spell, find)
        is_typed = any(leaf and leaf.outcome is not None for leaf in self.tree.leaves)
        null = "NULL" if is_typed else f"NULLIF({sample}, {sample})"
        return self.value(lambda leaf: null if leaf.outcome is None else spell(leaf), find)

    def score(self, column: int) -> str:
        model, number = self.model, self.dialect.number

        def score(leaf: Rule) -> float:
            return self._scores_of(leaf)[column]

        def set_aside(node: int, sql: str) -> str:
            model.steps.refuse_inline(f"blending would nest more than {self.dialect.case_depth} CASEs")
            name = f"blend_{self.tree_index + 1}_{column + 1}_{node}"
            return model.steps.set_aside(name, f"CASE WHEN {self._number} = {_BLENDED} THEN {sql} END")

        if model.rules.is_classifier and not self.tree.shares:
            return self.value(lambda leaf: number(score(leaf)))
        if not self.tree.shares:
            return self.answer(lambda leaf: number(score(leaf)), number(0.0))
        blend = write_blend(self.tree, score, model.predicates, set_aside)
        if not self.shared:
            return blend
        found = self.value(lambda leaf: number(score(leaf)))
        return f"CASE\n  WHEN {self._number} <> {_BLENDED} THEN {found}\n  ELSE {blend}\nEND"

    def rule_id(self) -> str:
        if self.model.rules.has_names:
            return self.value(lambda leaf: self.dialect.text(str(leaf.id)), label_lookup)
        if not self.shared:
            return self.value(lambda leaf: str(leaf.id))
        numbered = list(self._leaves) == list(range(1, len(self._leaves) + 1))
        found = self._number if numbered else self.value(lambda leaf: str(leaf.id))
        return f"CASE WHEN {self._number} <> {_BLENDED} THEN {found} END" if self.tree.shares else found

    def _key(self, leaf: Rule) -> Any:
        """Leaves of one key need not be told apart."""
        return leaf.id if self.model.by_rule else self._scores_of(leaf)

    def _scores_of(self, leaf: Rule) -> tuple[float, ...]:
        """Worked out once, and not again for each class."""
        if leaf.id not in self._scores:
            self._scores[leaf.id] = self.model.rules.scores_of(leaf)
        return self._scores[leaf.id]

    @cached_property
    def _leaves(self) -> dict[Any, Rule]:
        leaves = {self._key(leaf): leaf for leaf in self.tree.leaves if leaf is not None}
        return {key: leaves[key] for key in sorted(leaves, key=id_order if self.model.by_rule else None)}

    @cached_property
    def _number(self) -> str:
        model = self.model
        numbers = {key: str(number) for number, key in enumerate(self._leaves, 1)}
        layout = model.layout._replace(cite_rules=model.rules.has_names or bool(model.rules.reasons))
        sql = write_case(self.tree, lambda leaf: numbers[self._key(leaf)], model.predicates, layout, _BLENDED)
        name = "leaf" if len(model.trees) == 1 else f"leaf_{self.tree_index + 1}"
        return model.steps.define(name, model.added([sql]) if self.opens_step else sql, self.step)


class Walks:
    def __init__(self, rules: RuleSet, predicates: Predicates, steps: SelectChain, by_rule: bool) -> None:
        self.rules, self.predicates, self.steps, self.by_rule = rules, predicates, steps, by_rule
        is_policy = _is_policy(rules)
        self.trees = [_chain(rules.lists[0])] if is_policy or _overlaps(rules) else lower(rules)
        terse = len(self.trees) > 1 or predicates.dialect.max_bytes is not None
        one_line = terse and sum(map(len, self.trees)) > _MOST_NODES_INDENTED
        self.layout = CaseLayout(
            predicates.dialect.case_depth, one_line, len(self.trees) == 1, is_policy, rules.reasons
        )
        self.rule_ids: list[str] = []

    def sums(self, plan: OutputPlan) -> list[str]:
        """The SQL of each of the plan's sums. With `by_rule`, this also fills `rule_ids`."""
        dialect = self.predicates.dialect
        sums = [[dialect.number(base)] if base else [] for base in plan.base]
        # A sum that is too long for the engine goes on in the next step, from its running total.
        longest, room = dialect.sum_terms, len(self.trees)
        if not self.steps.inline:
            shortest = 2 * sum(plan.widths) // len(sums) // dialect.steps
            longest = min(longest, max(shortest, dialect.quick_sum_terms or longest))
            room = max(1, (dialect.columns - len(self.predicates.operands)) // 2)
        step, walked = 0, 0
        for tree_index, (tree, fed, width) in enumerate(
            zip(self.trees, plan.offsets, plan.widths, strict=True)
        ):
            if walked == room or len(sums[fed]) > longest:
                self.steps.refuse_inline(f"a sum can have {dialect.sum_terms:,} terms")
                sums = [
                    [self.steps.set_aside(f"sum_{column + 1}_to_{tree_index}", self.added(terms), step)]
                    if terms
                    else []
                    for column, terms in enumerate(sums)
                ]
                step, walked = step + 1, 0
            walk = Walk(self, tree_index, width > 1 or self.by_rule or bool(tree.shares), step, walked == 0)
            walked += 1
            for column in range(width):
                sums[fed + column].append(walk.score(column))
            if self.by_rule:
                self.rule_ids.append(walk.rule_id())
        return [InfixCode(self.added(terms or [dialect.number(0.0)])) for terms in sums]

    def lone_sum(self, column: int) -> str:
        """One sum straight from walks of its own, for lists that all add to every sum."""
        return InfixCode(
            self.added([Walk(self, tree_index, False).score(column) for tree_index in range(len(self.trees))])
        )

    def added(self, terms: Sequence[str]) -> str:
        zero = self.predicates.dialect.zero_when_large
        return "\n+ ".join([*terms, zero] if zero else terms)


def _is_flat_list(rules: RuleSet, longest: int) -> bool:
    if rules.blend or len(rules.lists) > 1 or rules.size.rules > longest:
        return False
    listed = rules.lists[0].rules
    plain = all(rule.conditions and not isinstance(rule.outcome, Block) for rule in listed[:-1])
    return plain and len(listed) == rules.size.rules


def _is_policy(rules: RuleSet) -> bool:
    """Whether it is a list that shows signs of a person's hand, who will want to find each rule again."""
    if not _is_flat_list(rules, _LONGEST_POLICY):
        return False
    if rules.has_names or rules.reasons or rules.answers_missing or is_handwritten(rules.conditions()):
        return True
    is_new = any(feature.is_derived or feature.kind.is_temporal for feature in rules.used_features)
    return is_new and not any(rules.lists[0].answers.supports)


def _overlaps(rules: RuleSet) -> bool:
    """Whether it is a short list of which lowering would repeat some rules, which reads badly."""
    if not _is_flat_list(rules, _LONGEST_PLAIN_LIST):
        return False
    return sum(leaf is not None for leaf in lower(rules)[0].leaves) > rules.size.rules


def _chain(block: Block) -> Tree:
    listed, tree = block.rules, Tree()
    node = tree.add()
    for rule in listed[:-1]:
        tree.tests[node] = rule.conditions
        tree.set_leaf(tree.add(node, True), rule)
        node = tree.add(node, False)
    tree.set_leaf(node, listed[-1])
    return tree
