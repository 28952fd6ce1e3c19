"""The models within a meta-estimator, each with its own pipeline, and how they join into one.

A joined model prepares the inputs of all its parts side by side, so tracing sees one model with many inputs.
"""

from bisect import bisect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate
from typing import Any

from treerules.importers import pipelines
from treerules.importers.foreign import ForeignModel, Nodes
from treerules.importers.inputs import Input
from treerules.importers.stages import RECIPE, full_name, no_tree_model
from treerules.model.members import Pooling
from treerules.model.rules import Combine, Rule
from treerules.util.errors import ConversionError
from treerules.util.limits import MAX_MEDIAN_MODELS, MAX_MODELS


def unsupported(model: Any, problem: str, cure: str) -> ConversionError:
    return ConversionError(
        f"The {full_name(model)} {problem}. That is unsupported, though not impossible. {cure} {RECIPE}"
    )


def read_part(owner: Any, location: str, model: Any) -> ForeignModel:
    """A model within `owner`, as one that is given the owner's columns."""
    from treerules.importers.libraries import read_live  # which lists this package too

    with _located(owner, location):
        transformers, estimator = pipelines.unwrap(model)
        found = read_live(estimator)
        if found is None:
            raise ConversionError(no_tree_model(estimator))
        if not transformers:
            return found
        names, width = pipelines.entry(transformers)

    def prepare(inputs: list[Input]) -> list[Input]:
        with _located(owner, location):
            return found.prepared(pipelines.applied(transformers, inputs))

    return replace(
        found, names=names, width=width, prepare=prepare, prepared_width=found.input_count, columnwise=False
    )


@contextmanager
def _located(owner: Any, location: str) -> Iterator[None]:
    try:
        yield
    except ConversionError as error:
        raise ConversionError(f"In {location} of the {full_name(owner)}: {error}") from None


def scored(part: ForeignModel) -> ForeignModel:
    """The same model, with numbers in its leaves where it had labels."""
    if part.combine in (Combine.MEAN, Combine.SUM):
        return part
    if part.scored_trees:
        return replace(part, combine=Combine.MEAN, trees=part.scored_trees(), scored_trees=None)
    votes = [tuple(float(own == other) for other in part.classes) for own in part.classes]
    trees = [with_outcomes(nodes, votes) for nodes in part.trees] if votes else part.trees
    return replace(part, combine=Combine.MEAN, trees=trees)


def with_outcomes(nodes: Nodes, by_class: Sequence[Any]) -> Nodes:
    """A tree of labels, with an outcome in place of each."""
    return [
        Rule((), by_class[node.outcome], node.support and node.support._replace(counts=None))  # type: ignore[index]
        if isinstance(node, Rule)
        else node
        for node in nodes
    ]


def without_cutoff(part: ForeignModel) -> ForeignModel:
    return replace(part, threshold=None, boundary=0.0)


def joined(
    parts: Sequence[ForeignModel], columns: Sequence[Sequence[int]] | None = None, **fields: Any
) -> ForeignModel:
    """One model with the trees of all. With `columns` the parts are clones, each given those of its own."""
    shared: dict[str, Any]
    if columns is not None and all(part.columnwise for part in parts):
        first, moves = parts[0], columns
        shared = {"prepare": first.prepare}
    else:
        starts = [0, *accumulate(part.input_count for part in parts)]
        moves = list(map(range, starts, starts[1:]))

        def prepare(inputs: list[Input]) -> list[Input]:
            given = [inputs] * len(parts) if columns is None else [[inputs[i] for i in c] for c in columns]
            return [one for part, own in zip(parts, given, strict=True) for one in part.prepare(own)]

        def midpoints(index: int) -> Sequence[float] | None:
            number = bisect(starts, index) - 1
            own = parts[number].training_midpoints
            return None if own is None else own(index - starts[number])

        def build_trees(inputs: list[Input]) -> list[Nodes]:
            for part, own in zip(parts, moves, strict=True):
                # In place, since every copy of the part must learn how many trees it has.
                if part.build_trees:
                    part.trees[:] = part.build_trees([inputs[index] for index in own])
            return _all_trees(parts, moves)

        binned = any(part.training_midpoints for part in parts)
        shared = {
            "prepare": prepare,
            "build_trees": build_trees if any(part.build_trees for part in parts) else None,
            "prepared_width": starts[-1],
            "training_midpoints": midpoints if binned else None,
        }
    named = [part.names for part in parts if part.names is not None]
    # LightGBM writes a space in a name as an underscore, so the names with the most spaces are the true ones.
    names = max(named, key=lambda own: "".join(own).count(" ")) if len(named) == len(parts) else None
    common: dict[str, Any] = {
        "title": "",
        "width": parts[0].width,
        "names": names,
        "classes": parts[0].classes,
        "trees": _all_trees(parts, moves),
        "notes": list(dict.fromkeys(note for part in parts for note in part.notes)),
        "sparse_is_missing": all(part.sparse_is_missing for part in parts),
        "thresholds_are_values": all(part.thresholds_are_values for part in parts),
        "sums_in_float32": any(part.sums_in_float32 for part in parts),
    }
    return ForeignModel(**common | shared | fields)


def _all_trees(parts: Sequence[ForeignModel], moves: Sequence[Sequence[int]]) -> list[Nodes]:
    """`moves` has, for each part, where its inputs stand among those of the whole."""
    return [
        [node if isinstance(node, Rule) else node.moved(inputs) for node in nodes]
        for part, inputs in zip(parts, moves, strict=True)
        for nodes in part.trees
    ]


def pooled(
    owner: Any,
    parts: Sequence[ForeignModel],
    pooling: Pooling = Pooling.MEAN,
    weights: Sequence[float] | None = None,
    columns: Sequence[Sequence[int]] | None = None,
) -> ForeignModel:
    """The mean, vote or median of some models. Single trees of equal weight become a plain forest."""
    weights = [1.0] * len(parts) if weights is None else list(map(float, weights))
    if min(weights) < 0 or not sum(weights):
        raise unsupported(owner, "has a negative weight, or none above zero", "Change its weights.")
    is_forest = set(weights) == {1.0} and all(part.combine is Combine.FIRST for part in parts)
    if is_forest and pooling is Pooling.VOTE:
        return joined(parts, columns, combine=Combine.VOTE)
    parts = [scored(part if pooling is Pooling.VOTE else without_cutoff(part)) for part in parts]
    if is_forest and pooling is Pooling.MEAN:
        return joined(parts, columns, combine=Combine.MEAN)
    most = MAX_MEDIAN_MODELS if pooling is Pooling.MEDIAN else MAX_MODELS
    if sum(1 + len(part.members) for part in parts) > most:
        raise unsupported(owner, f"takes the {pooling} of more than {most:,} models", "Fit fewer.")
    return joined(parts, columns, combine=Combine.MEAN, pooling=pooling, members=parts, weights=weights)
