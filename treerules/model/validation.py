"""What every RuleSet must satisfy, whether it was learnt, converted, parsed or built by hand."""

import math
from collections.abc import Sequence
from itertools import chain
from operator import lt
from typing import TYPE_CHECKING

from treerules.model.conditions import Ranges, simple_parts
from treerules.model.links import LINKS, Link
from treerules.model.rules import Answers, Block, Combine, Rule
from treerules.model.tree import TreeBlock
from treerules.util.errors import RuleError

if TYPE_CHECKING:
    from treerules.model.ruleset import RuleSet

NO_LONE_SCORE = '`score for` suits a lone score. To name the class of a cut-off: `threshold 0.2 for "bad"`.'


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
    _check_combination(rules)
    _check_threshold(rules)
    for block in rules.lists:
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
    _require(rules.lists, "A model needs at least one list of rules.")
    for name, form in {(test.feature, type(test)) for test in rules.tests}:
        _require(name in rules.schema, f"A rule reads {name!r}, which is not one of the features.")
        kind = rules.schema[name].kind
        _require(kind.has_cuts == (form is Ranges), f"A test on {name!r} does not fit a {kind} feature.")
    for test in rules.tests:
        if isinstance(test, Ranges) and not all(map(lt, test.cuts, (*test.cuts[1:], math.inf))):
            raise InvalidRules(f"The thresholds of a test on {test.feature!r} must be rising numbers.")


def _check_lists(outer: Block, blend: bool) -> None:
    for block in (outer, *(rule.outcome for _, rule in outer.walk() if isinstance(rule.outcome, Block))):
        _require(
            block.rules and not block.rules[-1].conditions and all(r.conditions for r in block.rules[:-1]),
            "Every list ends in a default, which is its only rule without conditions.",
        )
        if block.blends:
            check_shares(block.rules, blend)


def _check_combination(rules: "RuleSet") -> None:
    combine, classes, fed = rules.combine, len(rules.classes), rules.tree_class
    scored = combine in (Combine.MEAN, Combine.SUM)
    _require(
        combine is not Combine.FIRST or len(rules.lists) == 1,
        "Say how the trees combine, as in `combine vote`.",
        "tree",
    )
    if fed:
        _require(
            scored
            and len(fed) == len(rules.lists)
            and set(fed) <= set(range(classes))
            and isinstance(rules.lists[0].answers.outcomes[0], float),
            "With `tree for`, every tree names its class and gives numbers to sum or average.",
            "for",
        )
        even = combine is Combine.SUM or len({fed.count(index) for index in range(classes)}) == 1
        _require(even, "A mean needs as many trees for each class.", "for")
    is_margin = bool(scored and classes and not fed and isinstance(rules.lists[0].answers.outcomes[0], float))
    if is_margin:
        _require(classes == 2, 'Give a score per class, as in ("a"=0.5), or write `tree for "a"`.', "outcome")
        _require(
            combine is Combine.SUM or rules.link is not Link.IDENTITY,
            'A mean of probabilities names their classes, as in ("a"=0.5).',
            "outcome",
        )
    _require(
        rules.score_class == 1 or (rules.score_class == 0 and is_margin),
        NO_LONE_SCORE,
        "score",
    )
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
    _require(
        sorted(rules.tie_order) == list(range(classes)), "The order of ties names each class once.", "ties"
    )


def _check_threshold(rules: "RuleSet") -> None:
    if rules.threshold is None:
        return
    _require(len(rules.classes) == 2, "A threshold needs a target of two classes.", "threshold")
    _require(rules.positive in rules.classes, "The threshold's class is not one of the classes.", "threshold")
    _require(0 < rules.threshold <= 1, "A threshold is a probability: above 0, and at most 1.", "threshold")


def _check_answers(rules: "RuleSet", answers: Answers) -> None:
    ids, outcomes, supports = map(set, answers)
    _require(None not in ids and len(ids) == len(answers.ids), "Each rule of a list needs an id of its own.")
    classes = len(rules.classes)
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
    counts = [support.counts for support in supports if support and support.counts is not None]
    _require(
        set(map(len, counts)) <= {classes}
        and all(0 <= n < math.inf for n in set(chain.from_iterable(counts))),
        "A rule's counts are one for each class, finite, and zero or more.",
    )
