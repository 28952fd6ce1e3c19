"""The smallest change in a list with `or`, dates or derived features: a best-first search.

A candidate is conditions that the changed row must pass. It is divided only where its nearest row fails:
by the options of an `or` that the row misses, or by the ways to miss a rule that still takes it.
"""

import heapq
from collections.abc import Sequence
from itertools import count
from typing import Any

from treerules.audit.explain.edits import Cost, Editor, Move, total_cost
from treerules.logic.boxes import leaf_paths
from treerules.model.conditions import AnyOf, Compound, Condition, Simple, conjunction, holds, simple_parts
from treerules.model.rules import Block

_MOST_CANDIDATES = 5000

Conjunction = tuple[Condition, ...]


class PolicySearch:
    def __init__(self, block: Block, editor: Editor, outcome: Any) -> None:
        self.rules, self.editor, self.outcome = list(leaf_paths(block)), editor, outcome
        tested = dict.fromkeys(test.feature for test in simple_parts(block.conditions))
        self.terms = {name: editor.finder.terms.tested(name) for name in tested}
        self.is_complete = True
        """Whether every candidate was tried, or else proved to hold no row."""
        self._bounds: dict[Compound, Cost | None] = {}

    def run(self) -> tuple[list[Move], Any] | None:
        """The moves, and the outcome that they give."""
        pending: list[tuple[Cost, int, Conjunction]] = []
        order, seen = count(0, -1), set[frozenset[Condition]]()  # of equal costs, the newest goes first
        candidates = [rule.conditions for rule in self.rules if rule.outcome != self.outcome]
        most = len(candidates) + _MOST_CANDIDATES
        while len(seen) < most:
            for tests in map(conjunction, reversed(candidates)):
                if tests is not None and (key := frozenset(tests)) not in seen:
                    seen.add(key)
                    if (cost := self._least_cost(tests)) is not None:
                        heapq.heappush(pending, ((cost[0], cost[1], round(cost[2], 12)), next(order), tests))
            if not pending:
                return None
            tests = heapq.heappop(pending)[2]
            moves = self._moves(tests) or []
            cells = self.editor.with_moves(moves)
            row = {name: term.value(cells) for name, term in self.terms.items()}
            unmet = next((own for own in tests if isinstance(own, Compound) and not holds(own, row)), None)
            if unmet:
                others = tuple(own for own in tests if own is not unmet)
                candidates = [others + option for option in _options(unmet)]
                continue
            fired = next(rule for rule in self.rules if all(holds(own, row) for own in rule.conditions))
            if fired.outcome != self.outcome:
                return moves, fired.outcome
            candidates = [(*tests, own.negated()) for own in fired.conditions]
        self.is_complete = False
        return None

    def _moves(self, tests: Conjunction) -> list[Move] | None:
        simple = [test for test in tests if isinstance(test, Simple)]
        moves = self.editor.moves_into(simple)
        self.is_complete &= moves is not None or not self.editor.is_possible(simple)
        return moves

    def _least_cost(self, tests: Conjunction) -> Cost | None:
        """That of the simple tests, and of each compound on columns of its own; None if no row is found."""
        if (moves := self._moves(tests)) is None:
            return None
        costs, counted = [total_cost(moves)], {move.edit.feature for move in moves}
        for test in (test for test in tests if isinstance(test, Compound)):
            columns = set[str]().union(*(self.terms[part.feature].columns for part in test.tests))
            if counted.isdisjoint(columns):
                if (cost := self._bound(test)) is None:
                    return None
                costs.append(cost)
                counted |= columns if cost[1] else set()
        unusual, changed, distance = map(sum, zip(*costs, strict=True))
        return unusual, changed, distance

    def _bound(self, test: Compound) -> Cost | None:
        if test not in self._bounds:
            options = (own for own in map(conjunction, _options(test)) if own is not None)
            self._bounds[test] = min(filter(None, map(self._least_cost, options)), default=None)
        return self._bounds[test]


def _options(test: Compound) -> Sequence[Conjunction]:
    return test.options if isinstance(test, AnyOf) else test.cases()
