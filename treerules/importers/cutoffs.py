"""A threshold that keeps the model's labels, where the library rounds otherwise than the rules do.

A threshold is often picked from a model's own probabilities, so that some row lies exactly on it. Where
the two round differently, our probability for that row is as likely to fall just below it as just above.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from treerules.importers.foreign import ForeignModel
from treerules.importers.tracing import TracedModel
from treerules.model.links import Link
from treerules.model.members import fields_of_pool
from treerules.model.rules import Combine
from treerules.model.ruleset import RuleSet
from treerules.model.stages import Isotonic, Sigmoid
from treerules.util.errors import OptionError

_FLOAT32_STEP = 2.0**-23
_REACH = 100  # times the tolerance, since calibration can be steep


def with_safe_threshold(traced: TracedModel, foreign: ForeignModel, rules: RuleSet, data: Any) -> RuleSet:
    """The same rules, with each threshold moved within the rounding error if that keeps a row's label.

    `foreign` is the traced model with the user's threshold, if one was given.
    """
    given = rules.threshold
    if rules.combine is Combine.FIRST:
        return rules
    if data is None and _is_on_an_isotonic_table(foreign, given):
        raise OptionError(
            f"A row may lie exactly on the threshold {given!r}, and the isotonic calibration magnifies "
            "XGBoost's float32 rounding enough to change its label. Give the rows that the threshold and "
            "the calibration came from as data (--data)."
        )
    safe = _lowered(foreign, rules, is_reordered=traced.labels != rules.classes)
    if given is None or safe.threshold is None:
        return safe
    threshold = safe.threshold if data is None else _fitted_to_data(traced, rules, data, safe.threshold)
    if threshold == given:
        return safe if safe.threshold == given else replace(safe, threshold=given)
    note = (
        f"The threshold {given!r} was moved within the model's rounding, so that a row on it keeps its label."
    )
    return replace(safe, threshold=threshold, notes=(*rules.notes, note))


def _lowered(model: ForeignModel, rules: RuleSet, is_reordered: bool) -> RuleSet:
    """With each threshold that may be a row's own probability lowered by the most that rounding gives."""
    if any(member.threshold for member in _with_members(model) if member is not model):  # they vote
        members = [_lowered(*pair, is_reordered) for pair in zip(model.members, rules.models, strict=True)]
        rules = replace(rules, **fields_of_pool(members, model.weights))
    if not _may_be_picked(model):
        return rules
    assert model.threshold is not None
    if model.sums_in_float32:
        error = _float32_error(model, model.threshold)
    else:
        error = 1e-12 * model.threshold + 1e-15 if is_reordered or _rounds_differently(model) else 0.0
    return replace(rules, threshold=max(model.threshold - error, model.threshold / 2)) if error else rules


def _may_be_picked(model: ForeignModel) -> bool:
    """Whether its threshold looks like one of its probabilities. One that people choose has few digits."""
    threshold = model.threshold
    return threshold is not None and not model.threshold_is_tuned and float(f"{threshold:.4g}") != threshold


def _rounds_differently(model: ForeignModel) -> bool:
    """Whether our float64 probabilities can differ from the library's in their last bits.

    The libraries scale a score in another order, and several models together take `compile/portable.py`.
    """
    parts = list(_with_members(model))
    has_exponential = any(p.link is not Link.IDENTITY for p in parts) or Sigmoid in map(type, _curves(model))
    return any(part.scale != 1 for part in parts) or (bool(model.members) and has_exponential)


def _float32_error(model: ForeignModel, probability: float) -> float:
    """A generous bound on how far float32 takes the library's value of this probability from ours."""
    spread = probability * (1 - probability)
    score = max(1.0, abs(math.log(probability / (1 - probability)))) if spread else 0.0
    sigmoids = [curve for curve in _curves(model) if isinstance(curve, Sigmoid)]
    slope = max([1.0, *(abs(curve.slope) / (1 if curve.logit_margin else 4) for curve in sigmoids)])
    # Each tree rounds the sum by up to half a step, and those errors add up as a random walk does.
    of_the_sum = math.sqrt(len(model.trees)) * score * slope * spread
    # The first class gets 1 minus the other's probability, which is no finer for being small.
    return _FLOAT32_STEP * (of_the_sum + (min(2 * probability, 1) if model.positive else 1))


def _is_on_an_isotonic_table(model: ForeignModel, threshold: float | None) -> bool:
    """Whether a row may have the threshold as its probability, from a table on a float32 sum.

    Such a table can be as steep as it likes, so no margin is both safe and small.
    """
    tables = [curve for curve in _curves(model) if isinstance(curve, Isotonic)]
    if threshold is None or not (tables and model.sums_in_float32):
        return False
    own = threshold if model.positive else 1 - threshold
    is_level = not model.members and np.isclose(tables[0].probabilities, own, rtol=0, atol=1e-6).any()
    return bool(is_level) or _may_be_picked(model)


def _with_members(model: ForeignModel) -> Iterator[ForeignModel]:
    yield model
    for member in model.members:
        yield from _with_members(member)


def _curves(model: ForeignModel) -> list[Sigmoid | Isotonic]:
    return [calibrator.curve for part in _with_members(model) for calibrator in part.calibration]


def _fitted_to_data(traced: TracedModel, rules: RuleSet, data: Any, lowered: float) -> float:
    """The nearest threshold that gives each row of `data` the model's label."""
    from treerules.importers.model_rows import model_table
    from treerules.importers.native import answers_on

    native, given = answers_on(traced, data, rules), rules.threshold
    if native is None or native.probabilities is None or given is None:
        return lowered
    event, reach = rules.target.index_of(rules.positive), _REACH * native.tolerance
    theirs = native.probabilities[:, event]
    near = (np.abs(theirs - given) <= reach) & native.answered
    if not near.any():
        return lowered
    from treerules.runtime.predict import Outputs

    table = model_table(traced, data, rules).take(near).with_features(rules.used_features)
    ours = Outputs(rules, table).probabilities()[:, event]
    flagged = native.labels(rules)[near] == rules.positive
    low, high = ours[~flagged].max(initial=0.0), ours[flagged].min(initial=1.0)
    wanted = given if given in theirs else lowered  # once the row on it is found, it needs no margin
    moved = float(min(max(wanted, math.nextafter(low, 1)), high))
    return moved if low < high and abs(moved - given) <= reach else wanted
