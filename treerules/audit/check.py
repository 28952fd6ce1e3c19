"""`check`: what in a rule file deserves a reviewer's eye."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from treerules.language.display import against_cutoff
from treerules.language.literals import write_id, write_name, write_value
from treerules.language.phrases import write_condition, write_conditions
from treerules.logic.boxes import BoxSpace, overlap
from treerules.logic.cover import Cover, OutOfWork
from treerules.logic.needless import conflicting, implied_conditions, is_implied, without_idle_options
from treerules.logic.reach import Reach, Visit
from treerules.logic.space import Box, atoms
from treerules.model.bounds import number_text
from treerules.model.conditions import Levels, simple_parts
from treerules.model.cutoff import WEIGHTED_LABELS, label_for
from treerules.model.derived import with_inputs
from treerules.model.rules import Block, Combine, Rule, RuleId
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Label
from treerules.model.scorecard import NO_RULE
from treerules.util.allocation import bulk_allocation
from treerules.util.errors import OptionError, suggestion
from treerules.util.progress import log

_MOST_NAMED = 5
_WORK_TO_NAME, _WORK_PER_SURROGATE = 200_000, 20


class Finding(NamedTuple):
    line: int
    """In the file that was read, or else in the text that `to_text` writes."""
    rule: RuleId | None
    """The rule's id; None for a rule that opens a block."""
    kind: str
    """Such as unreachable, label, thin or monotone. The manual's page on auditing lists them."""
    message: str
    tree: int | None = None
    """In an ensemble, counted from 1."""
    rows: tuple[dict[str, Any], ...] = ()
    """For `monotone`, two rows that differ only in the column, which is higher in the second."""

    def __str__(self) -> str:
        return f"line {self.line}: {self.kind}: {self.message}"


def check(
    rules: RuleSet,
    *,
    forbidden: Iterable[str] = (),
    min_rows: float | None = None,
    monotone: Mapping[str, int] | None = None,
    positive: Label | None = None,
) -> list[Finding]:
    """The findings, in file order. Rules that merely overlap are none: the first match decides.

    `forbidden` names columns that no rule may read, in any letter case; one that the rules do not know is
    an error. A rule of fewer than `min_rows` training rows is thin. By default, in a single list, that is a
    rule of one row, or of up to four where the average rule has fifty times as many.
    `monotone` gives 1 or -1 for some columns. The probability of `positive`, or the number predicted, is
    proved to only rise or only fall with each, or else that is a finding.
    """
    if min_rows is not None and not min_rows >= 0:
        raise OptionError(f"min_rows cannot be {min_rows}: use a number of rows, or 0 for no limit.")
    if positive is not None and not monotone:
        raise OptionError("positive says which class monotone speaks of. Give monotone too, or drop it.")
    checker = _Checker(rules, _forbidden_features(rules, forbidden), min_rows)
    with bulk_allocation():
        found = list(checker.breaches(monotone, positive)) if monotone else []
        found += (finding for tree in range(len(rules.lists)) for finding in checker.findings(tree))
    return sorted(found, key=lambda finding: finding.line)


def _forbidden_features(rules: RuleSet, names: Iterable[str]) -> set[str]:
    found = set()
    for name in [names] if isinstance(names, str) else names:
        matches = {known for known in rules.schema if known.casefold() == str(name).strip().casefold()}
        if not matches and name not in rules.schema:
            raise OptionError(
                f"The rules have no column {name!r} to forbid.{suggestion(name, rules.schema)} "
                "If the name is right, no rule reads it: leave it out, or give the rule file a `feature` "
                f"line for every column, with `feature {write_name(str(name))}: any` among them."
            )
        found |= matches | {name}
    return found


