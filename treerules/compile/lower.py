"""`lower`: nested decisions from any rule list, so that a row meets a few tests and not every rule."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from treerules.compile.implied_tree import implied_tree
from treerules.logic.space import Box, Space, overlap_unions
from treerules.model.conditions import (
    Compound,
    Condition,
    Ranges,
    at_most,
    conjunction,
    is_always,
    is_never,
    narrowed,
    without_constant_parts,
)
from treerules.model.rules import Block, Rule
from treerules.model.ruleset import RuleSet
from treerules.model.tree import Tree, TreeBlock
from treerules.util.allocation import bulk_allocation

# Copying a rule to both sides of a test buys speed with size. Short lists read better as they stand.
_LONGEST_CHAIN = 16
_COPIES_PER_RULE = 2
_LARGEST_SIDE = 0.8
_RULES_SAMPLED = 8
_MOST_CUTS = 2000  # of one feature in one Space, where each rule's mask has a bit for each


_Pending = list[tuple[int, Rule]]


def lower(rules: RuleSet) -> list[Tree]:
    """One tree per list. No test in them is always true or always false on its own."""
    with bulk_allocation():
        return rules.cached("lowered trees", lambda: [lower_list(block) for block in rules.lists])


def lower_list(block: Block) -> Tree:
    if isinstance(block, TreeBlock) and not any(
        is_always(test) or is_never(test) for test in block.conditions
    ):
        return block.tree
    if block.is_flat and not block.blends and (implied := implied_tree(block.rules, balanced=True)):
        return implied
    tree = Tree()
    pending: _Pending = [(tree.add(), Rule((), block))]
    while pending:
        node, rule = pending.pop()
        inner = rule.outcome
        if not isinstance(inner, Block):
            tree.set_leaf(node, rule)
        elif inner.blends:
            _chain_blended(tree, node, inner.rules, pending)
        elif _worth_splitting(inner.rules):
            if not _halved(tree, node, inner.rules, pending):
                _Splitter(tree, inner.rules).run(node)
        else:
            _chain(tree, node, inner.rules, pending)
    return tree


def _worth_splitting(rules: tuple[Rule, ...]) -> bool:
    return any(len(rule.conditions) > 1 for rule in rules) and not any(
        isinstance(rule.outcome, Block) or any(isinstance(test, Compound) for test in rule.conditions)
        for rule in rules
    )


def _halved(tree: Tree, node: int, rules: tuple[Rule, ...], pending: _Pending) -> bool:
    """Divide a list of very many thresholds at the middle one, if hardly a rule straddles it."""
    cuts: dict[str, set[float]] = {}
    for test in (test for rule in rules for test in rule.conditions if isinstance(test, Ranges)):
        cuts.setdefault(test.feature, set()).update(test.cuts)
    name = max(cuts, key=lambda name: len(cuts[name]), default="")
    if len(cuts.get(name, ())) <= _MOST_CUTS:
        return False
    low = at_most(name, sorted(cuts[name])[len(cuts[name]) // 2])
    sides = [[rule for rule in rules if narrowed(rule.conditions, side)] for side in (low, low.negated())]
    if sum(map(len, sides)) > 1.01 * len(rules) + 2 or max(map(len, sides)) > _LARGEST_SIDE * len(rules):
        return False
    tree.tests[node] = (low,)
    pending += ((tree.add(node, not index), Rule((), Block(side))) for index, side in enumerate(sides))
    return True


def _chain(tree: Tree, node: int, rules: tuple[Rule, ...], pending: _Pending) -> None:
    for rule in rules:
        test = _merged(rule.conditions)
        if test == ():
            pending.append((node, rule))
            return
        if test is not None:
            tree.tests[node] = test
            pending.append((tree.add(node, True), rule))
            node = tree.add(node, False)


def _chain_blended(tree: Tree, node: int, rules: tuple[Rule, ...], pending: _Pending) -> None:
    tests, shares = [rule.conditions for rule in rules], [rule.share or 0.0 for rule in rules]
    pending += zip(tree.add_branches(node, tests, shares), rules, strict=True)


def _merged(conditions: tuple[Condition, ...]) -> tuple[Condition, ...] | None:
    conditions = tuple(map(without_constant_parts, conditions))
    if len(conditions) == 1:
        return None if is_never(conditions[0]) else () if is_always(conditions[0]) else conditions
    return conjunction(conditions)


class _Item(NamedTuple):
    box: Box
    rule: Rule


class _Part(NamedTuple):
    mask: int
    items: list[_Item]


class _Cut(NamedTuple):
    feature: str
    parts: list[_Part]
    """Tested for in turn; the rest of the feature's values come last."""


