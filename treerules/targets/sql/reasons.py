"""The reason columns, by the plan of `compile/reasons.py`."""

from collections.abc import Sequence
from itertools import accumulate, zip_longest
from typing import Any

from treerules.compile.reasons import ROUNDER, UNITS_PER_GRADE, ReasonPlan, is_by_rule
from treerules.compile.shapley import Decision, Game, gauss_points, indexed_edges
from treerules.language.reasons import planned_reasons
from treerules.model.conditions import simple_parts
from treerules.model.rules import Rule
from treerules.model.ruleset import RuleSet
from treerules.targets.sql.arrays import ArrayWriter
from treerules.targets.sql.dialect import Dialect
from treerules.targets.sql.dialects import DIALECTS
from treerules.targets.sql.formulas import SqlPrinter
from treerules.targets.sql.predicates import Predicates
from treerules.targets.sql.steps import SelectChain
from treerules.targets.sql.walks import Walk, Walks
from treerules.util.errors import ExportError

MOST_LEAVES = 10_000
MOST_DEPTH = 64
MOST_SCORECARD_REASONS = 200  # each is compared with every other
_CURE = "Take the reasons from `predict` or from Python."


def sql_reason_plan(rules: RuleSet, reasons: int | None, toward: Any, dialect: Dialect) -> ReasonPlan | None:
    """The refusals come first, since the plan for a large forest takes seconds."""
    if reasons is not None and not rules.terms and not is_by_rule(rules):
        if dialect.arrays is None:
            able = ", ".join(own.title for own in DIALECTS.values() if own.arrays)
            raise ExportError(
                f"These reasons are SHAP values, which SQL gives for {able}, and not for "
                f"{dialect.title}. {_CURE}"
            )
        leaves = rules.leaf_count // (len(rules.classes) if rules.tree_class else 1)
        if leaves > MOST_LEAVES:
            raise ExportError(
                f"SHAP values in SQL take at most {MOST_LEAVES:,} rules for each score, and these have "
                f"{leaves:,}. {_CURE}"
            )
    return planned_reasons(rules, reasons, toward)


def reason_columns(rules: RuleSet, plan: ReasonPlan, predicates: Predicates, steps: SelectChain) -> list[str]:
    writer = _Writer(plan, predicates, steps)
    if not plan.reasons:
        columns = []
    elif plan.by_rule is not None:
        columns = [writer.of_list(rules)]
    else:
        columns = writer.of_game(plan.game) if plan.game else writer.of_scorecard()
    return [*columns, *[writer.null] * (plan.wanted - len(columns))]


