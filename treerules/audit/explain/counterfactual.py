"""The smallest change to a row that gives it another outcome.

Smallest means: fewest values made missing, unseen or finer than their column, then fewest values
changed, then the least relative distance moved.
"""

import heapq
from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from treerules.audit.explain.edits import FORBIDDEN, Cost, Edit, Editor, Move, total_cost
from treerules.audit.explain.freedom import UNLIMITED, Freedom
from treerules.audit.explain.policy_changes import Conjunction, PolicySearch
from treerules.audit.listing import Entry, listing
from treerules.language.display import answer, cell
from treerules.language.literals import write_name
from treerules.logic.boxes import is_policy
from treerules.logic.space import Space, atoms
from treerules.model.conditions import (
    Condition,
    Simple,
    Surrogates,
    conjunction,
    holds,
    simple_parts,
)
from treerules.model.rules import Combine
from treerules.model.ruleset import RuleSet
from treerules.model.table import Floats, Table
from treerules.runtime.predict import Outputs
from treerules.tables.reading import read_for

_MOST_CANDIDATES_TRIED = 20_000
_MOST_GREEDY_STEPS = 8
_CELLS_AT_ONCE = 1 << 20

Row = Mapping[str, Any]


class Counterfactual(NamedTuple):
    edits: list[Edit]
    prediction: Any
    proven: bool
    """Whether no smaller change exists. With no edits, whether no change at all does."""
    limited: bool = False
    """Whether only some columns or directions were allowed."""

    def __str__(self) -> str:
        change = "allowed change" if self.limited else "change"
        if not self.edits:
            return f"No {change} {'' if self.proven else 'was found that '}gives another outcome."
        title = f"Smallest {change}" if self.proven else f"A small {change}, not proven the smallest,"
        edits = (
            f"  {write_name(edit.feature)}: from {cell(edit.old)} to {edit.words}" for edit in self.edits
        )
        return "\n".join([f"{title} that gives {answer(self.prediction, quoted=True)}:", *edits])


class _Candidate(NamedTuple):
    """The rows of `outer` that pass the first few of a rule's conditions, and then the tests in `case`.

    A long rule can be failed at each of its conditions, so the tests are merged only when one is tried.
    """

    outer: Conjunction
    conditions: Conjunction
    passed: int | None
    case: Conjunction

    def tests(self) -> Conjunction | None:
        simple = (test for test in self.conditions[: self.passed] if not isinstance(test, Surrogates))
        return conjunction([*self.outer, *simple, *self.case])


def smallest_change(rules: RuleSet, row: Row, freedom: Freedom = UNLIMITED) -> Counterfactual:
    """The edits are to raw columns, whatever derived features the row holds too."""
    search = _Search(rules, {name: row[name] for name in row if not rules.schema[name].is_derived}, freedom)
    found = None
    if rules.combine is Combine.FIRST:
        found = search.in_policy() if is_policy(rules.lists, rules.schema) else search.exact()
    return (found or search.greedy())._replace(limited=freedom.directions is not None)


