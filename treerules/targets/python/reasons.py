"""The module's function `reasons`, by the plan of `compile/reasons.py`."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from treerules.compile.reasons import ROUNDER, UNITS_PER_GRADE, ReasonPlan
from treerules.compile.shapley import Decision, gauss_points, indexed_edges
from treerules.model.conditions import Condition, Levels, Ranges, simple_parts
from treerules.model.ruleset import RuleSet
from treerules.targets.python.expressions import Expressions, literal
from treerules.targets.python.module import entries, function, listed
from treerules.util.templates import render


def plain_reasons(plan: ReasonPlan, expressions: Expressions, reading: Iterable[str]) -> str:
    """`reading` is the statements that put each feature of the plan's decisions in its variable."""

    def share(decision: Decision) -> str:
        code = f"1.0 if {expressions.test(decision.test)} else 0.0"
        if decision.blend_weight is None:
            return code
        missing = expressions.missing(next(simple_parts(decision.test)))
        return f"{literal(decision.blend_weight)} if {missing} else {code}"

    return _written(plan, False, "row", reading, share)


def vectorised_reasons(rules: RuleSet, plan: ReasonPlan, codes: Mapping[str, dict[str, int]]) -> str:
    """It adds to `codes` any category that only a rule which cannot fire names."""
    slots = {feature.name: f"block[{2 * index + 1}]" for index, feature in enumerate(rules.used_features)}

    def passes(test: Condition) -> str:
        if isinstance(test, Ranges):
            return f"_within({slots[test.feature]}, {literal(test.cuts)}, {test.starts}, {test.missing})"
        if isinstance(test, Levels):
            known = codes[test.feature]
            named = [known.setdefault(level, len(known)) for level in sorted(test.values)]
            return f"_among({slots[test.feature]}, {named}, {test.excluded}, {test.missing})"
        return _joined("any", [_joined("all", list(map(passes, option))) for option in test.cases()])

    def share(decision: Decision) -> str:
        code = _joined("all", list(map(passes, decision.test)))
        if decision.blend_weight is None:
            return code
        cells = slots[next(simple_parts(decision.test)).feature]
        return f"np.where(np.isnan({cells}), {literal(decision.blend_weight)}, {code})"

    return _written(plan, True, "block", (), share)


def _joined(function: str, flags: list[str]) -> str:
    """A list, since Python cannot compile a chain of thousands of `&` or `|`."""
    return flags[0] if len(flags) == 1 else f"np.{function}([{', '.join(flags)}], axis=0)"


def _written(
    plan: ReasonPlan, numpy: bool, argument: str, reading: Iterable[str], share: Callable[[Decision], str]
) -> str:
    summary = '"""For each decision, 1 if it holds and 0 if not, or a share if it is blended."""'
    shares = "".join(f"\n        {share(decision)}," for decision in plan.decisions)
    tables = [
        function(f"_decisions({argument})", summary, *reading, f"return [{shares}\n    ]"),
        listed("_REASON_TEXTS = (", (literal(reason.text) for reason in plan.reasons), ")"),
        listed("_REASON_PLAYERS = (", (literal(tuple(reason.players)) for reason in plan.reasons), ")"),
        listed("_REASON_OF_RULE = {", entries(plan.by_rule or {}), "}"),
        listed("_POINTS = (", map(literal, plan.points), ")"),
    ]
    game = plan.game
    if game:
        trees: list[Any] = [indexed_edges([tree])[1:] for tree in game.trees]
        lines = (f"\n    {json.dumps(nodes, separators=(',', ':'))!r}," for nodes in trees)
        tables.append(f"_EDGES = ({''.join(lines)}\n)")
        points = gauss_points(max(game.point_counts, default=0))
        tables.append(listed("_GAUSS_POINTS = (", map(literal, points), ")"))
    return render(
        "python/reasons.py.j2",
        numpy=numpy,
        wanted=plan.wanted,
        by_rule=plan.by_rule is not None,
        players=len(game.players) if game else None,
        rounder=ROUNDER,
        grade=UNITS_PER_GRADE,
        tables=tables,
    ).rstrip()
