"""Two scorecards, compared rule by rule."""

from collections.abc import Callable, Hashable
from itertools import chain
from typing import Any, NamedTuple

from treerules.audit.diff.result import RuleEdit
from treerules.language.phrases import write_conditions
from treerules.logic.boxes import BoxSpace
from treerules.model.rules import Rule
from treerules.model.ruleset import RuleSet


class _Term(NamedTuple):
    position: int
    rule: Rule
    box: frozenset[tuple[str, int]]

    @property
    def features(self) -> frozenset[str]:
        return frozenset(name for name, _ in self.box)

    @property
    def matters(self) -> bool:
        return bool(self.rule.outcome) and all(mask for _, mask in self.box)


# What makes two rules versions of one, surest first. Learning again renumbers, so ids count for little.
_LIKENESSES: tuple[Callable[[_Term], Hashable], ...] = (
    lambda term: (term.box, term.rule.outcome),
    lambda term: term.box,
    lambda term: (term.features, term.rule.id),
    lambda term: (term.rule.id, term.rule.outcome),
    lambda term: term.features,
)


def rule_edits(old: RuleSet, new: RuleSet) -> tuple[list[RuleEdit], bool]:
    """For two scorecards on one schema: the edits, and whether the other rules keep their order."""
    space = BoxSpace(chain(old.conditions(), new.conditions()), old.schema)
    before, after = (
        [_Term(i, rule, frozenset(space.box(rule.conditions).items())) for i, rule in enumerate(side.terms)]
        for side in (old, new)
    )

    def described(term: _Term | None) -> tuple[Any, Any, Any]:
        if term is None:
            return None, None, None
        return (
            term.rule.id,
            " and ".join(write_conditions(term.rule.conditions, old.schema)),
            term.rule.outcome,
        )

    edits, kept = [], []
    for was, now in _paired(before, after):
        if not any(term and term.matters for term in (was, now)):
            continue
        kind = "removed" if was else "added"
        if was and now:
            changed = {"conditions": was.box != now.box, "weight": was.rule.outcome != now.rule.outcome}
            kind = " and ".join(part for part, differs in changed.items() if differs)
        if kind:
            edits.append(RuleEdit(kind, *described(was), *described(now)))
        elif now:
            kept.append(now.position)
    return edits, kept == sorted(kept)


def _paired(before: list[_Term], after: list[_Term]) -> list[tuple[_Term | None, _Term | None]]:
    """Each old rule with its new version, if any; then the rules that are new."""
    partners: dict[int, _Term] = {}
    for likeness in _LIKENESSES:
        waiting: dict[Hashable, list[_Term]] = {}
        for term in reversed(after):
            waiting.setdefault(likeness(term), []).append(term)
        for term in before:
            if term.position not in partners and (alike := waiting.get(likeness(term))):
                partners[term.position] = alike.pop()
        after = sorted(chain(*waiting.values()), key=lambda term: term.position)
    return [*((term, partners.get(term.position)) for term in before), *((None, term) for term in after)]
