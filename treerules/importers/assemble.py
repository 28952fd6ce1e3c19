"""From a foreign model and its traced inputs to a RuleSet over the raw columns."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from treerules.importers.foreign import ForeignAnyOf, ForeignModel, ForeignSplit, Nodes, outcomes_of
from treerules.importers.inputs import Folded, Input, RawColumn
from treerules.importers.steps import TO_FLOAT32, Computed, Encode, Monotone, Replace
from treerules.importers.tracing import TracedModel
from treerules.model.conditions import (
    AnyOf,
    Compound,
    Condition,
    Levels,
    Ranges,
    Simple,
    is_never,
    without_constant_parts,
)
from treerules.model.extract import extract
from treerules.model.links import Link
from treerules.model.members import fields_of_pool
from treerules.model.rules import Combine, Rule
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Feature, Kind, Label, Target
from treerules.model.stages import Calibrator
from treerules.model.tree import NO_NODE, Tree
from treerules.tables.frames import DENSE_ONLY, SPARSE_IS_MISSING
from treerules.util.errors import ConversionError, OptionError
from treerules.util.limits import MAX_NESTING

_MOST_NAMES_IN_A_NOTE = 8
_SCORED = (Combine.MEAN, Combine.SUM)


def assemble(traced: TracedModel, target: str | None) -> tuple[RuleSet, list[Tree]]:
    """The rules, and the trees from which they were written."""
    foreign, trees = traced.foreign, list[Tree]()
    target_line, features = Target(target, tuple(sorted(traced.labels))), _features(traced)
    indices = list(map(target_line.classes.index, traced.labels))

    def rules_of(model: ForeignModel, **header: Any) -> RuleSet:
        if not model.trees:
            raise ConversionError("The model has no trees. Fit it first.")
        header |= _settings(model, traced.labels, indices) | {"target": target_line, "features": features}
        if model.members:
            return RuleSet(**header | fields_of_pool(list(map(rules_of, model.members)), model.weights))
        reorder, base = _reordering(model, traced.labels, indices), tuple(model.base)
        own = [
            _tree(nodes, traced.folded, reorder) for nodes in foreign.trees[len(trees) :][: len(model.trees)]
        ]
        trees.extend(own)
        base = (reorder(base[0]),) if len(base) == 1 else base and reorder(base)
        return extract(own, flat=None if model is foreign else False, base=base, **header)

    notes = [f"Converted from {foreign.title}.", *foreign.notes]
    if foreign.trees and _has_lone_score(foreign) and not _keeps_its_class(foreign):
        notes.append(f"A higher score makes {target_line.classes[1]!r} more likely.")
    return rules_of(foreign, notes=(*notes, *_notes(traced))), trees


def _settings(model: ForeignModel, labels: list[Label], indices: list[int]) -> dict[str, Any]:
    """The fields of a RuleSet that a foreign model has too, with its classes in sorted order."""
    if not set(model.tree_class) <= set(range(len(labels))):
        raise ConversionError("The model has a tree for a class that it lacks.")
    calibration = (Calibrator(indices[own], curve) for own, curve in model.calibration)
    return {
        "combine": model.combine,
        "tree_class": tuple(indices[own] for own in model.tree_class),
        "link": model.link,
        "scale": model.scale,
        "ties": tuple(indices[::-1] if model.last_class_wins_ties else indices),
        "score_class": indices[model.score_class] if _keeps_its_class(model) else 1,
        "threshold": model.threshold,
        "positive": None if model.threshold is None else labels[model.positive],
        "boundary": model.boundary,
        "calibration": tuple(sorted(calibration, key=lambda calibrator: calibrator.class_index)),
        "transform": tuple(model.transform),
        "pooling": model.pooling,
    }


def _keeps_its_class(model: ForeignModel) -> bool:
    """Whether it has a lone score that, negated, would not be the score of the other class."""
    return _has_lone_score(model) and bool(model.calibration or model.boundary or model.link is Link.IDENTITY)


def _has_lone_score(model: ForeignModel) -> bool:
    """Whether one number decides between its two classes."""
    if len(model.classes) != 2 or model.members or model.tree_class or model.combine not in _SCORED:
        return False
    return isinstance(outcomes_of(model.trees[0])[0], float)


def _reordering(foreign: ForeignModel, labels: list[Label], indices: list[int]) -> Callable[[Any], Any]:
    """What turns an outcome, or class counts, from the model's order of classes to the sorted one."""
    order = np.argsort(indices).tolist()
    in_order = indices == sorted(indices)
    # The single score is now that of the other class.
    negates = not (in_order or foreign.tree_class or _keeps_its_class(foreign))
    if negates and foreign.link is Link.STEP:
        raise OptionError("With a hinge loss, the names of the classes must be in sorted order.")

    def reorder(value: Any) -> Any:
        if isinstance(value, tuple):
            return value if in_order else tuple(value[index] for index in order)
        if labels and foreign.combine not in _SCORED:
            return labels[value]
        return 0.0 - value if negates else value

    return reorder


