"""Annealing over whole lists: disturb the list, repair it by sweeps, and accept or reject the result."""

import math
from typing import NamedTuple

import numpy as np

from treerules.learn.limits import Limits
from treerules.learn.rule_list.cost_matrix import CostMatrix
from treerules.learn.rule_list.kernel import sweep
from treerules.learn.rule_list.state import MOST_RULES, BinnedRows, Draft, default_only, workspace_for
from treerules.util.jit import checkpoint
from treerules.util.progress import Advance

_GROWTH_PRICE = 0.023
_HEAD_START = 4  # conditions, so that the first few are not priced out
_LEAST_PRICE = 0.4  # in rows of the table
_LEAST_IMITATED = 5  # in rows of the matrix, synthetic ones included
_CHANCE_PRICE = 3.0  # added where labels are mostly noise, which small rules would overfit
_SKEW_PRICE = 8.0  # added where a few heavy rows, which the teacher cannot foresee, would pay for a rule
_BUDGET_PRICE = 0.001, 0.25  # under a budget: as a share of the events, and in events
_BUDGET_STEPS = 9
_FEW_BINS = 3  # as a column of two values has
_HEAT = 0.5  # the first temperature, in prices of a condition
_NEW_RULES = 0.5  # new rules tried in a sweep, for each rule there is
_MOST_ROUNDS = 120
_EFFORT_PER_CELL = 450
_LEAST_RECALL = 0.1  # as a share of the accuracy; a class below it counts as ignored
_BOOST = math.sqrt(2)
_MOST_BOOSTS = 30
_FARTHEST_PENALTY = 1e9  # past it the list changes no more, and prices would vanish or overflow
_ANY_SIZE = 1 << 30  # conditions


class ScoredDraft(NamedTuple):
    draft: Draft
    loss: float
    conditions: int


