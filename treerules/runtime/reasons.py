"""Each row's top reasons, by the plan of `compile/reasons.py`."""

import numpy as np

from treerules.compile.reasons import ROUNDER, UNITS_PER_GRADE, ReasonPlan
from treerules.model.ruleset import RuleSet
from treerules.model.table import Floats, Integers, Table
from treerules.runtime.predict import Outputs
from treerules.runtime.program import program
from treerules.runtime.shapley import Solver, yes_shares

NO_REASON = -1
_CELLS_AT_ONCE = 1 << 22  # rows times players or reasons


def top_reasons(rules: RuleSet, table: Table, plan: ReasonPlan) -> Integers:
    """Rows by `plan.wanted`: an index of `plan.reasons`, or NO_REASON."""
    found = np.full((table.rows, plan.wanted), NO_REASON)
    if plan.by_rule is not None:
        of_leaves = [plan.by_rule.get(rule, NO_REASON) for rule in program(rules).leaf_ids.tolist()]
        found[:, 0] = np.array(of_leaves)[Outputs(rules, table).leaves()[:, 0]]
        return found
    size = max(1, _CELLS_AT_ONCE // (1 + sum(len(reason.players) for reason in plan.reasons)))
    for start in range(0, table.rows if plan.reasons else 0, size):
        totals = _totals(rules, table.take(slice(start, start + size)), plan)
        sums = [sum(np.rint(totals[player] / parts) for player, parts in own.players) for own in plan.reasons]
        grades = np.rint(np.transpose(sums) / UNITS_PER_GRADE)
        order = np.argsort(-grades, axis=1, kind="stable")[:, : plan.wanted]
        counts = np.take_along_axis(grades, order, axis=1) > 0
        found[start : start + size, : order.shape[1]] = np.where(counts, order, NO_REASON)
    return found


def _totals(rules: RuleSet, table: Table, plan: ReasonPlan) -> Floats:
    """Players by rows."""
    if (game := plan.game) is not None:
        # The rules keep their plans, so no other game can come to have this one's id.
        return rules.cached(f"solver {id(game)}", lambda: Solver(game, ROUNDER)).totals(table)
    return np.array([yes_shares(own, table) for own in plan.decisions]) * np.array(plan.points)[:, None]