class _Checker:
    def __init__(self, rules: RuleSet, forbidden: set[str], min_rows: float | None) -> None:
        self.rules = rules
        self.forbidden: dict[str, list[str]] = {}
        """For each tested feature, the forbidden ones that it is or is computed from."""
        for feature in rules.used_features if forbidden else ():
            read = with_inputs([feature.name], rules.features) if feature.is_derived else [feature]
            self.forbidden[feature.name] = [own.name for own in read if own.name in forbidden]
        self.min_rows = _thin_below(rules) if min_rows is None else min_rows
        self.known = {f.name: frozenset(f.levels) for f in rules.features if f.levels is not None}
        self.rules_before = 0
        self.work_to_name = _WORK_TO_NAME
        """The search budget left for naming the rules that hide another, and for spelling hints."""
        self.term_faults = dict(_term_faults(rules)) if rules.terms else {}

    def breaches(self, monotone: Mapping[str, int], positive: Label | None) -> Iterator[Finding]:
        from treerules.audit.monotone import breaches

        for kind, message, rule, rows, tree in breaches(self.rules, monotone, positive):
            ids = [rule.id for _, rule in self.rules.walk()]
            start = sum(1 for block in self.rules.lists[:tree] for _ in block.walk())
            line = self._line(0 if rule is None else ids.index(rule, start))
            in_ensemble = rule is not None and len(self.rules.lists) > 1 and not self.rules.terms
            yield Finding(line, rule, kind, message, tree + 1 if in_ensemble else None, tuple(rows or ()))

    def findings(self, tree: int) -> Iterator[Finding]:
        reach = Reach(self.rules.lists[tree], self.rules.schema)
        # For each open list: whether a row gets into it, and the indices of its reached rules so far.
        lists: list[tuple[bool, list[int]]] = [(True, [])]
        for index, visit in enumerate(reach.visits()):
            if self.rules.terms and visit.rule.id == NO_RULE:
                break
            del lists[visit.depth + 1 :]
            entered, earlier = lists[-1]
            faults = [*self._name_faults(visit.rule), *self._support_faults(visit.rule)]
            if visit.reached and visit.rule.id in self.term_faults:
                faults.insert(0, self.term_faults[visit.rule.id])
            elif visit.reached:
                search = self._needless_parts if reach.space.is_policy else self._redundancies
                faults[:0] = search(reach, visit)
                self._warn_of_no_row(reach, visit, index)
                earlier.append(index)
            elif entered:
                faults.insert(0, self._contradiction(reach, visit) or self._hidden(reach, visit, earlier))
            if isinstance(visit.rule.outcome, Block):
                lists.append((visit.reached, []))
            for kind, message in faults:
                number = tree + 1 if len(self.rules.lists) > 1 and not self.rules.terms else None
                subject = _subject(visit.rule)
                named = message.replace(subject, f"{subject} of tree {number}", 1) if number else message
                yield Finding(self._line(index), visit.rule.id, kind, named, number)
        if not reach.certain:
            start = self._line(0)
            log.warning(f"The list at line {start} is too long or tangled to prove that every rule can fire.")
        self.rules_before += len(reach.walk)

    def _warn_of_no_row(self, reach: Reach, visit: Visit, index: int) -> None:
        is_written = len(self.rules.lists) == 1 or self.rules.terms
        if is_written and not (reach.space.is_free or visit.blends or reach.has_row(visit)):
            log.warning(
                f"No row was found that fires the rule at line {self._line(index)}. There may be none."
            )

    def _line(self, index: int) -> int:
        from treerules.language.parser import parse

        rules = self.rules
        source = rules.source or rules.cached("source", lambda: parse(str(rules)).source)
        assert source is not None
        return source.positions[self.rules_before + index].line

    def _contradiction(self, reach: Reach, visit: Visit) -> tuple[str, str] | None:
        conditions, schema = visit.rule.conditions, self.rules.schema
        for stated, where in (({}, ""), (visit.stated, " inside this block")):
            region = overlap(stated, visit.box)
            empty = next((name for name in visit.box if not region[name]), None)
            tests = [test for test in conditions if empty in reach.space.box([test])]
            if not tests and reach.space.is_policy:
                tests = conflicting(reach, conditions, stated)
            if tests:
                text = " and ".join(write_condition(test, schema, False) for test in tests)
                return "contradiction", f"{_subject(visit.rule)} can never fire: no row{where} has {text}."
        return None

    def _hidden(self, reach: Reach, visit: Visit, earlier: list[int]) -> tuple[str, str]:
        names = [
            f"line {self._line(index)}"
            if (rule := reach.walk[index][1]).id is None
            else f"rule {write_id(rule.id)}"
            for index in self._hiding(reach, overlap(visit.stated, visit.box), earlier)
        ]
        if len(names) > _MOST_NAMED:
            names[_MOST_NAMED - 1 :] = [f"{len(names) - _MOST_NAMED + 1} more"]
        if not names:
            cause = "no row that gets this far passes it" if visit.box else "no row gets this far"
        elif len(names) == 1:
            cause = f"{names[0]} takes all its rows first"
        else:
            cause = f"{', '.join(names[:-1])} and {names[-1]} together take all its rows first"
        return "unreachable", f"{_subject(visit.rule)} can never fire: {cause}."

    def _hiding(self, reach: Reach, region: Box, earlier: list[int]) -> list[int]:
        """Some earlier rules of the list that cover the region, with none to spare; empty if not found."""
        if self.work_to_name <= 0:
            return []
        near = [p for p in earlier if all(mask & region.get(n, -1) for n, mask in reach.boxes[p].items())]
        cost = len(earlier) // 8 + len(near) + _WORK_PER_SURROGATE * len(reach.space.compounds)
        for index in near:
            if not any(region.get(n, reach.space.full[n]) & ~mask for n, mask in reach.boxes[index].items()):
                self.work_to_name -= len(earlier) // 8
                return [index]
        cover = Cover(reach.space, [reach.boxes[index] for index in near], self.work_to_name - cost)
        needed = 0
        with suppress(OutOfWork):
            if cover.find_uncovered(region, (1 << len(near)) - 1) is None:
                needed = (1 << len(near)) - 1
                for spare in reversed(range(len(near))):
                    if cover.find_uncovered(region, needed ^ 1 << spare) is None:
                        needed ^= 1 << spare
        self.work_to_name = cover.work
        return [near[bit] for bit in atoms(needed)]

    def _redundancies(self, reach: Reach, visit: Visit) -> Iterator[tuple[str, str]]:
        """Conditions that the rest of their rule, or the blocks around it, already imply."""
        if visit.blends:
            return
        tests, space = visit.rule.conditions, reach.space
        boxes = [space.box([test]) for test in tests]
        # What the later conditions say of each one's feature; the earlier ones are gathered on the way.
        later: list[Box] = []
        said: Box = {}
        for box in reversed(boxes):
            later.append({name: said.get(name, -1) for name in box})
            said |= overlap(later[-1], box)
        said = {}
        for test, box in zip(tests, boxes, strict=True):
            after = later.pop()
            cause = None if box else "every row passes it"
            for name, mask in box.items():
                others = said.get(name, space.full[name]) & after[name]
                if not others & ~mask:
                    cause = "the rule's other conditions imply it"
                elif not others & visit.stated.get(name, -1) & ~mask:
                    cause = "every row in this block passes it"
                else:
                    said[name] = said.get(name, mask) & mask
            if cause:
                text = write_condition(test, self.rules.schema)
                yield "redundant", f"{_subject(visit.rule)} does not need {text}: {cause}."

    def _needless_parts(self, reach: Reach, visit: Visit) -> Iterator[tuple[str, str]]:
        """As `_redundancies`, by a search; and the options of an `or` that can never decide."""
        if visit.blends:
            return
        tests, schema, subject = visit.rule.conditions, self.rules.schema, _subject(visit.rule)
        implied = list(implied_conditions(reach, tests, visit.stated))
        for index in implied:
            cause = "every row in this block passes it"
            if is_implied(reach, tests[index], {}):
                cause = "every row passes it"
            elif is_implied(reach, tests[index], reach.space.box(tests[:index] + tests[index + 1 :])):
                cause = "the rule's other conditions imply it"
            yield "redundant", f"{subject} does not need {write_condition(tests[index], schema)}: {cause}."
        needed = tuple(test for index, test in enumerate(tests) if index not in implied)
        for option in without_idle_options(
            reach, visit._replace(rule=visit.rule._replace(conditions=needed))
        )[1]:
            text = " and ".join(write_conditions(option.conditions, schema))
            yield "idle-option", f"{subject} has an option that never decides, {text}: {option.cause}."

    def _name_faults(self, rule: Rule) -> Iterator[tuple[str, str]]:
        faults = {}
        for test in simple_parts(rule.conditions):
            name = test.feature
            for column in self.forbidden.get(name, ()):
                faults[f"{_subject(rule)} reads {write_name(column)}, which is forbidden."] = "forbidden"
            if isinstance(test, Levels) and name in self.known:
                for count, value in enumerate(sorted(test.values - self.known[name])):
                    hint = self._hint(value, name) if count < _MOST_NAMED else ""
                    message = (
                        f"{_subject(rule)} names {write_value(value)}, which is no known {write_name(name)}."
                    )
                    faults[message + hint] = "unknown-category"
        return ((kind, message) for message, kind in faults.items())

    def _hint(self, value: str, name: str) -> str:
        self.work_to_name -= len(self.known[name])
        return suggestion(value, self.rules.schema[name].levels or ()) if self.work_to_name > 0 else ""

    def _support_faults(self, rule: Rule) -> Iterator[tuple[str, str]]:
        support, rules = rule.support, self.rules
        if support is None or (support.rows == 0 and not rules.terms):
            return
        if rule.outcome is None:
            pass
        elif rules.threshold is not None and rules.combine is Combine.FIRST:
            yield from _cutoff_faults(rules, rule)
        elif support.counts and rules.has_labels and WEIGHTED_LABELS not in rules.notes:
            tally: dict[Any, float] = dict(zip(rules.classes, support.counts, strict=True))
            commonest = max(tally, key=tally.__getitem__)
            # Sums of fractional weights that are meant to tie can differ in their last digits.
            if tally[commonest] > tally[rule.outcome] * (1 + 1e-9):
                own, other = (number_text(round(tally[label], 3)) for label in (rule.outcome, commonest))
                assert isinstance(rule.outcome, Label)
                favour = f"its counts favour {write_value(commonest)} by {other} to {own}"
                yield "label", f"{_subject(rule)} says {write_value(rule.outcome)}, but {favour}."
        if support.rows is not None and support.rows < self.min_rows:
            rows = number_text(round(float(support.rows), 3))
            yield "thin", f"{_subject(rule)} rests on only {rows} training row{'s' * (support.rows != 1)}."


