"""Event rates, by which a picture may be shaded."""

from typing import NamedTuple

from treerules.compile.totals import NodeTotals
from treerules.language.display import plain
from treerules.model.rules import Rule, RuleId
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Label
from treerules.targets.graphviz.paint import has_shares
from treerules.util.errors import OptionError


class Events(NamedTuple):
    name: str
    by_rule: dict[RuleId | None, tuple[float | None, float | None]]
    """The rows of each rule of one list or of a scorecard, and the event's share of them."""
    rows: int | None = None
    """In the table that they were measured on, if any."""

    def totals(self, leaf: Rule) -> NodeTotals:
        rows, rate = self.by_rule[leaf.id]
        return NodeTotals(1, rows, rows or 0.0, (rate or 0.0,) if rate is not None or rows == 0 else ())


def stored_events(rules: RuleSet, tree_index: int, positive: Label) -> Events:
    """From the class counts in the rules, or from the shares in the leaves of a forest."""
    if not (has_shares(rules.owners[tree_index]) and rules.has_probabilities):
        raise OptionError("These rules hold no event rates. Give --data, and its outcomes with --target.")
    event, by_rule = rules.target.index_of(positive), {}
    for leaf in rules.lists[tree_index].leaves():
        shares = (
            leaf.outcome if isinstance(leaf.outcome, tuple) else leaf.support and leaf.support.probabilities
        )
        by_rule[leaf.id] = leaf.support and leaf.support.rows, shares[event] if shares else None
    return Events(plain(rules.classes[event]), by_rule)
