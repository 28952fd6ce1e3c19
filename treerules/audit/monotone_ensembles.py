"""An ensemble keeps a direction if each of its trees does, and nothing after the trees turns it round."""

from collections.abc import Iterator

from treerules.logic.boxes import leaf_paths
from treerules.logic.cover import OutOfWork
from treerules.logic.monotone import Fall, FallSearch, NoRowsFound
from treerules.model.links import Link
from treerules.model.members import Pooling
from treerules.model.ruleset import RuleSet
from treerules.model.stages import Operation, Sigmoid


def doubtful_trees(
    rules: RuleSet, event: int | None, column: str, direction: int
) -> Iterator[tuple[int, Fall | None]]:
    """Each tree that is not proved to keep the direction, with two rows that show it if some were found."""
    trees = ((model, index) for model in rules.innermost for index in range(len(model.lists)))
    for tree, (model, index) in enumerate(trees):
        leaves = list(leaf_paths(model.lists[index]))
        scores = list(map(model.scores_of, leaves))
        first = model.tree_class[index] if model.tree_class else 0
        for offset in range(len(scores[0])):
            if sign := direction * _pull(model, first + offset, event):
                values = [sign * own[offset] for own in scores]
                try:
                    if fall := FallSearch(leaves, values, rules.schema, column).in_list():
                        yield tree, fall
                except (OutOfWork, NoRowsFound):
                    yield tree, None


def _pull(model: RuleSet, score: int, event: int | None) -> int:
    """Whether a higher score raises (1) or lowers (-1) what is held to the direction, or does neither."""
    if event is None:
        return 1
    if model.score_count == 1:
        return 1 if event == model.score_class else -1
    if score == event:
        return 1
    return 0 if model.link is Link.IDENTITY and len(model.classes) > 2 else -1


def keeps_order(rules: RuleSet) -> bool:
    """Whether every step from the trees' scores to the answer is one that never falls."""
    curves_rise = all(
        curve.slope >= 0
        if isinstance(curve, Sigmoid)
        else list(curve.probabilities) == sorted(curve.probabilities)
        for _, curve in rules.calibration
    )
    steps_rise = all(
        (number or 0) > 0
        if operation in (Operation.MULTIPLY, Operation.DIVIDE)
        else operation is not Operation.SQUARE
        for operation, number in rules.transform
    )
    # A vote of models counts their labels, and a calibration of many classes reads all their probabilities.
    if rules.pooling is Pooling.VOTE or (rules.calibration and len(rules.classes) > 2):
        return False
    return curves_rise and steps_rise and rules.scale > 0 and all(map(keeps_order, rules.models))
