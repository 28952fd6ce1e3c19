"""A scorecard without idle rules or needless conditions, whose every sum stays the same to the last bit."""

from dataclasses import replace

from treerules.logic.boxes import BoxSpace, measured
from treerules.model.rules import Block, Rule
from treerules.model.ruleset import RuleSet
from treerules.model.scorecard import counted_rows, term_lists


def shortest_scorecard(rules: RuleSet) -> RuleSet:
    space, terms, totals = BoxSpace(rules.conditions(), rules.schema), [], []
    for term, block in zip(rules.terms, rules.lists, strict=True):
        box = space.box(term.conditions)
        if term.outcome and all(box.values()):
            # A rule that always holds keeps its conditions: in the base it would be added in another order.
            forms = term.conditions, space.tests(box) or term.conditions
            shortest = min(forms, key=lambda tests: sum(measured(test, rules.schema)[0] for test in tests))
            terms.append(term._replace(conditions=shortest))
            totals.append(counted_rows(block))
    if tuple(terms) == rules.terms:
        return rules
    return replace(rules, lists=term_lists(terms, totals) or (Block([Rule((), 0.0, None, 1)]),))
