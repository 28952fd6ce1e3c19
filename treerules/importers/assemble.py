"""From a foreign model and its traced inputs to a RuleSet over the raw columns."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from treerules.importers.foreign import ForeignModel, ForeignSplit, Nodes
from treerules.importers.inputs import Input, RawColumn
from treerules.importers.steps import TO_FLOAT32, Encode, Monotone, Replace
from treerules.model.conditions import Levels, Ranges, Simple, is_always, is_never
from treerules.model.extract import extract
from treerules.model.links import Link
from treerules.model.rules import Combine, Rule
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Feature, Kind, Label, Target
from treerules.model.tree import NO_NODE, Tree
from treerules.tables.frames import SPARSE_IS_MISSING
from treerules.util.errors import ConversionError, OptionError
from treerules.util.limits import MAX_NESTING

Folded = dict[int, dict[Ranges, Simple]]
"""By input: each test that the trees make on it, as a condition on its raw column."""

_MOST_NAMES_IN_A_NOTE = 8


def class_labels(own: Sequence[Any], given: Sequence[Any] | None) -> list[Label]:
    """The labels in the model's order, as plain text, integers or booleans."""
    if given is not None and len(given) != len(own):
        has = f"has {len(own)} classes" if len(own) else "predicts a number"
        raise OptionError(f"The model {has}, but classes names {len(given)}.")
    plain = [
        label.item() if isinstance(label, np.generic) else label
        for label in (own if given is None else given)
    ]
    labels = [int(label) if isinstance(label, float) and label.is_integer() else label for label in plain]
    types = set(map(type, labels))
    if len(set(labels)) < len(labels) or len(types) > 1 or not types <= {str, int, bool}:
        raise OptionError(
            "The classes must be distinct, and all text, integers or booleans. Name them with classes."
        )
    return labels


def fold_tests(foreign: ForeignModel, inputs: list[Input]) -> Folded:
    tests: dict[int, dict[Ranges, Any]] = defaultdict(dict)
    for nodes in foreign.trees:
        for node in _reachable(nodes, len(inputs)):
            if isinstance(node, ForeignSplit):
                tests[node.column][node.test] = None
    if any(cut != cut for found in tests.values() for test in found for cut in test.cuts):
        raise ConversionError("The model has a threshold that is not a number.")
    return {
        index: dict(zip(found, inputs[index].back(list(found)), strict=True))
        for index, found in tests.items()
    }


def assemble(
    foreign: ForeignModel,
    inputs: list[Input],
    folded: Folded,
    columns: list[RawColumn],
    labels: list[Label],
    target: str | None,
) -> tuple[RuleSet, list[Tree]]:
    """The rules, and the trees from which they were written."""
    if not foreign.trees:
        raise ConversionError("The model has no trees. Fit it first.")
    if not (all(map(math.isfinite, foreign.base)) and 0 < foreign.scale < math.inf):
        raise ConversionError("The model's base score or scale is not a finite number.")
    classes = sorted(labels)
    indices = [classes.index(label) for label in labels]
    if not set(foreign.tree_class) <= set(range(len(labels))):
        raise ConversionError("The model has a tree for a class that it lacks.")
    reorder = _reordering(foreign, labels, indices)
    base = tuple(foreign.base)
    trees = [_tree(nodes, folded, reorder) for nodes in foreign.trees]
    rules = extract(
        trees,
        target=Target(target, tuple(classes)),
        features=_features(columns, inputs, folded),
        combine=foreign.combine,
        tree_class=tuple(indices[fed] for fed in foreign.tree_class),
        base=(reorder(base[0]),) if len(base) == 1 else base and reorder(base),
        link=foreign.link,
        scale=foreign.scale,
        ties=tuple(indices[::-1] if foreign.last_class_wins_ties else indices),
        notes=(f"Converted from {foreign.title}.", *foreign.notes, *_notes(foreign, columns, inputs, folded)),
    )
    return rules, trees


def _reachable(nodes: Nodes, width: int) -> list[ForeignSplit | Rule]:
    """The nodes that the root reaches. Raises unless they form a valid tree."""
    reached: list[ForeignSplit | Rule] = []
    level, unvisited = [0], set(range(len(nodes)))
    for _ in range(MAX_NESTING):
        children: list[int] = []
        for index in level:
            if index not in unvisited:
                raise ConversionError("The model is damaged: its nodes do not form a tree.")
            unvisited.remove(index)
            node = nodes[index]
            reached.append(node)
            if isinstance(node, ForeignSplit):
                if not 0 <= node.column < width:
                    raise ConversionError("The model is damaged: it splits on a column that it lacks.")
                children += node.yes, node.no
            elif isinstance(node.outcome, float) and not math.isfinite(node.outcome):
                raise ConversionError("The model has a leaf whose value is not a finite number.")
        if not children:
            return reached
        level = children
    raise ConversionError(f"The model has a tree past the limit of {MAX_NESTING:,} levels.")