def _tree(nodes: Nodes, folded: Folded, reorder: Callable[[Any], Any]) -> Tree:
    """The nodes keep their indices. A split that sends every row one way is replaced by that child."""
    size = len(nodes)
    tree = Tree([()] * size, [NO_NODE] * size, [NO_NODE] * size, [None] * size, [None] * size)
    unvisited, pending = dict(enumerate(nodes)), [(0, nodes[0], 1)]
    del unvisited[0]
    while pending:
        index, node, depth = pending.pop()
        if isinstance(node, Rule):
            support = node.support
            if support and support.counts:
                support = support._replace(counts=reorder(support.counts))
            tree.outcomes[index], tree.supports[index] = reorder(node.outcome), support
            continue
        yes, no = node.yes, node.no
        test = folded[node.column][node.test] if isinstance(node, ForeignSplit) else _any_of(node, folded)
        if not isinstance(test, Compound) and _reads_better_negated(test):
            test, yes, no = test.negated(), no, yes
        on_yes, on_no = unvisited.pop(yes, None), unvisited.pop(no, None)
        if on_yes is None or on_no is None:
            raise ConversionError("The model is damaged: its nodes do not form a tree.")
        if depth == MAX_NESTING:
            raise ConversionError(f"The model has a tree past the limit of {MAX_NESTING:,} levels.")
        if not isinstance(test, Compound) and test.on_present() is test.missing:
            pending.append((index, on_yes if test.missing else on_no, depth + 1))
        else:
            tree.tests[index], tree.yes[index], tree.no[index] = (test,), yes, no
            pending += (no, on_no, depth + 1), (yes, on_yes, depth + 1)
    return tree


def _any_of(node: ForeignAnyOf, folded: Folded) -> Condition:
    """Through a pipeline, some of its tests may pass every row or none."""
    return without_constant_parts(
        AnyOf(tuple(tuple(folded[column][test] for column, test in option) for option in node.options))
    )


def _reads_better_negated(test: Simple) -> bool:
    """Whether it says `not in`, `!=`, `is not missing` or the like."""
    return test.excluded if isinstance(test, Levels) else test.starts and len(test.cuts) % 2 == 0


def _features(traced: TracedModel) -> tuple[Feature, ...]:
    cuts: dict[RawColumn, list[float]] = defaultdict(list)
    for index, tests in traced.folded.items():
        ranges = (test for test in tests.values() if isinstance(test, Ranges))
        cuts[traced.inputs[index].column] += [cut for test in ranges for cut in test.cuts]
    rounded = {one.column for one in traced.inputs if one.column.float32 or _only_rounds(one)}
    features = []
    for column in traced.columns:
        kind = column.feature.kind
        if kind is Kind.NUMBER:
            kind = _number_kind(np.array(cuts[column]), column in rounded)
        levels = tuple(column.levels) if kind is Kind.TEXT and column.levels else None
        features.append(Feature(column.name, kind, levels))
    return tuple(features)


def _only_rounds(one: Input) -> bool:
    """Whether its cuts may lie between float32 values. They do after a step that clips, for one."""
    steps = [step for step in one.steps if not isinstance(step, Replace | Computed)]
    return bool(steps) and all(step is TO_FLOAT32 for step in steps)


def _number_kind(cuts: Any, rounded: bool) -> Kind:
    """float32 or truncated, if rounding so moves no value across a cut. Their thresholds are shorter."""
    with np.errstate(over="ignore"):
        past = np.nextafter(cuts, np.inf)
        if rounded and (cuts.astype(np.float32) != past.astype(np.float32)).all():
            return Kind.FLOAT32
    between_codes = (
        (np.trunc(cuts) != np.trunc(past)) & (np.abs(cuts) < 2**31) & ((cuts < 0) | (cuts % 1 != 0))
    )
    return Kind.TRUNCATED if len(cuts) and between_codes.all() else Kind.NUMBER


def _notes(traced: TracedModel) -> list[str]:
    """Which input the rules reproduce, and what they do with unseen and missing values."""
    foreign, inputs, read = traced.foreign, traced.inputs, traced.split_columns
    as_missing = {
        one.column
        for one in inputs
        for step in one.steps
        if isinstance(step, Encode) and step.other != step.other and step.missing != step.missing
    }
    sentences = {
        "These rules reproduce the model on float32 input, so they round {} to float32.": [
            column for column in read if column.float32 and (column.arithmetic or foreign.training_midpoints)
        ],
        "These rules reproduce the model on float64 input in {}; it would scale float32 differently.": [
            column for column in read if column.arithmetic and not column.float32
        ],
        "An unseen category counts as missing in {}.": [column for column in read if column in as_missing],
        "The source model refuses some values in {}, such as missing or unseen ones; these rules answer.": [
            column for column in read if not is_never(column.refused)
        ],
    }
    notes = [sentence.format(_listed(found)) for sentence, found in sentences.items() if found]
    keeps_missing = all(map(_keeps_missing, inputs))
    # A sparse matrix is scaled by the reciprocal, which shows in float32, and its zeros are never imputed.
    differs = foreign.sparse_is_missing and not keeps_missing
    differs |= any(column.arithmetic is np.float32 for column in read)
    differs |= _reads_sparse_as_missing(foreign) and not foreign.sparse_is_missing  # only some members do
    if differs and not any(entry.sparse or entry.steps or entry.column.levels for entry in traced.entries):
        notes.append(DENSE_ONLY)
    elif foreign.sparse_is_missing and keeps_missing:
        notes.append(SPARSE_IS_MISSING)
    return notes


def _reads_sparse_as_missing(model: ForeignModel) -> bool:
    return model.sparse_is_missing or any(map(_reads_sparse_as_missing, model.members))


def _keeps_missing(one: Input) -> bool:
    """Whether nothing fills in or encodes a missing value."""
    return all(
        isinstance(step, Monotone) or (isinstance(step, Replace) and step.new is None) for step in one.steps
    )


def _listed(columns: list[RawColumn]) -> str:
    names = ", ".join(column.name for column in columns[:_MOST_NAMES_IN_A_NOTE])
    more = len(columns) - _MOST_NAMES_IN_A_NOTE
    return f"{names} and {more:,} more" if more > 0 else names
