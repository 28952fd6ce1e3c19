"""The game whose Shapley values are a model's SHAP values, as lists of edges.

A decision belongs to one player. If the player is known the row takes its own way, and otherwise both,
in proportion to the training weight. With `o` for how far the row follows a player's decisions on a path,
and `z` for the share of the weight that does, a leaf adds this to the player's value:

    value * (o - z) * integral from 0 to 1 of the product of the other players' `z * (1 - t) + o * t`

That is a polynomial, so a few Gauss-Legendre points give it exactly. At each point `t`, every back end does
the following for each edge, where `earlier` is the nearest edge above it of the same player:

    known  = earlier.known * (the row's share in this side of the decision)
    factor = cover * (1 - t) + known * t
    reach  = parent.reach * (factor / earlier.factor)
    below  = rounded(value * weight of t * reach) at a leaf, and else the sum of the children's
    credit = rounded(below * ((known - cover) / factor - (earlier.known - earlier.cover) / earlier.factor))

Where there is no such edge, known, cover and reach are 1. Only reasons are rounded.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

from treerules.compile.outline import outline
from treerules.compile.totals import mass_of
from treerules.model.conditions import Condition, deciding_tests
from treerules.model.derived import inputs_of
from treerules.model.links import Link
from treerules.model.members import Pooling
from treerules.model.rules import Rule
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Feature
from treerules.model.stages import Operation, Sigmoid
from treerules.model.tree import Tree, TreeBlock
from treerules.util.allocation import bulk_allocation
from treerules.util.errors import OptionError, choose

MOST_PLAYERS_ON_A_PATH = 256
_LEAST_COVER = 2.0**-60  # of a leaf that no training row reached, so that no factor is zero
_ROOT = -1


class Decision(NamedTuple):
    test: tuple[Condition, ...]
    blend_weight: float | None
    """The row's share in `yes` if the feature is missing, where the tree blends."""


class Edge(NamedTuple):
    """The way to one node. A tree's edges are in preorder, with `yes` before `no`."""

    depth: int
    """From 1."""
    earlier_depth: int
    """0 if the player has no edge above this one."""
    decision: int
    on_yes: bool
    player: int
    cover: float
    value: float | None
    """At a leaf, what it adds to the score."""


class IndexedEdge(NamedTuple):
    """An edge for the exports, which refer to other edges by their index in a list."""

    parent: int
    earlier: int
    decision: int
    on_yes: bool
    player: int
    cover: float
    value: float | None


class Game(NamedTuple):
    features: tuple[Feature, ...]
    players: list[tuple[int, ...]]
    """For each, the indices of the features that share its value equally. Most often there is one."""
    decisions: list[Decision]
    trees: list[list[Edge]]
    point_counts: list[int]
    """How many points each tree needs."""
    base: float
    """The score when no player is known."""


class Score(NamedTuple):
    """One of a model's scores, or its negative."""

    column: int
    sign: float = 1.0


def score_toward(rules: RuleSet, toward: Any) -> Score:
    """The score that rises as the answer moves toward a class, or for a number to "higher" or "lower"."""
    if not rules.is_classifier:
        scaling = (Operation.MULTIPLY, Operation.DIVIDE)
        flips = sum(operation in scaling and (number or 0) < 0 for operation, number in rules.transform)
        return Score(0, (-1.0) ** (flips + (choose("toward", str(toward), ("higher", "lower")) == "lower")))
    wanted, curves = rules.target.index_of(toward), dict(rules.calibration)
    is_lone = rules.score_count < len(rules.classes)
    owner = rules.score_class if is_lone else wanted
    owner = next(iter(curves)) if len(curves) == 1 else owner
    falls = isinstance(curve := curves.get(owner), Sigmoid) and curve.slope < 0
    return Score(0 if is_lone else owner, 1.0 if (wanted == owner) != falls else -1.0)


def has_covers(rules: RuleSet) -> bool:
    """Whether every rule says how much training weight reached it."""
    supports = (support for block in rules.lists for support in block.answers.supports)
    return all(support and support.mass is not None for support in supports)


def require_additive(rules: RuleSet) -> None:
    if rules.answers_missing and not rules.is_classifier:
        raise OptionError("Some rule answers `missing`, so the scores have no average to be measured from.")
    for model in rules.models:
        is_plain = model.link is Link.IDENTITY and model.scale == 1 and not model.calibration
        is_plain = is_plain and not model.transform and model.score_count == rules.score_count
        if rules.pooling is not Pooling.MEAN or not is_plain:
            raise OptionError(
                "These rules pool several models after a link, calibration, vote or median, so their score "
                "is no sum of leaves and has no exact SHAP values. Take one of `rules.models`, "
                "or use `explain`, which approximates the whole."
            )
        require_additive(model)


def credited_feature(rules: RuleSet, name: str) -> str:
    """An expression with no `let` counts as the feature that it reads, if it reads only one."""
    feature = rules.schema[name]
    inputs = set(inputs_of(feature.expression)) if feature.expression and feature.inline else ()
    return min(inputs) if len(inputs) == 1 else name


def credited_features(rules: RuleSet) -> tuple[Feature, ...]:
    names = {credited_feature(rules, feature.name) for feature in rules.used_features}
    return tuple(feature for feature in rules.features if feature.name in names)


def deciding_features(rules: RuleSet, test: tuple[Condition, ...]) -> set[str]:
    return {credited_feature(rules, part.feature) for part in deciding_tests(test)}


def game(rules: RuleSet, score: Score) -> Game:
    """A pool must have passed `require_additive`. A rule without counts weighs as much as one row."""
    with bulk_allocation():
        return rules.cached(f"game {score}", lambda: _Builder(rules).build(score))


