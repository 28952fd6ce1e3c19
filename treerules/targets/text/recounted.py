"""New support for rules, put into the text of their file."""

from typing import Any

from treerules.language.literals import write_support, write_value
from treerules.model.rules import Combine
from treerules.model.ruleset import RuleSet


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
