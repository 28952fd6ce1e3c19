"""New figures for rules: counted on a table, and put back into the rule file's text."""

from dataclasses import replace
from typing import Any

import numpy as np

from treerules.audit.rows import chunks_for
from treerules.core.rules import Block, Support
from treerules.core.ruleset import Combine, RuleSet
from treerules.language.literals import write_support, write_value
from treerules.passes.recount import Recount
from treerules.tables.reading import labelled_chunks


def counted_on(rules: RuleSet, data: Any, target: str | None = None) -> RuleSet:
    """The rules with the figures of a table: class counts where they have labels and a target, else rows."""
    labelled = rules.is_classifier and rules.combine in (Combine.FIRST, Combine.VOTE)
    count = Recount(rules)
    if labelled and (target or rules.target.name) is not None:
        for table, outcomes in labelled_chunks(rules, data, target):
            count.add(table, outcomes)
        return count.result()
    for table in chunks_for(rules, data):
        count.add(table, np.zeros(table.rows))
    lists = (
        Block.from_walk(
            (depth, rule._replace(support=rule.support and Support(rule.support.rows)))
            for depth, rule in block.walk()
        )
        for block in count.result().lists
    )
    return replace(rules, lists=tuple(lists))


def with_figures(rules: RuleSet, counted: RuleSet) -> str:
    """The text that `rules` were read from, with the figures of `counted`, and all else as it was."""
    if rules.source is None:
        return str(counted)
    text, labels = rules.source.text, list(map(write_value, rules.classes))
    positions: dict[Any, int] = {label: place for place, label in enumerate(rules.classes)}
    labelled = rules.combine in (Combine.FIRST, Combine.VOTE)
    parts: list[str] = []
    copied = 0
    for (_, rule), place in zip(counted.walk(), rules.source.places, strict=True):
        if rule.support is not None:
            gap = "  " if place.support_start == place.support_end else ""
            figures = write_support(rule.support, labels, positions.get(rule.outcome) if labelled else None)
            parts += text[copied : place.support_start], gap, figures
            copied = place.support_end
    return "".join([*parts, text[copied:]])