class _Search:
    def __init__(self, rules: RuleSet, row: Row, freedom: Freedom) -> None:
        self.rules, self.row, self.editor = rules, row, Editor(rules.schema, row, freedom)
        self.outcome = _answers(Outputs(rules, self._table([[]])))[0]
        self.is_exhaustive = not any(feature.is_derived for feature in rules.used_features)
        """Whether the least move into each test is known."""

    def in_policy(self) -> Counterfactual | None:
        search = PolicySearch(self.rules.lists[0], self.editor, self.outcome)
        if found := search.run():
            return Counterfactual([move.edit for move in found[0]], found[1], self.is_exhaustive)
        return Counterfactual([], self.outcome, True) if search.is_complete else None

    def exact(self) -> Counterfactual | None:
        """Try the nearest row of each rule with another outcome, avoiding earlier rules that take it."""
        listed, order = listing(self.rules), count()
        pending: list[tuple[Cost, int, Entry, _Candidate]] = []
        for entry in listed.entries:
            if entry.rule.outcome != self.outcome:
                candidate = _Candidate((), listed.conditions(entry), None, ())
                if (tests := candidate.tests()) is not None:
                    pending.append((total_cost(self._moves_into(tests)), next(order), entry, candidate))
        heapq.heapify(pending)
        for _ in range(_MOST_CANDIDATES_TRIED):
            if not pending or pending[0][0][0] >= FORBIDDEN:
                return Counterfactual([], self.outcome, True)
            least, number, goal, candidate = heapq.heappop(pending)
            if (tests := candidate.tests()) is None:
                continue
            moves = self._moves_into(tests)
            # It was queued at a cost that ignores the conditions passed, which seldom add to it.
            if total_cost(moves) > (least[0], least[1], least[2] * (1 + 1e-12)):
                heapq.heappush(pending, (total_cost(moves), number, goal, candidate))
                continue
            row = {**self.row, **{move.edit.feature: move.edit.new for move in moves}}
            fired = listed.entries[Outputs(self.rules, self._table([moves])).leaves()[0, 0]]
            if fired.rule.outcome != self.outcome:
                return Counterfactual([move.edit for move in moves], fired.rule.outcome, True)
            # To miss the rule that fired is to pass its first few conditions and fail the next. A goal's
            # surrogate test that is not met yet is the same as failing its negation.
            unmet = next((test for test in listed.conditions(goal) if not holds(test, row)), None)
            to_fail = (unmet.negated(),) if unmet else conjunction(listed.conditions(fired)) or ()
            known = {test.feature: test for test in simple_parts(tests)}
            for passed, condition in enumerate(to_fail):
                failed = condition.negated()
                for case in failed.cases() if isinstance(failed, Surrogates) else [(failed,)]:
                    if (cost := self._cost_within(known, moves, case)) is not None:
                        narrowed = _Candidate(tests, to_fail, passed, case)
                        heapq.heappush(pending, (cost, next(order), goal, narrowed))
        return None

    def _cost_within(self, known: dict[str, Simple], moves: list[Move], case: Conjunction) -> Cost | None:
        """The cost of a candidate's `moves` once it is narrowed to a case; None if no row is left."""
        features = {test.feature for test in simple_parts(case)}
        tests = conjunction([*(known[name] for name in sorted(features) if name in known), *case])
        if tests is None:
            return None
        return total_cost(
            [move for move in moves if move.edit.feature not in features] + self._moves_into(tests)
        )

    def greedy(self) -> Counterfactual:
        """Try every change of one value. While none is enough, keep the one that comes closest and go on."""
        space = Space(self.rules.tests)
        tests = [
            space.condition(name, 1 << atom) for name, full in space.full.items() for atom in atoms(full)
        ]
        every = self._moves_into(test for test in tests if not self.rules.schema[test.feature].is_derived)
        for test in tests:
            if self.rules.schema[test.feature].is_derived and not self.editor.passes(test, self.editor.cells):
                every += (move for moves in self.editor.single_moves((test,)) for move in moves)
        every = sorted((move for move in every if move.cost[0] < FORBIDDEN), key=lambda move: move.cost)
        for options in ([move for move in every if not move.cost[0]], every):
            kept: list[Move] = []
            while options and len(kept) < _MOST_GREEDY_STEPS:
                outcomes, leads = self._tried([[*kept, move] for move in options])
                flipped = next((i for i, outcome in enumerate(outcomes) if outcome != self.outcome), None)
                kept.append(options[int(np.nan_to_num(leads).argmin()) if flipped is None else flipped])
                if flipped is not None:
                    return self._trimmed(kept, outcomes[flipped])
                options = [move for move in options if move.edit.feature != kept[-1].edit.feature]
        return Counterfactual(
            [], self.outcome, self.is_exhaustive and sum(map(self.editor.is_free, space.full)) < 2
        )

    def _trimmed(self, moves: list[Move], outcome: Any) -> Counterfactual:
        """Without the early steps that the later ones made needless."""
        proven = self.is_exhaustive and len(moves) == 1 and not moves[0].cost[0]
        for move in moves[:-1]:
            others = [other for other in moves if other is not move]
            (found,), _ = self._tried([others])
            if found != self.outcome:
                moves, outcome = others, found
        return Counterfactual([move.edit for move in moves], outcome, proven)

    def _tried(self, trials: list[list[Move]]) -> tuple[list[Any], Floats]:
        """Each trial's prediction, and how far the present class is still ahead in it."""
        rules, outcomes, leads = self.rules, [], []
        step = max(1, _CELLS_AT_ONCE // max(len(self.row), 1))
        for start in range(0, len(trials), step):
            outputs = Outputs(rules, self._table(trials[start : start + step]))
            outcomes += _answers(outputs)
            totals = outputs.scores()
            if totals.shape[1] == 1:
                rises = not rules.is_classifier or self.outcome == rules.classes[rules.score_class]
                leads.append(totals[:, 0] if rises else -totals[:, 0])
            else:
                own = rules.classes.index(self.outcome)
                leads.append(totals[:, own] - np.delete(totals, own, axis=1).max(axis=1))
        return outcomes, np.concatenate(leads)

    def _table(self, trials: list[list[Move]]) -> Table:
        columns = {name: [value] * len(trials) for name, value in self.row.items()}
        for index, moves in enumerate(trials):
            for _, edit in moves:
                columns[edit.feature][index] = edit.new
        return read_for(self.rules, columns) if columns else Table({}, len(trials))

    def _moves_into(self, tests: Iterable[Condition]) -> list[Move]:
        cells = self.editor.cells
        return [self.editor.move(test) for test in simple_parts(tests) if not test.holds(cells[test.feature])]


def _answers(outputs: Outputs) -> list[Any]:
    """With None for `missing`."""
    return [own if own == own else None for own in outputs.predictions().tolist()]