def indexed_edges(trees: list[list[Edge]]) -> list[IndexedEdge]:
    """Node 0 stands for every root, and for the lack of an earlier edge."""
    nodes, path = [IndexedEdge(0, 0, -1, True, -1, 1.0, None)], [0]
    for tree in trees:
        for edge in tree:
            path[edge.depth :] = [len(nodes)]
            nodes.append(IndexedEdge(path[-2], path[edge.earlier_depth], *edge[2:]))
    return nodes


class _Builder:
    def __init__(self, rules: RuleSet) -> None:
        self.rules, self.features = rules, credited_features(rules)
        self.indices = {feature.name: index for index, feature in enumerate(self.features)}
        self.players: dict[tuple[int, ...], int] = {}
        self.decisions: dict[Decision, tuple[int, int]] = {}
        """The index of each, and its player."""
        self.trees: list[list[Edge]] = []
        self.point_counts: list[int] = []
        self.base = 0.0

    def build(self, score: Score) -> Game:
        column = score.column
        for model, weight in weighted_models(self.rules, score.sign):
            weight /= model.divisor
            self.base += weight * model.base[column] if model.base else 0.0
            for index in range(len(model.lists)):
                if not model.tree_class or model.tree_class[index] == column:
                    self._add(_written_tree(model, index), _leaf_value(model, column), weight)
        parts = list(self.players), list(self.decisions), self.trees, self.point_counts
        return Game(self.features, *parts, self.base)

    def _add(self, tree: Tree, value_of: Callable[[Rule], float], weight: float) -> None:
        masses = [0.0 if leaf is None else mass_of(leaf) for leaf in tree.leaves]
        least = _LEAST_COVER * math.fsum(masses) or 1.0
        for node in reversed(range(len(tree))):
            inner = tree.tests[node]
            masses[node] = masses[tree.yes[node]] + masses[tree.no[node]] if inner else masses[node] + least
        edges: list[Edge] = []
        # `above` has the depth and cover of each player's last edge on the path.
        pending = [(0, _ROOT, 0, dict[int, tuple[int, float]]())]
        widest = 0
        while pending:
            node, parent, depth, above = pending.pop()
            leaf = tree.leaves[node]
            value = None if leaf is None else weight * value_of(leaf)
            if parent != _ROOT:
                decision, player = self._decision(tree, parent)
                earlier, cover = above.get(player, (0, 1.0))
                cover *= masses[node] / masses[parent]
                edges.append(Edge(depth, earlier, decision, node == tree.yes[parent], player, cover, value))
                above = {**above, player: (depth, cover)}
            if value is None:
                pending += (tree.no[node], node, depth + 1, above), (tree.yes[node], node, depth + 1, above)
            else:
                self.base += value * (masses[node] / masses[0])
            if (widest := max(widest, len(above))) > MOST_PLAYERS_ON_A_PATH:
                raise OptionError(
                    f"A row can meet over {MOST_PLAYERS_ON_A_PATH} different features or sets of features on "
                    "its way to a rule, which is the limit for SHAP values. Shorten the rules with `compact`."
                )
        if edges:
            self.trees.append(edges)
            self.point_counts.append((widest + 1) // 2)

    def _decision(self, tree: Tree, node: int) -> tuple[int, int]:
        key = Decision(tree.tests[node], tree.blend_weight(node) if node in tree.shares else None)
        if (found := self.decisions.get(key)) is None:
            player = tuple(sorted(self.indices[name] for name in deciding_features(self.rules, key.test)))
            found = len(self.decisions), self.players.setdefault(player, len(self.players))
            self.decisions[key] = found
        return found


def weighted_models(rules: RuleSet, weight: float) -> Iterator[tuple[RuleSet, float]]:
    if not rules.members:
        yield rules, weight
    total = math.fsum(member.weight for member in rules.members)
    for member, model in zip(rules.members, rules.models, strict=True):
        yield from weighted_models(model, weight * member.weight / total)


def _leaf_value(rules: RuleSet, column: int) -> Callable[[Rule], float]:
    if rules.has_labels and not rules.has_probabilities:
        label = rules.classes[column]
        return lambda leaf: float(leaf.outcome == label)
    own = 0 if rules.tree_class else column
    return lambda leaf: rules.scores_of(leaf)[own]


def _written_tree(rules: RuleSet, index: int) -> Tree:
    """The decisions as people see them. Lowering may reorder them, which would change the game."""
    block = rules.lists[index]
    if isinstance(block, TreeBlock):
        return block.tree
    nodes, tree = outline(rules, index).nodes, Tree()
    pending = [(tree.add(), nodes[0])]
    while pending:
        node, shown = pending.pop()
        if shown.leaf is not None:
            tree.set_leaf(node, shown.leaf)
            continue
        children = [nodes[child] for child in shown.children]
        tests, shares = [child.conditions for child in children], [child.share for child in children]
        pending += zip(tree.add_branches(node, tests, shares), children, strict=True)
    return tree


@cache
def gauss_points(count: int) -> tuple[tuple[float, float], ...]:
    """The points between 0 and 1, each with its weight. They have the same bits on every machine."""
    points = []
    for index in range(count):
        root, slope = round(math.cos(math.pi * (index + 0.75) / (count + 0.5)), 7), 1.0
        for _ in range(6):  # Newton's method on the Legendre polynomial
            lower, value = 1.0, root
            for degree in range(2, count + 1):
                lower, value = value, ((2 * degree - 1) * root * value - (degree - 1) * lower) / degree
            slope = count * (lower - root * value) / (1 - root * root)
            root -= value / slope
        points.append(((1 - root) / 2, 1 / ((1 - root * root) * slope * slope)))
    return tuple(points)
