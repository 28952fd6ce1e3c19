"""Scorecards for `fit` and `compact`: as a RuleSet, with given rules on top, counts, notes and a cut-off."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from treerules.learn.first_rules import joined_features, on_shared_features
from treerules.learn.limits import Limits
from treerules.learn.problem import Problem
from treerules.learn.requirements import with_cutoff
from treerules.learn.scorecard.learner import Scorecard, learn_scorecard
from treerules.learn.training import Training, tell
from treerules.model.conditions import Ranges, Surrogates, simple_parts
from treerules.model.cutoff import with_threshold
from treerules.model.links import Link
from treerules.model.rules import Block, Combine, Rule
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Feature
from treerules.model.scorecard import term_lists
from treerules.runtime.counting import recount
from treerules.runtime.predict import Outputs
from treerules.tables.reading import read_for
from treerules.util.errors import OptionError

_LINKS = {0: Link.IDENTITY, 2: Link.LOGISTIC}  # by the number of classes
_MOST_RULES, _MOST_CONDITIONS = 100, 300


def scorecard(
    training: Training,
    limits: Limits,
    features: Sequence[Feature] | None = None,
    imitates: bool = False,
) -> RuleSet:
    """A short sum of rules. The limits are of the part that is learnt."""
    _check(training, limits)
    training = _with_weights_as_threshold(training)
    wanted, table, first = training.wanted, training.table, training.first and training.first.rules
    positive = wanted.event
    scored = first.score_class if first else positive
    monotone = {name: sign if scored == positive else -sign for name, sign in wanted.monotone.items()}
    features, offsets = training.features if features is None else features, np.zeros(table.rows)
    if first and training.first:
        _check_first(first, training, monotone)
        offsets = Outputs(first, training.first.table).scores()[:, 0] - sum(first.base)
    card = learn_scorecard(
        replace(training, first=None),
        max_conditions=limits.max_conditions,
        max_rules=limits.max_rules,
        min_leaf=limits.min_leaf,
        monotone=monotone,
        positive=scored,
        offsets=offsets,
        features=features,
        seed=limits.seed,
    )
    terms = [Rule(conditions, points) for conditions, points in card.terms]
    rules = RuleSet(
        training.target,
        tuple(features),
        term_lists(terms) or (Block([Rule((), 0.0)]).numbered(),),
        Combine.SUM,
        base=(card.base,),
        link=_LINKS[len(training.target.classes)],
        score_class=scored,
    )
    rules = training.real_rules(rules)
    if first:
        first, rules = on_shared_features(first, rules)
        terms = [*first.terms, *(term._replace(id=None) for term in rules.terms)]
        rules = replace(rules, features=joined_features(first, rules), lists=term_lists(terms))
    table = read_for(rules, training.real_table)
    rules = recount(rules, table, training.outcomes)
    held_out = card.held_out
    if wanted.has_cutoff:
        rules = with_cutoff(
            rules, wanted, Outputs(rules, table).probabilities()[:, positive], training.weights
        )
        if held_out.rankings and rules.threshold is not None and not imitates:
            held_out = held_out.at_threshold(int(scored == positive), rules.threshold)
    notes = _notes(card._replace(held_out=held_out), training, imitates)
    tell(notes)
    return replace(rules, notes=(*training.notes, *notes))


def _with_weights_as_threshold(training: Training) -> Training:
    """Class weights only move the cut-off, unless the user has set one."""
    wanted, factors = training.wanted, training.class_factors
    if factors is not None and len(factors) == 2 and not wanted.has_cutoff:
        wanted = replace(wanted, threshold=wanted.threshold_for(factors))
    return replace(training.without_class_weights(), wanted=wanted)


def distilled(problem: Problem, limits: Limits) -> RuleSet:
    """A scorecard on a model's columns. One that imitates the model fits its probabilities, if it has any."""
    training, original = _with_weights_as_threshold(problem.training), problem.original
    assert original is not None
    if problem.imitates and len(original.classes) == 2 and original.has_probabilities:
        training = replace(training, outcomes=Outputs(original, training.table).probabilities()[:, 1])
    rules = scorecard(training, limits, problem.features, problem.imitates)
    if rules.threshold is None and original.threshold is not None:
        return with_threshold(rules, original.threshold, original.positive)
    if rules.threshold is None and original.boundary:
        shares = Outputs(original, np.full((1, 1), original.boundary * original.divisor)).probabilities()
        return with_threshold(rules, shares[0, original.score_class], original.classes[original.score_class])
    return rules


def _check(training: Training, limits: Limits) -> None:
    if (classes := len(training.target.classes)) not in _LINKS:
        raise OptionError(
            f"A scorecard is for two classes or a number, and this target has {classes:,} "
            f"class{'' if classes == 1 else 'es'}. Use a tree or a list, or task regression."
        )
    if limits.penalty is not None:
        raise OptionError("penalty sizes a list. Limit a scorecard with max_conditions or max_rules.")
    if (limits.max_rules or 0) > _MOST_RULES or (limits.max_conditions or 0) > _MOST_CONDITIONS:
        raise OptionError(
            f"A scorecard has at most {_MOST_RULES} rules and {_MOST_CONDITIONS} conditions. Ask for fewer."
        )


def _check_first(first: RuleSet, training: Training, monotone: Mapping[str, int]) -> None:
    if not first.terms:
        raise OptionError("For a scorecard, first takes a scorecard: rules that end in `then add 1.5`.")
    classes = training.target.classes
    if first.target.classes != classes or first.link is not _LINKS[len(classes)] or first.scale != 1:
        needed = (
            f"the classes {classes[0]!r} and {classes[1]!r} and `link logistic`" if classes else "no link"
        )
        raise OptionError(f"The first rules do not score this target. They need {needed}, and no scale.")
    if first.is_staged:
        raise OptionError("Take `calibrate`, `transform` and `boundary` out of the first rules.")
    for term in first.terms:
        for condition in term.conditions:
            for test in simple_parts([condition]):
                if not isinstance(test, Ranges) or not test.cuts or test.feature not in monotone:
                    continue
                rise = (-1 if test.starts else 1) * monotone[test.feature] * first.scores_of(term)[0]
                if rise < 0 or len(test.cuts) > 1 or isinstance(condition, Surrogates):
                    raise OptionError(
                        f"Rule {term.id} of the first rules goes against monotone in {test.feature!r}. "
                        "Change the rule, or leave that column free."
                    )


def _notes(card: Scorecard, training: Training, imitates: bool) -> list[str]:
    held_out, notes = card.held_out, []
    if training.first:
        notes.append("The first rules were given, with their points. The base and the others were learnt.")
    if not card.terms:
        notes.append("No rule within the limits beat chance. Try more rows, other columns or wider limits.")
    if imitates and held_out.scores:
        held_out = held_out._replace(scores={"agreement_r2": held_out.scores["r2"]}, rankings=[])
    elif held_out.rankings:  # R² says little of two classes
        held_out = held_out._replace(scores={k: score for k, score in held_out.scores.items() if k != "r2"})
    return [*notes, held_out.note(training.weights is not None, card.scored, training.table.rows)]
