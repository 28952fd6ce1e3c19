"""A slow, obvious reading of the rules, which shares no code with lowering or the kernels."""

import math

from treerules.model.conditions import holds
from treerules.model.rules import Block


def fire(rules, block, row):
    """The rule that a row takes (None if it blends several) and the scores that gives."""
    while True:
        first = block.rules[0]
        if block.blends and first.conditions and row[first.conditions[0].feature] is None:
            return None, _mix(rules, block.rules, row)
        rule = next(rule for rule in block.rules if all(holds(test, row) for test in rule.conditions))
        if not isinstance(rule.outcome, Block):
            return rule, rules.scores_of(rule)
        block = rule.outcome


def _mix(rules, branches, row):
    total = sum(rule.share or 0 for rule in branches)
    parts = []
    for rule in branches:
        scores = (
            fire(rules, rule.outcome, row)[1] if isinstance(rule.outcome, Block) else rules.scores_of(rule)
        )
        parts.append([score * (rule.share or 0) / total for score in scores])
    return [sum(column) for column in zip(*parts, strict=True)]


def scores(rules, row):
    totals = list(rules.base or [0.0] * rules.score_count)
    for place, block in enumerate(rules.lists):
        for offset, score in enumerate(
            fire(rules, block, row)[1], rules.tree_class[place] if rules.tree_class else 0
        ):
            totals[offset] += score
    return [total / rules.divisor for total in totals]


def linked(rules, row):
    z = [rules.scale * score for score in scores(rules, row)]
    if rules.link == "softmax":
        powers = [math.exp(value - max(z)) for value in z]
        return [power / sum(powers) for power in powers]
    link = {
        "identity": lambda value: value,
        "logistic": lambda value: 0.5 + 0.5 * math.tanh(value / 2),
        "exp": math.exp,
        "softplus": lambda value: math.log1p(math.exp(value)),
        "square": lambda value: value * abs(value),
        "step": lambda value: float(value > 0),
    }[rules.link]
    return [link(value) for value in z]


def predict(rules, row):
    if rules.combine == "first":
        return fire(rules, rules.lists[0], row)[0].outcome
    if not rules.is_classifier:
        return linked(rules, row)[0]
    if rules.threshold is not None:
        positive = rules.classes.index(rules.positive)
        return rules.classes[
            positive if predict_proba(rules, row)[positive] >= rules.threshold else 1 - positive
        ]
    totals = scores(rules, row)
    if len(totals) < len(rules.classes):
        totals.insert(1 - rules.score_class, 0.0)
    return rules.classes[max(rules.tie_order, key=totals.__getitem__)]


def predict_proba(rules, row):
    shares = linked(rules, row)
    if len(shares) < len(rules.classes):
        shares.insert(1 - rules.score_class, 1 - shares[0])
    return shares