class _Writer:
    def __init__(self, plan: ReasonPlan, predicates: Predicates, steps: SelectChain) -> None:
        self.plan, self.predicates, self.steps, self.dialect = plan, predicates, steps, predicates.dialect
        self.number, self.one = self.dialect.number, self.dialect.number(1.0)
        self.texts = [self.dialect.text(reason.text) for reason in plan.reasons]
        self.ranks = range(min(plan.wanted, len(plan.reasons)))
        self.null = f"CASE WHEN 1 = 0 THEN {self.dialect.text('')} END"
        """A bare NULL would have no type."""

    def of_list(self, rules: RuleSet) -> str:
        by_rule = self.plan.by_rule or {}

        def text(leaf: Rule) -> str:
            return self.texts[by_rule[leaf.id]] if leaf.id in by_rule else self.null

        return Walk(Walks(rules, self.predicates, self.steps, True), 0, False).value(text)

    def of_scorecard(self) -> list[str]:
        """A reason's rank is the number of those that beat it, so any number of them takes two steps."""
        plan, total = self.plan, SqlPrinter({}, self.dialect).total
        if len(plan.reasons) > MOST_SCORECARD_REASONS:
            raise ExportError(
                f"SQL ranks at most {MOST_SCORECARD_REASONS} reasons of a scorecard, and this one has "
                f"{len(plan.reasons):,}. Let rules share a `because` text, or export Python."
            )
        grades = []
        for number, reason in enumerate(plan.reasons, 1):
            terms = [self._if_holds(plan.decisions[own], plan.points[own]) for own, _ in reason.players]
            grades.append(self.steps.define(f"grade_{number}", self._grade(total(terms))))
        ranks = []
        for index, grade in enumerate(grades):
            rivals = [
                f"CASE WHEN {other} {'>=' if turn < index else '>'} {grade} THEN 1 ELSE 0 END"
                for turn, other in enumerate(grades)
                if turn != index
            ]
            rank = f"CASE WHEN {grade} > 0 THEN {total(rivals or ['0'])} ELSE -1 END"
            ranks.append(self.steps.define(f"rank_{index + 1}", rank))
        arms = list(zip(ranks, self.texts, strict=True))
        return [
            "".join(["CASE", *(f"\n  WHEN {own} = {rank} THEN {text}" for own, text in arms), "\nEND"])
            for rank in self.ranks
        ]

    def of_game(self, game: Game) -> list[str]:
        """One expression does all, since a filter on a reason would copy each step wherever it is read."""
        depth = max(edge.depth for tree in game.trees for edge in tree)
        if depth > MOST_DEPTH:
            raise ExportError(
                f"SHAP values in SQL go at most {MOST_DEPTH} decisions deep, and these rules go "
                f"{depth:,}. {_CURE}"
            )
        assert self.dialect.arrays
        sql = ArrayWriter(self.dialect.arrays, self.steps.prefix)
        shares = [self._yes_share(decision) for decision in game.decisions]
        # PostgreSQL does not compile a step. Only a `let` reads it, so no planner copies it into a loop.
        listed = sql.spelling.uncompiled.format(sql.listed([*shares, self.one]))
        decisions = sql.let("yes", self.steps.define("decisions", listed))
        totals = self._totals(game, decisions, sql)
        ranked = self.steps.define("reasons", self._ranked(totals, game.point_counts[0], sql))
        return [f"{ranked}[{rank + sql.spelling.first}]" for rank in self.ranks]

    def _totals(self, game: Game, decisions: str, sql: ArrayWriter) -> str:
        """The name of an array of points by players. The nodes of all trees are in one array, by player."""
        one, nodes = self.one, indexed_edges(game.trees)
        order = sorted(range(len(nodes)), key=lambda node: (node == 0, nodes[node].player))
        index_of = {node: index for index, node in enumerate(order)}

        def product(array: str, paths: Sequence[Sequence[int]]) -> tuple[dict[str, str], str]:
            """From the root down. Node 0 stands for the number 1, and fills up the short paths."""
            levels = zip_longest(*paths, fillvalue=0)
            columns = {f"n{i}": sql.indices([index_of[node] for node in own]) for i, own in enumerate(levels)}
            return columns, " * ".join(f"{array}[{{{key}}}]" for key in columns)

        chains, paths = [[0]], [list[int]()]
        for index, node in enumerate(nodes[1:], 1):
            chains.append([*chains[node.earlier], index] if node.earlier else [index])
            paths.append([*paths[node.parent], index])
        leaves = [index for index, node in enumerate(nodes) if node.value is not None]
        skipped = [0, *accumulate(int(node.value is not None) for node in nodes)]
        counts = [int(node.value is not None) for node in nodes]
        for index in reversed(range(1, len(nodes))):
            counts[nodes[index].parent] += counts[index]
        counts[0], edges = 1, [nodes[node] for node in order]
        sides = {
            "decision": sql.indices([edge.decision % (len(game.decisions) + 1) for edge in edges]),
            "yes": sql.integers([int(edge.on_yes) for edge in edges]),
        }
        share = f"{decisions}[{{decision}}]"
        shares = sql.each("side", sides, f"CASE WHEN {{yes}} = 1 THEN {share} ELSE {one} - {share} END")
        known = sql.let(
            "known", sql.each("chain", *product(sql.let("shares", shares), [chains[n] for n in order]))
        )
        covers = {
            "own": sql.indices(range(len(edges))),
            "cover": sql.doubles([edge.cover for edge in edges]),
            "earlier": sql.indices([index_of[edge.earlier] for edge in edges]),
            "earlier_cover": sql.doubles([nodes[edge.earlier].cover for edge in edges]),
        }
        pairs = (f"{known}[{{own}}]", "{cover}"), (f"{known}[{{earlier}}]", "{earlier_cover}")
        factors = [f"({cover} * ({one} - {{t}}) + {own} * {{t}})" for own, cover in pairs]
        gains = [f"({own} - {cover}) / {factor}" for (own, cover), factor in zip(pairs, factors, strict=True)]
        at_point = ArrayWriter(sql.spelling, sql.prefix)
        ratios = at_point.let("ratios", sql.each("ratio", covers, " / ".join(factors)))
        columns, reach = product(ratios, [paths[leaf] for leaf in leaves])
        columns["value"] = sql.doubles([nodes[leaf].value or 0.0 for leaf in leaves])
        values = sql.each("path", columns, self._rounded(f"{{value}} * {{weight}} * ({reach})"))
        below = sql.total(at_point.let("below", values, summed=True))
        spans = {
            "skipped": sql.integers([skipped[n] for n in order]),
            "count": sql.integers([counts[n] for n in order]),
        }
        credits = sql.each("edge", covers | spans, self._rounded(f"{below} * ({' - '.join(gains)})"))
        sizes = [0] * len(game.players)
        for edge in edges[:-1]:
            sizes[edge.player] += 1
        by_player = sql.each(
            "player", _spans(sizes, sql), sql.total(at_point.let("credits", credits, summed=True))
        )
        ts, weights = zip(*gauss_points(game.point_counts[0]), strict=True)
        points = {"t": sql.doubles(ts), "weight": sql.doubles(weights)}
        return sql.let("totals", sql.each("point", points, at_point.closed(by_player)))

    def _ranked(self, totals: str, points: int, sql: ArrayWriter) -> str:
        """An array of texts. A key is a reason's index less a multiple of its grade, so the lowest wins."""
        reasons, count, first = self.plan.reasons, len(self.plan.reasons), sql.spelling.first
        players, parts = zip(*(own for reason in reasons for own in reason.players), strict=True)
        total = " + ".join(f"{totals}[{point + first}][{{player}}]" for point in range(points))
        columns = {"player": sql.indices(players), "parts": sql.integers(parts)}
        fed = sql.let(
            "parts", sql.each("part", columns, self._rounded(f"({total}) / {{parts}}")), summed=True
        )
        columns = _spans([len(reason.players) for reason in reasons], sql) | {
            "index": sql.integers(range(count))
        }
        keys = sql.each(
            "key", columns, f"{{index}} - CAST({self._grade(sql.total(fed))} AS BIGINT) * {count}"
        )
        # Two arrays, since Spark would name the element of a lone one after it.
        columns = {"key": sql.spelling.ascending.format(keys), "rank": sql.integers(range(count))}
        index = f"CAST(({{key}} % {count} + {count}) % {count} AS INT) + {first}"
        texts = sql.each("rank", columns, f"CASE WHEN {{key}} < 0 THEN {{texts}}[{index}] END")
        return sql.closed(texts.replace("{texts}", f"({sql.listed(self.texts)})"))

    def _yes_share(self, decision: Decision) -> str:
        share = self._if_holds(decision, 1.0)
        if decision.blend_weight is None:
            return share
        missing = self.predicates.missing(next(simple_parts(decision.test)).feature).sql
        return f"CASE WHEN {missing} THEN {self.number(decision.blend_weight)} ELSE {share} END"

    def _if_holds(self, decision: Decision, value: float) -> str:
        holds = self.predicates.passing(decision.test).sql
        return f"CASE WHEN {holds} THEN {self.number(value)} ELSE {self.number(0.0)} END"

    def _grade(self, total: str) -> str:
        return self._rounded(f"({total}) / {self.number(UNITS_PER_GRADE)}")

    def _rounded(self, value: str) -> str:
        return f"({value} + {self.number(ROUNDER)} - {self.number(ROUNDER)})"


def _spans(sizes: Sequence[int], sql: ArrayWriter) -> dict[str, str]:
    return {"skipped": sql.integers([0, *accumulate(sizes[:-1])]), "count": sql.integers(sizes)}