def _cutoff_faults(rules: RuleSet, rule: Rule) -> Iterator[tuple[str, str]]:
    shares: Any = rule.support and rule.support.probabilities
    if shares and label_for(rules, shares) != rule.outcome:
        assert isinstance(rule.outcome, Label) and rules.positive is not None and rules.threshold
        part = shares[rules.classes.index(rules.positive)]
        if not math.isclose(part, rules.threshold, rel_tol=1e-9) or part == rules.threshold:
            own, cutoff = against_cutoff(part, rules.threshold)
            side = "below" if part < rules.threshold else "at or above"
            counts = f"its counts give {write_value(rules.positive)} {own}, {side} the cut-off of {cutoff}"
            yield "label", f"{_subject(rule)} says {write_value(rule.outcome)}, but {counts}."


def _term_faults(rules: RuleSet) -> Iterator[tuple[RuleId | None, tuple[str, str]]]:
    """The rules of a scorecard that could go, or move into another rule or the base."""
    space, first = BoxSpace(rules.conditions(), rules.schema), {}  # type: ignore[var-annotated]
    for term in rules.terms:
        box, subject = space.box(term.conditions), _subject(term)
        if not term.outcome and term.reason is None:
            yield term.id, ("zero-weight", f"{subject} adds 0, so it changes nothing.")
        elif not box:
            yield term.id, ("always", f"{subject} holds for every row. Move its points into the base.")
        elif (twin := first.setdefault(frozenset(box.items()), term.id)) != term.id:
            message = f"{subject} holds for the same rows as rule {write_id(twin)}, and both add up."
            yield term.id, ("duplicate", message)


def _thin_below(rules: RuleSet) -> float:
    """The default `min_rows`. It spares ensembles, whose leaves are meant to be small, and tiny tables."""
    if len(rules.lists) > 1 and not rules.terms:
        return 0
    rows = sum(support.rows or 0 for support in rules.lists[0].answers.supports if support)
    just_over_one = math.nextafter(1, 2)
    return min(max(just_over_one, rows / rules.size.rules / 50), 5, rows / 20)


def _subject(rule: Rule) -> str:
    return "This block" if rule.id is None else f"Rule {write_id(rule.id)}"