class ListSearch:
    """Lowers `2 sqrt(loss) + _GROWTH_PRICE log(conditions)`, and no condition comes below a least price.

    So a list twice as long must cut the error by a set part of its standard deviation, on any table.
    """

    def __init__(self, matrix: CostMatrix, limits: Limits, rng: np.random.Generator) -> None:
        self.matrix, self.rng = matrix, rng
        self.penalty = float(np.clip(limits.penalty or 1, 1 / _FARTHEST_PENALTY, _FARTHEST_PENALTY))
        # Among hundreds of classes no one rule gains much, yet the list must get started.
        self.head_start = max(_HEAD_START, len(matrix.rewards) / 2)
        least_rows = _LEAST_PRICE + _CHANCE_PRICE * matrix.teacher_error**3
        least_rows += matrix.skew * (_LEAST_PRICE + _SKEW_PRICE * matrix.teacher_error)
        self.least_price = least_rows / matrix.sample.training.table.rows
        if matrix.sample.imitates:  # answers without noise would let each lone row pay for a rule
            self.least_price = max(self.least_price, _LEAST_IMITATED / len(matrix.rows.codes))
        self.most_rules = int(min(limits.max_rules or MOST_RULES, MOST_RULES))
        most_conditions = _ANY_SIZE if limits.max_conditions is None else limits.max_conditions
        self.most_conditions = int(min(most_conditions, _ANY_SIZE))
        least_share = limits.min_leaf / matrix.sample.training.table.rows if limits.min_leaf else 0
        self.work = workspace_for(matrix.rows, rng, int(least_share * len(matrix.shares)))
        self.surcharges = np.zeros(2)
        """Extra prices of a rule and of a condition, which keep the list near its caps."""
        self.fixed_price = 0.0
        """Under a budget, the price of any condition."""

    def run(self, effort: float, advance: Advance) -> Draft:
        """The best list found, with more weight on any class it would ignore. The progress adds up to 1."""
        if (budget := self.matrix.sample.wanted.flag_at_most) is not None:
            return self._within(budget, effort, advance)
        draft = self._annealed(default_only(self.matrix.rows), effort, advance)
        plain = self.matrix
        mass = plain.rewards.sum(axis=1, dtype=np.float64)
        for _ in range(_MOST_BOOSTS if len(mass) and not plain.sample.wanted.has_cutoff else 0):
            self._measured(draft)
            answers = draft.answer[self.work.owner]
            recalled = np.bincount(answers, plain.rewards[answers, np.arange(len(answers))], len(mass))
            ignored = recalled < _LEAST_RECALL * mass * recalled.sum()
            neglected = plain.learnable & ignored & (mass * self.matrix.boosts < mass.max())
            if not neglected.any() or min(self.most_rules, self.most_conditions + 1) < plain.learnable.sum():
                break
            self.matrix = plain.boosted(self.matrix.boosts * np.where(neglected, _BOOST, 1))
            draft = self._annealed(draft, effort / 8, lambda amount: advance(0))
        return draft

    def _within(self, budget: float, effort: float, advance: Advance) -> Draft:
        """Bisect on the event's weight, until the list flags about `budget`. Keep what catches most."""
        plain, event = self.matrix, self.matrix.sample.wanted.event
        events = plain.rewards[event] / (plain.rewards[event].sum(dtype=np.float64) or 1)
        price = _BUDGET_PRICE[0] + _BUDGET_PRICE[1] / max(plain.sample.risks.sum(), 1)
        best = draft = default_only(plain.rows)
        boosts, step, most, was_over = plain.boosts.copy(), 2.0, 0.0, None
        for _ in range(_BUDGET_STEPS):
            self.matrix = plain.boosted(boosts.copy())
            self.fixed_price = price * float(plain.rewards[event].sum()) * boosts[event] or 1.0
            draft = self._annealed(draft, effort / 4, lambda amount: advance(amount / _BUDGET_STEPS))
            self._measured(draft)
            flagged = draft.answer[self.work.owner] == event
            share, caught = plain.shares[flagged].sum(), events[flagged].sum()
            over = share > budget
            # The finish meets the budget by moving a threshold, so a list without one must fit as it is.
            slots = draft.order[: draft.size[0]]
            tested = np.concatenate([draft.column[slot, : draft.length[slot]] for slot in slots])
            if over:
                caught *= budget / share * (plain.rows.bins * ~plain.rows.is_set > _FEW_BINS)[tested].any()
            else:
                caught += (budget - share) * (1 - caught) * (share > 0)
            if (worth := caught - self.penalty * price * draft.size[1]) > most:
                best, most = draft, worth
            step **= 0.5 if was_over is not None and was_over != over else 1
            boosts[event] *= 1 / step if over else step
            was_over = over
        return best

    def _annealed(self, start: Draft, effort: float, advance: Advance) -> Draft:
        current = best = self._measured(start)
        done, cells = 0.0, len(self.work.loss) * (len(self.work.histogram) + 20)
        while done < 1:
            self.work.effort[0] = 0
            price = self._price(current.loss, current.conditions)
            found = self._round(current, price, _HEAT * (1 - done))
            tolerance = 0.3 * price * (1 - done) * math.sqrt(1 + current.conditions)
            if self._excess(found, current) < tolerance * self.rng.exponential():
                current = found
            if self._excess(found, best) < 0:
                best = found
            # Steps, never seconds, say when to stop, so that the result does not depend on the machine.
            budget = _EFFORT_PER_CELL * cells * math.sqrt(1 + best.conditions / 10)
            share = min(max(1 / _MOST_ROUNDS, self.work.effort[0] / budget) / effort, 1 - done + 1e-9)
            done += share
            advance(share)
        return best.draft

    def _round(self, current: ScoredDraft, price: float, heat: float) -> ScoredDraft:
        """A changed copy of the list, swept for as long as it may still catch up."""
        draft = Draft(*(part.copy() for part in current.draft))
        new_rules = _NEW_RULES * (1 + 4 / draft.size[0])
        if draft.size[0] > 1 and self.rng.random() < 0.5:
            _disturb(draft, self.matrix.rows, self.rng)
        found = self._grow(draft, price, heat, new_rules)
        for _ in range(3):
            before, found = found, self._sweep(draft, price, new_rules=0.3 * new_rules)
            behind = self._excess(found, current)
            if behind < 0 or self._excess(before, found) < behind / 2:
                break
        return found

    def _grow(self, draft: Draft, price: float, heat: float, new_rules: float) -> ScoredDraft:
        """Sweep with room to spare, so that new rules can displace old ones; then shrink to the caps."""
        caps = np.array([self.most_rules, self.most_conditions])
        rule_price, condition_price = self.surcharges[0], self.surcharges[1] + price
        found = self._sweep(draft, condition_price, rule_price, heat * condition_price, new_rules, spare=2)
        over = draft.size > caps
        extra = self.surcharges = np.where(over, 1.3 * self.surcharges + 0.3 * price, 0.8 * self.surcharges)
        while (over := draft.size > caps).any():
            found = self._sweep(draft, price + extra[1], extra[0], spare=2)
            extra = np.where(over, 1.5 * extra + 0.5 * price, extra)
        return found

    def _sweep(
        self,
        draft: Draft,
        price: float,
        rule_price: float = 0,
        heat: float = 0,
        new_rules: float = 0,
        spare: int = 1,
    ) -> ScoredDraft:
        checkpoint()
        most_rules = min(spare * self.most_rules, MOST_RULES)
        prices = float(price), float(rule_price), float(heat), float(new_rules)
        sweep(self.matrix.rows, draft, self.work, *prices, most_rules, spare * self.most_conditions)
        draft.settled[:] = False
        return ScoredDraft(draft, max(float(self.work.loss.sum(dtype=np.float64)), 0), int(draft.size[1]))

    def _measured(self, draft: Draft) -> ScoredDraft:
        """A sweep that changes nothing, and leaves each row's rule in the workspace."""
        draft.settled[:] = True
        return self._sweep(draft, 0)

    def _price(self, loss: float, conditions: float) -> float:
        """What one more condition must save."""
        for_length = _GROWTH_PRICE * math.sqrt(loss) / (conditions + self.head_start)
        return self.penalty * (self.fixed_price or for_length + self.least_price)

    def _excess(self, one: ScoredDraft, other: ScoredDraft) -> float:
        """How much worse one list is than another, in units of loss."""
        loss = ((math.sqrt(one.loss) + math.sqrt(other.loss)) / 2) ** 2
        between = np.arange(*sorted((one.conditions, other.conditions))) + 0.5
        extra = sum(self._price(loss, conditions) for conditions in between)
        return one.loss - other.loss + math.copysign(extra, one.conditions - other.conditions)


