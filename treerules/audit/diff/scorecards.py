"""Two scorecards, compared rule by rule."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

from treerules.audit.diff.result import RuleEdit
from treerules.audit.diff.schemas import schema_of
from treerules.language.literals import write_id
from treerules.language.phrases import write_conditions
from treerules.logic.boxes import BoxSpace
from treerules.logic.cover import Cover, OutOfWork
from treerules.model.conditions import simple_parts
from treerules.model.rules import Rule
from treerules.model.ruleset import RuleSet

_WORK = 20_000


class _Rule(NamedTuple):
    position: int
    rule: Rule
    box: frozenset[tuple[str, int]]

    @property
    def features(self) -> frozenset[str]:
        return frozenset(test.feature for test in simple_parts(self.rule.conditions))

    @property
    def matters(self) -> bool:
        return bool(self.rule.outcome) and all(mask for _, mask in self.box)


# What makes two rules versions of one, surest first. Learning again renumbers, so ids count for little.
_PAIRING_KEYS: tuple[Callable[[_Rule], Hashable], ...] = (
    lambda term: (term.box, term.rule.outcome),
    lambda term: term.rule.id if isinstance(term.rule.id, str) else object(),
    lambda term: term.box,
    lambda term: (term.features, term.rule.id),
    lambda term: (term.rule.id, term.rule.outcome),
    lambda term: term.features,
)


def rule_edits(old: RuleSet, new: RuleSet) -> tuple[list[RuleEdit], str | None]:
    """For two scorecards on one schema: the edits, and why the other rules may not add up alike."""
    schema = schema_of(old, new)
    space = BoxSpace(chain(old.conditions(), new.conditions()), schema)
    before, after = (
        [_Rule(i, rule, frozenset(space.box(rule.conditions).items())) for i, rule in enumerate(side.terms)]
        for side in (old, new)
    )

    def described(term: _Rule | None) -> tuple[Any, Any, Any]:
        if term is None:
            return None, None, None
        return (
            term.rule.id,
            " and ".join(write_conditions(term.rule.conditions, schema)),
            term.rule.outcome,
        )

    rows, edits, kept, doubt = _RowSearch(space, before + after), [], [], None
    for was, now in _paired(before, after):
        sides = [term for term in (was, now) if term and term.matters]
        if not sides:
            continue
        changed = {"removed" if was else "added": rows.differ(sides[0], None)}
        if was and now:
            reweighed = was.rule.outcome != now.rule.outcome
            changed = {
                "conditions": rows.differ(was, now),
                "weight": reweighed and rows.differ(sides[0], None),
            }
        if kind := " and ".join(part for part, differs in changed.items() if differs):
            edits.append(RuleEdit(kind, *described(was), *described(now)))
        elif None in changed.values():
            doubt = f"the change to rule {write_id(sides[0].rule.id)} may matter, though no row shows it"
        elif was and now:
            kept.append(now.position)
    if kept != sorted(kept):
        doubt = "they hold the same rules, but a sum in another order may round another way"
    return edits, doubt


class _RowSearch:
    def __init__(self, space: BoxSpace, terms: list[_Rule]) -> None:
        boxes = list(dict.fromkeys(term.box for term in terms if all(mask for _, mask in term.box)))
        self.bits = {box: 1 << index for index, box in enumerate(boxes)}
        self.cover = Cover(space, list(map(dict, map(sorted, boxes)))) if space.is_policy else None

    def differ(self, one: _Rule, other: _Rule | None) -> bool | None:
        """Whether some row passes just one of two rules; None if neither a row nor a proof is found."""
        cover, boxes = self.cover, (one.box, other and other.box)
        if cover is None or boxes[0] == boxes[1]:
            return boxes[0] != boxes[1]
        cover.work, is_proved = _WORK + cover.space.extra_work, True
        with suppress(OutOfWork):
            for passed, failed in (boxes, boxes[::-1]):
                if passed is not None and passed in self.bits:
                    region, avoid = dict(sorted(passed)), 0 if failed is None else self.bits.get(failed, 0)
                    if cover.find_row(region, avoid) is not None:
                        return True
                    is_proved &= cover.find_uncovered(region, avoid) is None
            return False if is_proved else None
        return None


def _paired(before: list[_Rule], after: list[_Rule]) -> list[tuple[_Rule | None, _Rule | None]]:
    """Each old rule with its new version, if any; then the rules that are new."""
    partners: dict[int, _Rule] = {}
    for key in _PAIRING_KEYS:
        waiting: dict[Hashable, list[_Rule]] = {}
        for term in reversed(after):
            waiting.setdefault(key(term), []).append(term)
        for term in before:
            if term.position not in partners and (alike := waiting.get(key(term))):
                partners[term.position] = alike.pop()
        after = sorted(chain(*waiting.values()), key=lambda term: term.position)
    return [*((term, partners.get(term.position)) for term in before), *((None, term) for term in after)]
