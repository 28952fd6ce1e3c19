"""What every RuleSet must satisfy, whether it was learnt, converted, parsed or built by hand."""

import math
from collections.abc import Sequence
from itertools import chain, pairwise
from operator import le, lt
from typing import TYPE_CHECKING

from treerules.model.conditions import Ranges, simple_parts
from treerules.model.derived import check_derived
from treerules.model.links import LINKS, Link
from treerules.model.members import Pooling, count_members, pool_depth
from treerules.model.rules import Answers, Block, Combine, Rule
from treerules.model.stages import Isotonic, Operation, Sigmoid, TransformStep
from treerules.model.tree import TreeBlock
from treerules.util.errors import RuleError
from treerules.util.limits import MAX_KNOTS, MAX_MEDIAN_MODELS, MAX_MODEL_NESTING, MAX_MODELS

if TYPE_CHECKING:
    from treerules.model.ruleset import RuleSet

NO_LONE_SCORE = '`score for` suits a lone score. To name the class of a cut-off: `threshold 0.2 for "bad"`.'
SCORED_MODELS = "The trees of a `model` give scores: write `combine sum` or `combine mean`."
DEEP_MODELS = f"The limit is {MAX_MODEL_NESTING} models within models."
_MOST_STEPS = 20


class InvalidRules(RuleError):
    """A fault in the structure of a RuleSet. With its `subject`, the parser can show the line."""

    def __init__(self, message: str, subject: str | int = "") -> None:
        super().__init__(message)
        self.subject = subject
        """The keyword of a declaration, "outcome", or the index of a rule in its list."""


def validate(rules: "RuleSet") -> None:
    _check_schema(rules)
    for block in rules.lists:
        if not isinstance(block, TreeBlock):
            _check_lists(block, rules.blend)
    _check_policy(rules)
    if rules.members:
        _check_members(rules)
    else:
        _check_combination(rules)
    _require(
        sorted(rules.tie_order) == list(range(len(rules.classes))),
        "The order of ties names each class once.",
        "ties",
    )
    _check_threshold(rules)
    _check_stages(rules)
    for block in () if rules.members else rules.lists:
        _check_answers(rules, block.answers)


def check_shares(branches: Sequence[Rule], blend: bool) -> None:
    _require(blend, "Shares need the line `missing blend` at the top of the file.", 0)
    total = sum(rule.share or 0 for rule in branches)
    _require(0 < total < math.inf, "The shares of a list must add up to more than zero.", 0)
    features = set()
    for index, rule in enumerate(branches[:-1]):
        tests = list(simple_parts(rule.conditions))
        features.add(tests[0].feature)
        _require(
            len(tests) == len(features) == 1 and not tests[0].missing,
            "In a list with shares, each rule has one test, on one column, with no `missing`.",
            index,
        )


def _require(holds: object, message: str, subject: str | int = "") -> None:
    if not holds:
        raise InvalidRules(message, subject)


def _check_schema(rules: "RuleSet") -> None:
    classes = rules.classes
    _require(
        len(set(map(type, classes))) < 2 and classes == sorted(set(classes)),
        "The classes must be distinct, sorted, and all text, all integers or all booleans.",
    )
    _require(len(rules.schema) == len(rules.features), "Two features have the same name.")
    try:
        check_derived(rules.features)
    except RuleError as error:
        raise InvalidRules(str(error)) from None
    _require(rules.lists, "A model needs at least one list of rules.")
    for name, form in {(test.feature, type(test)) for test in rules.tests}:
        _require(name in rules.schema, f"A rule reads {name!r}, which is not one of the features.")
        kind = rules.schema[name].kind
        _require(
            kind.has_cuts == issubclass(form, Ranges), f"A test on {name!r} does not fit a {kind} feature."
        )
    for test in rules.tests:
        cuts = test.cuts if isinstance(test, Ranges) else ()
        if cuts and not (cuts[-1] < math.inf and (len(cuts) == 1 or all(map(lt, cuts, cuts[1:])))):
            raise InvalidRules(f"The thresholds of a test on {test.feature!r} must be rising numbers.")


def _check_lists(outer: Block, blend: bool) -> None:
    walk = () if outer.is_flat else outer.walk()
    for block in (outer, *(rule.outcome for _, rule in walk if isinstance(rule.outcome, Block))):
        _require(
            block.rules and not block.rules[-1].conditions and all(r.conditions for r in block.rules[:-1]),
            "Every list ends in a default, which is its only rule without conditions.",
        )
        if block.blends:
            check_shares(block.rules, blend)