def _disturb(draft: Draft, rows: BinnedRows, rng: np.random.Generator) -> None:
    """A random change that no sweep would make, since it only pays once other rules adapt to it."""
    order, default = draft.order, draft.size[0] - 1
    position = rng.integers(default)
    slot = order[position]
    part = rng.integers(draft.length[slot])
    change = int(rng.integers(4))
    if rows.rank.any():  # the other changes would break the order of the answers
        change = 3 if change > 1 and draft.answer[slot] == draft.answer[order[0]] else 0
    match change:
        case 0:  # drop a few rules
            for _ in range(min(default, rng.integers(1, 4))):
                position = rng.integers(draft.size[0] - 1)
                draft.size[:] -= 1, draft.length[order[position]]
                order[position:] = np.roll(order[position:], -1)
        case 1:  # add a rule for the rows that fail a condition, which later rules then need not test
            new, column = order[default + 1], draft.column[slot, part]
            draft.column[new, 0], draft.length[new], draft.settled[new] = column, 1, True
            draft.mask[new, 0] = draft.mask[slot, part] ^ ((1 << int(rows.bins[column])) - 1)
            later = default if rng.random() < 0.5 else rng.integers(position, default) + 1
            draft.answer[new] = draft.answer[order[later]]
            order[position : default + 2] = np.roll(order[position : default + 2], 1)
            draft.size[:] += 1
        case 2:  # change the default
            draft.answer[order[default]], draft.settled[order[default]] = draft.answer[slot], True
        case _:  # widen a rule and put it first
            if (last := draft.length[slot] - 1) > 0:
                draft.column[slot, part] = draft.column[slot, last]
                draft.mask[slot, part] = draft.mask[slot, last]
                draft.length[slot] -= 1
                draft.size[1] -= 1
            order[: position + 1] = np.roll(order[: position + 1], 1)
            draft.settled[slot] = True