class _Splitter:
    """Lowers one flat list: split where no rule straddles; else copy rules within a budget; else chain."""

    def __init__(self, tree: Tree, rules: tuple[Rule, ...]) -> None:
        self.tree = tree
        self.space = Space(condition for rule in rules for condition in rule.conditions)
        boxes = (_Item(self.space.box(rule.conditions), rule) for rule in rules[:-1])
        self.items = [item for item in boxes if all(item.box.values())]
        self.default = rules[-1]
        self.copies_left = _COPIES_PER_RULE * len(rules)

    def run(self, root: int) -> None:
        tree = self.tree
        pending = [(root, self.items, self.space.full)]
        while pending:
            node, items, region = pending.pop()
            cut = None
            if len(items) > 1 and any(_open_features(items[0].box, region)):
                cut = self._clean_cut(items, region) or self._copying_cut(items, region)
            if cut is None:
                self._chain(node, items, region)
                continue
            feature, parts = cut
            rest = region[feature]
            for mask, inside in parts:
                tree.tests[node] = (self.space.condition(feature, mask, rest),)
                pending.append((tree.add(node, True), inside, {**region, feature: mask}))
                node, rest = tree.add(node, False), rest & ~mask
            pending.append((node, _touching(items, feature, rest), {**region, feature: rest}))

    def _chain(self, node: int, items: list[_Item], region: Box) -> None:
        tree = self.tree
        for box, rule in items:
            features = list(_open_features(box, region))
            if not features:
                tree.set_leaf(node, rule)
                return
            tree.tests[node] = tuple(self.space.condition(name, box[name], region[name]) for name in features)
            tree.set_leaf(tree.add(node, True), rule)
            node = tree.add(node, False)
        tree.set_leaf(node, self.default)

    def _clean_cut(self, items: list[_Item], region: Box) -> _Cut | None:
        cuts = []
        for feature in _open_features(items[0].box, region):
            groups = _overlapping_groups(items, feature, region[feature])
            if groups and groups[0].mask != region[feature]:
                # Many categories are parted in one go, since one at a time would take quadratic time.
                cuts.append(_Cut(feature, groups[:-1] if len(groups) > _LONGEST_CHAIN else groups[:1]))
        if len(cuts) > 1:
            # A side that its rules fill needs no copy of the default.
            for cut in cuts:
                if _fills(cut.parts[0].items, {**region, cut.feature: cut.parts[0].mask}):
                    return cut
        return cuts[0] if cuts else None

    def _copying_cut(self, items: list[_Item], region: Box) -> _Cut | None:
        if len(items) <= _LONGEST_CHAIN:
            return None
        best, best_sizes = None, (_LARGEST_SIDE * len(items), 0)
        for box, _ in items[:: len(items) // _RULES_SAMPLED]:
            for feature in _open_features(box, region):
                masks = [item.box.get(feature, -1) for item in items]
                for mask in _halves(box[feature] & region[feature], region[feature]):
                    rest = region[feature] & ~mask
                    yes, no = sum(bool(m & mask) for m in masks), sum(bool(m & rest) for m in masks)
                    sizes = max(yes, no), yes + no - len(items)
                    if sizes < best_sizes and sizes[1] <= self.copies_left:
                        best = _Cut(feature, [_Part(mask, _touching(items, feature, mask))])
                        best_sizes = sizes
        self.copies_left -= best_sizes[1]
        return best


def _open_features(box: Box, region: Box) -> Iterator[str]:
    """The features on which a row in the region can still fail the box."""
    return (feature for feature, mask in box.items() if region[feature] & ~mask)


def _touching(items: list[_Item], feature: str, mask: int) -> list[_Item]:
    return [item for item in items if item.box.get(feature, -1) & mask]


def _overlapping_groups(items: list[_Item], feature: str, allowed: int) -> list[_Part]:
    """The rules, grouped so that none overlaps another group on a feature; none if one ignores it."""
    if not all(feature in item.box for item in items):
        return []
    unions = overlap_unions(item.box[feature] & allowed for item in items)
    parts: dict[int, list[_Item]] = {}
    for item in items:
        parts.setdefault(unions[item.box[feature] & allowed], []).append(item)
    return [_Part(*part) for part in parts.items()]


def _fills(items: list[_Item], region: Box) -> bool:
    """Whether the boxes, taken to be disjoint, cover the region."""
    whole = prod(mask.bit_count() for mask in region.values())
    covered = 0
    for box, _ in items:
        parts = prod(region[feature].bit_count() for feature in box)
        covered += (
            whole // parts * prod((region[feature] & mask).bit_count() for feature, mask in box.items())
        )
    return covered == whole


def _halves(mask: int, allowed: int) -> list[int]:
    """Ways to divide the allowed atoms along the edges of a mask."""
    up_to_end = allowed & ((1 << mask.bit_length()) - 1)
    return [half for half in dict.fromkeys((mask, up_to_end)) if half != allowed]