def _check_combination(rules: "RuleSet") -> None:
    combine, classes, tree_class = rules.combine, len(rules.classes), rules.tree_class
    scored = combine in (Combine.MEAN, Combine.SUM)
    has_numbers = isinstance(rules.lists[0].answers.outcomes[0], float)
    _require(
        combine is not Combine.FIRST or len(rules.lists) == 1,
        "Say how the trees combine, as in `combine vote`.",
        "tree",
    )
    if tree_class:
        _require(
            scored
            and len(tree_class) == len(rules.lists)
            and set(tree_class) <= set(range(classes))
            and has_numbers,
            "With `tree for`, every tree names its class and gives numbers to sum or average.",
            "for",
        )
        even = combine is Combine.SUM or len({tree_class.count(index) for index in range(classes)}) == 1
        _require(even, "A mean needs as many trees for each class.", "for")
    is_margin = bool(scored and classes and not tree_class and has_numbers)
    if is_margin:
        _require(classes == 2, 'Give a score per class, as in ("a"=0.5), or write `tree for "a"`.', "outcome")
        _require(
            combine is Combine.SUM or rules.link is not Link.IDENTITY or rules.calibration,
            'A mean of probabilities names their classes, as in ("a"=0.5).',
            "outcome",
        )
    _require(rules.score_class == 1 or (rules.score_class == 0 and is_margin), NO_LONE_SCORE, "score")
    _require(
        not rules.blend or combine is Combine.MEAN, "Blending mixes scores: add `combine mean`.", "missing"
    )
    _require(
        classes or combine is not Combine.VOTE, "Numbers cannot be voted on: use `combine mean`.", "combine"
    )
    plain = rules.link is Link.IDENTITY and rules.scale == 1
    _require(scored or plain, "Only `combine sum` and `combine mean` take a link.", "link")
    scores = "margin" if is_margin else "classes" if classes else "value"
    allowed = sorted(link for link, function in LINKS.items() if scores in function.takes)
    _require(rules.link in allowed, f"For this target the link is one of {', '.join(allowed)}.", "link")
    _require(0 < rules.scale < math.inf, "The scale must be a finite number above zero.", "link")
    _require(not rules.base or combine is Combine.SUM, "Only `combine sum` has a base.", "base")
    _require(
        len(rules.base) in (0, rules.score_count) and all(map(math.isfinite, rules.base)),
        'The base has one finite number per score: 0.5 for one, ("a"=0.5, "b"=1) for several.',
        "base",
    )
    _require(rules.pooling is Pooling.MEAN, "There is no `model` to combine.", "combine")


def _check_members(rules: "RuleSet") -> None:
    members, pooling = rules.members, rules.pooling
    most = MAX_MEDIAN_MODELS if pooling is Pooling.MEDIAN else MAX_MODELS
    _require(len(members) <= most, f"The limit is {most:,} models in a {pooling}.", "model")
    _require(count_members(members) <= MAX_MODELS, f"The limit is {MAX_MODELS:,} models in all.", "model")
    _require(pool_depth(members) <= MAX_MODEL_NESTING, DEEP_MODELS, "model")
    _require(
        rules.combine is Combine.MEAN and sum(member.list_count for member in members) == len(rules.lists),
        "The models must share out all the lists, under `Combine.MEAN`.",
    )
    for subject, given in {
        "base": rules.base,
        "link": rules.link is not Link.IDENTITY or rules.scale != 1,
        "score": rules.score_class != 1,
        "for": rules.tree_class,
    }.items():
        _require(not given, f"`{subject}` belongs with the trees: move it into their `model`.", subject)
    _require(not rules.blend, "Models within a model do not blend.", "missing")
    weights = [member.weight for member in members]
    _require(
        min(weights) >= 0 and 0 < sum(weights) < math.inf,
        "Weights are finite and zero or more, and one must be above zero.",
        "model",
    )
    suits = Pooling.VOTE if rules.classes else Pooling.MEDIAN
    _require(pooling in (Pooling.MEAN, suits), f"For this target, combine by mean or {suits}.", "combine")
    for model in rules.models:
        _require(model.combine in (Combine.MEAN, Combine.SUM), SCORED_MODELS, "model")
        _require(
            pooling is Pooling.VOTE or (model.threshold is None and not model.boundary),
            "A mean reads no model's label, so its cut-off would do nothing. Move it out of the `model`.",
            "model",
        )


def check_curve(curve: Sigmoid | Isotonic) -> None:
    if isinstance(curve, Sigmoid):
        _require(math.isfinite(curve.slope) and math.isfinite(curve.intercept), "A sigmoid must be finite.")
        is_usable = not curve.logit_margin or 1e-16 <= curve.logit_margin < 0.5
        _require(is_usable, "The margin of a logit is from 1e-16 to below 0.5.")
        return
    values, shares = curve.values, curve.probabilities
    _require(0 < len(values) == len(shares) <= MAX_KNOTS, f"A table has from 1 to {MAX_KNOTS:,} knots.")
    _require(
        all(1e-300 < high - low < math.inf for low, high in pairwise(values)) and math.isfinite(values[0]),
        "The values left of the arrows must be finite, and rise from each to the next.",
    )
    _require(
        all(map(le, (0, *shares), (*shares, 1))),
        "The probabilities right of the arrows lie from 0 to 1, and never fall.",
    )


