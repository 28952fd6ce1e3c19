"""TransformedTargetRegressor."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from treerules.importers.foreign import ForeignModel, known_class, outcomes_of, with_leaves
from treerules.importers.meta.parts import read_part, unsupported
from treerules.importers.stages import full_name
from treerules.model.links import Link
from treerules.model.rules import Combine
from treerules.model.stages import Operation, TransformStep
from treerules.runtime.reference_stages import apply_step

_EXP, _LESS_ONE = TransformStep(Operation.EXP), TransformStep(Operation.SUBTRACT, 1.0)
_POWERS = [[_EXP], *([TransformStep(Operation.MULTIPLY, math.log(base)), _EXP] for base in (2, 10))]
_USUAL_INVERSES = [*_POWERS, *([*power, _LESS_ONE] for power in _POWERS), [TransformStep(Operation.SQUARE)]]
_SIZES = np.concatenate([np.geomspace(1e-6, 1e15, 400), np.linspace(0, 30, 301) * 1.0001])
_PROBES = np.concatenate([_SIZES, -_SIZES])
_SCALERS = ("StandardScaler", "RobustScaler", "MinMaxScaler", "MaxAbsScaler")


def read_transformed_target(model: Any) -> ForeignModel:
    part = read_part(model, "the regressor", model.regressor_)
    if part.combine is Combine.FIRST:  # one leaf is the whole answer, so any transformer will do
        (nodes,) = part.trees
        values = _inverse(model.transformer_, np.array(outcomes_of(nodes))[:, None])
        return replace(part, trees=[with_leaves(nodes, np.ravel(values).astype(float).tolist())])
    steps = [*part.transform, *_steps(model, model.transformer_)]
    if steps[:1] == [_EXP] and part.link is Link.IDENTITY and not part.members:
        return replace(part, link=Link.EXP, transform=steps[1:])
    return replace(part, transform=steps)


def _steps(model: Any, transformer: Any) -> Iterator[TransformStep]:
    """Those of a transformer's inverse."""
    kind = known_class(transformer, "sklearn", ("Pipeline", "FunctionTransformer", *_SCALERS))
    if kind == "Pipeline":
        for _, step in reversed(transformer.steps):
            yield from () if step in (None, "passthrough") else _steps(model, step)
    elif kind == "MinMaxScaler":
        yield TransformStep(Operation.SUBTRACT, transformer.min_.item())
        yield TransformStep(Operation.DIVIDE, transformer.scale_.item())
    elif kind in _SCALERS:
        scale, centre = transformer.scale_, getattr(transformer, "center_", None)
        centre = transformer.mean_ if getattr(transformer, "with_mean", False) else centre
        yield from _linear(1.0 if scale is None else scale.item(), 0.0 if centre is None else centre.item())
    elif kind and (found := _recognised(transformer)) is not None:
        yield from found
    else:
        raise unsupported(
            model,
            f"has a {full_name(transformer)} whose inverse is no exponential, square or linear function",
            "Convert its regressor_, and undo the transform on what the rules predict.",
        )


def _linear(factor: float, shift: float) -> list[TransformStep]:
    steps = [TransformStep(Operation.MULTIPLY, factor), TransformStep(Operation.ADD, shift)]
    return [step for step, idle in zip(steps, (1, 0), strict=True) if step.number != idle]


def _recognised(transformer: Any) -> list[TransformStep] | None:
    """A function is known by its values, from tiny to huge and of both signs, since it is often a lambda."""
    try:
        values = np.ravel(_inverse(transformer, _PROBES[:, None]))
        shift, far = np.ravel(_inverse(transformer, np.array([[0.0], [2.0**60]]))).tolist()
    except (ValueError, ArithmeticError):
        return None
    for steps in (*_USUAL_INVERSES, _linear((far - shift) / 2.0**60, shift)):
        ours = _PROBES
        with np.errstate(all="ignore"):
            for step in steps:
                ours = apply_step(step, ours)
        if np.allclose(values, ours, rtol=1e-11, atol=1e-14 * abs(shift) + 1e-15):
            return steps
    return None


def _inverse(transformer: Any, values: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return transformer.inverse_transform(values.copy())
