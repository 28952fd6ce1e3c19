"""What differs between two models apart from their rules: thresholds, links, calibrations and weights."""

from hashlib import sha256
from typing import Any

from treerules.audit.diff.result import Setting
from treerules.language.literals import write_value
from treerules.model.rules import Combine
from treerules.model.ruleset import RuleSet
from treerules.model.stages import Isotonic, Sigmoid
from treerules.targets.text.stages import write_curve, write_transform


def changed_settings(old: RuleSet, new: RuleSet) -> tuple[Setting, ...]:
    """Those that bear on the answers, and that both models have."""
    uses_probabilities = any(rules.threshold is not None or rules.calibration for rules in (old, new))
    scorecards = bool(old.terms and new.terms)

    def stated(rules: RuleSet) -> dict[str, Any]:
        found: dict[str, Any] = {"threshold": rules.threshold}
        if rules.threshold is not None:
            found["positive class"] = rules.positive
        if rules.score_count < len(rules.classes):
            found["score class"] = rules.classes[rules.score_class]
        # Without a threshold, labels are decided before the link.
        if (uses_probabilities and rules.combine is not Combine.FIRST) or (
            scorecards and not rules.is_classifier
        ):
            found["link"] = _link(rules)
        found |= _stage_settings(rules)
        return found | ({"base": sum(rules.base, 0.0)} if scorecards else {})

    before, after = stated(old), stated(new)
    return tuple(
        Setting(name, was, after[name]) for name, was in before.items() if after.get(name, was) != was
    )


def _stage_settings(rules: RuleSet, name: str = "") -> dict[str, Any]:
    """`name` numbers a model within the whole, whose base, link and threshold are then given too."""
    labels = list(map(write_value, rules.classes))
    curves = (f"{_brief(curve)} for {labels[index]}" for index, curve in rules.calibration)
    found: dict[str, Any] = {
        "calibration": "; ".join(curves).replace('"', "'") or None,
        "transform": write_transform(rules) or None,
        "boundary": rules.boundary,
        "class weighting": ", ".join(map(repr, rules.class_weights)) or None,
    }
    if rules.members:
        found["pooling"] = str(rules.pooling)
        found["weighting"] = ", ".join(repr(member.weight) for member in rules.members)
    if name:
        found["base"] = ", ".join(map(repr, rules.base)) or None
        found["link"] = _link(rules)
        found["threshold"] = rules.threshold
        found = {f"{setting} of model {name}": value for setting, value in found.items()}
    for number, model in enumerate(rules.models, 1):
        found |= _stage_settings(model, f"{name}.{number}".lstrip("."))
    return found


def _link(rules: RuleSet) -> str:
    return rules.link + f" scale {rules.scale!r}" * (rules.scale != 1)


def _brief(curve: Sigmoid | Isotonic) -> str:
    if isinstance(curve, Sigmoid):
        return write_curve(curve)
    digest = sha256(write_curve(curve).encode()).hexdigest()[:8]
    return f"isotonic ({len(curve.values):,} knots, hash {digest})"