def check_step(step: TransformStep) -> None:
    operation, number = step
    if not operation.takes_number:
        _require(number is None, f"`{operation}` takes no number.")
        return
    _require(number is not None and math.isfinite(number), f"Write a number, as in `{operation} 2`.")
    _require(number or operation is not Operation.DIVIDE, "This divides by zero.")


def _check_stages(rules: "RuleSet") -> None:
    scored, classes = rules.combine in (Combine.MEAN, Combine.SUM), len(rules.classes)
    if rules.calibration:
        calibrated = [calibrator.class_index for calibrator in rules.calibration]
        _require(classes > 1, "Only the probabilities of two or more classes are calibrated.", "calibrate")
        _require(scored, "Calibration needs `combine mean` or `combine sum`.", "calibrate")
        _require(rules.link is not Link.STEP, "A step is no score to calibrate.", "calibrate")
        _require(
            calibrated in ([[0], [1]] if classes == 2 else [list(range(classes))]),
            'Calibrate one of two classes, or each of more, as in `calibrate for "a"`.',
            "calibrate",
        )
        _require(
            rules.score_count > 1 or calibrated == [rules.score_class],
            "A lone score is calibrated for its own class, which `score for` names.",
            "calibrate",
        )
    if rules.transform:
        _require(not classes, "Only a predicted number is transformed.", "transform")
        _require(scored, "A transform needs `combine mean` or `combine sum`.", "transform")
        _require(len(rules.transform) <= _MOST_STEPS, f"The limit is {_MOST_STEPS} steps.", "transform")
    if rules.boundary:
        _require(
            rules.score_count < classes and math.isfinite(rules.boundary),
            "A boundary is a finite number, for a lone score between two classes.",
            "boundary",
        )
        _require(
            rules.threshold is None and not rules.calibration,
            "With a threshold or a calibration the probability decides, so a boundary would do nothing.",
            "boundary",
        )
    if rules.class_weights:
        _check_class_weights(rules)
    for calibrator in rules.calibration:
        check_curve(calibrator.curve)
    for step in rules.transform:
        check_step(step)


def _check_class_weights(rules: "RuleSet") -> None:
    weights, averaged = rules.class_weights, rules.combine in (Combine.VOTE, Combine.MEAN)
    _require(
        len(rules.classes) > 2,
        "Class weights are for three classes or more. Two take a `threshold`.",
        "class_weight",
    )
    _require(
        averaged and rules.link is Link.IDENTITY and not rules.is_staged,
        "Class weights need `combine vote` or `combine mean`, with no link, calibration or `model`.",
        "class_weight",
    )
    _require(
        len(weights) == len(rules.classes) and all(1e-100 <= weight <= 1e100 for weight in weights),
        "Give every class a weight above zero, from 1e-100 to 1e100.",
        "class_weight",
    )


def _check_policy(rules: "RuleSet") -> None:
    if len(rules.lists) > 1 and not rules.terms:
        _require(
            not (rules.has_names or rules.reasons),
            "Only the rules of a single list or a scorecard take names and `because`.",
        )
    is_plain_sum = rules.combine is Combine.SUM and rules.link is Link.IDENTITY and not rules.is_staged
    _require(
        rules.combine is Combine.FIRST or (is_plain_sum and not rules.classes) or not rules.answers_missing,
        "`missing` is an answer of a single list, or of a sum of numbers with no link.",
        "missing answer",
    )


def _check_threshold(rules: "RuleSet") -> None:
    if rules.threshold is None:
        return
    _require(len(rules.classes) == 2, "A threshold needs a target of two classes.", "threshold")
    _require(rules.positive in rules.classes, "The threshold's class is not one of the classes.", "threshold")
    _require(0 < rules.threshold <= 1, "A threshold is a probability: above 0, and at most 1.", "threshold")


def _check_answers(rules: "RuleSet", answers: Answers) -> None:
    ids, outcomes = set(answers.ids), set(answers.outcomes)
    _require(None not in ids and len(ids) == len(answers.ids), "Each rule of a list needs an id of its own.")
    classes = len(rules.classes)
    outcomes.discard(None)
    if rules.has_labels:
        _require(
            outcomes <= set(rules.classes), "A rule answers with a label that is not one of the classes."
        )
    else:
        vectors = isinstance(rules.lists[0].answers.outcomes[0], tuple)
        _require(
            all(issubclass(form, tuple if vectors else float) for form in set(map(type, outcomes)))
            and (not vectors or set(map(len, outcomes)) == {classes})
            and all(map(math.isfinite, chain.from_iterable(outcomes) if vectors else outcomes)),
            "Every rule must give one finite number, or every rule one for each class.",
        )
    counts = {support.counts for support in answers.supports if support and support.counts is not None}
    _require(
        set(map(len, counts)) <= {classes}
        and all(0 <= n < math.inf for n in set(chain.from_iterable(counts))),
        "A rule's counts are one for each class, finite, and zero or more.",
    )