def _reordering(foreign: ForeignModel, labels: list[Label], indices: list[int]) -> Callable[[Any], Any]:
    """What turns an outcome, or class counts, from the model's order of classes to the sorted one."""
    order = np.argsort(indices).tolist()
    in_order = order == indices == sorted(indices)
    negates = not in_order and not foreign.tree_class  # the single score is now that of the other class
    if negates and foreign.link is Link.STEP:
        raise OptionError("With a hinge loss, the names of the classes must be in sorted order.")

    def reorder(value: Any) -> Any:
        if isinstance(value, tuple):
            return value if in_order else tuple(value[index] for index in order)
        if labels and foreign.combine is Combine.FIRST:
            return labels[value]
        return 0.0 - value if negates else value

    return reorder


def _tree(nodes: Nodes, folded: Folded, reorder: Callable[[Any], Any]) -> Tree:
    tree = Tree()
    pending = [(0, NO_NODE, True)]
    while pending:
        index, parent, on_yes = pending.pop()
        node = nodes[index]
        if not isinstance(node, ForeignSplit):
            support = node.support
            if support and support.counts:
                support = support._replace(counts=reorder(support.counts))
            tree.set_leaf(tree.add(parent, on_yes), Rule((), reorder(node.outcome), support))
            continue
        column, stored, yes, no = node
        test = folded[column][stored]
        if _reads_better_negated(test):
            test, yes, no = test.negated(), no, yes
        if test.on_present() is not None and (is_always(test) or is_never(test)):
            pending.append((yes if test.missing else no, parent, on_yes))
            continue
        added = tree.add(parent, on_yes)
        tree.tests[added] = (test,)
        pending += (no, added, False), (yes, added, True)
    return tree


def _reads_better_negated(test: Simple) -> bool:
    """Whether it says `not in`, `!=`, `is not missing` or the like."""
    return test.excluded if isinstance(test, Levels) else test.starts and len(test.cuts) % 2 == 0


def _features(columns: list[RawColumn], inputs: list[Input], folded: Folded) -> tuple[Feature, ...]:
    cuts: dict[RawColumn, list[float]] = defaultdict(list)
    for index, tests in folded.items():
        if inputs[index].column.kind is Kind.NUMBER:
            cuts[inputs[index].column] += [
                cut for test in tests.values() if isinstance(test, Ranges) for cut in test.cuts
            ]
    rounded = {one.column for one in inputs if one.column.float32 or _is_only_rounded(one)}
    features = []
    for column in columns:
        kind = column.feature.kind
        if kind is Kind.NUMBER:
            kind = _number_kind(np.array(cuts[column]), column in rounded)
        levels = tuple(column.levels) if kind is Kind.TEXT and column.levels else None
        features.append(Feature(column.name, kind, levels))
    return tuple(features)


def _is_only_rounded(one: Input) -> bool:
    return [step for step in one.steps if not isinstance(step, Replace)] == [TO_FLOAT32]


def _number_kind(cuts: Any, rounded: bool) -> Kind:
    """The kind that writes the cuts in the fewest digits, while no value crosses one by its rounding."""
    with np.errstate(over="ignore"):
        past = np.nextafter(cuts, np.inf)
        if rounded and (cuts.astype(np.float32) != past.astype(np.float32)).all():
            return Kind.FLOAT32
    between_codes = (
        (np.trunc(cuts) != np.trunc(past)) & (np.abs(cuts) < 2**31) & ((cuts < 0) | (cuts % 1 != 0))
    )
    return Kind.TRUNCATED if len(cuts) and between_codes.all() else Kind.NUMBER


def _notes(foreign: ForeignModel, columns: list[RawColumn], inputs: list[Input], folded: Folded) -> list[str]:
    """Which input the rules reproduce, and what they do with unseen and missing values."""
    used = {inputs[index].column for index in folded}
    read = [column for column in columns if column in used]
    as_missing = {
        one.column
        for one in inputs
        for step in one.steps
        if isinstance(step, Encode) and math.isnan(step.other) and math.isnan(step.missing)
    }
    sentences = {
        "These rules reproduce the model on float32 input, so they round {} to float32.": [
            column for column in read if column.float32 and (column.arithmetic or foreign.training_midpoints)
        ],
        "These rules reproduce the model on float64 input in {}; it would scale float32 differently.": [
            column for column in read if column.arithmetic and not column.float32
        ],
        "An unseen category counts as missing in {}.": [column for column in read if column in as_missing],
        "The source model refuses missing values or unseen categories in {}; these rules answer them.": [
            column for column in read if not is_never(column.refused)
        ],
    }
    notes = [sentence.format(_listed(found)) for sentence, found in sentences.items() if found]
    if foreign.sparse_is_missing and all(map(_keeps_missing, inputs)):
        notes.append(SPARSE_IS_MISSING)
    return notes


def _keeps_missing(one: Input) -> bool:
    """Whether nothing fills in or encodes a missing value."""
    return all(
        isinstance(step, Monotone) or (isinstance(step, Replace) and step.new is None) for step in one.steps
    )


def _listed(columns: list[RawColumn]) -> str:
    names = ", ".join(column.name for column in columns[:_MOST_NAMES_IN_A_NOTE])
    more = len(columns) - _MOST_NAMES_IN_A_NOTE
    return f"{names} and {more:,} more" if more > 0 else names
