"""`convert`: trace a model, write its rules, and check them against it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from treerules.importers import files, pipelines
from treerules.importers.assemble import assemble
from treerules.importers.cutoffs import with_safe_threshold
from treerules.importers.tracing import TracedModel, trace
from treerules.model.cutoff import event_index, with_threshold
from treerules.model.links import Link
from treerules.model.rules import Combine
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Feature, Label
from treerules.model.validation import InvalidRules
from treerules.util.allocation import bulk_allocation
from treerules.util.errors import ConversionError, OptionError
from treerules.util.files import display_name, read_text
from treerules.util.remote_table import ROWS_TO_CONVERT_ON, RemoteTable


def convert(
    model: Any,
    *,
    features: Sequence[str] | None = None,
    classes: Sequence[Label] | None = None,
    target: str | None = None,
    dummies: Sequence[str] = (),
    derive: Mapping[str, str] | None = None,
    data: Any = None,
    missing: float | None = None,
    threshold: float | None = None,
    positive: Label | None = None,
    allow_pickle: bool = False,
) -> RuleSet:
    """Rules that answer as a fitted model does. What cannot be converted exactly is refused.

    Args:
        model: A scikit-learn, XGBoost, LightGBM or CatBoost model, a pipeline or search that ends in one,
            or the path of a saved model. Rules, or a .rules file, can be given a `threshold`.
        features: Names for the columns that the model is given, in their order.
        classes: Names for the model's classes, in its order.
        target: The name of what it predicts.
        dummies: The columns that `pandas.get_dummies` replaced. The rules then read these.
        derive: The formula of each column that was computed before the model, as in
            `{"dti": "debt / income"}`. The rules then read the raw columns.
        data: Some rows as the rules will read them. They supply the names and types that a model does
            not store, such as which columns are booleans, and the conversion is checked on them too.
        missing: For XGBoost boosters and files, the number that stood for a missing value in training.
        threshold: For two classes, the probability from which the rules predict `positive`.
        positive: The event. By default it is 1 or true, or else the rarer class if the model has counts.
        allow_pickle: Whether the file may be a pickle, which runs code when it is opened.
    """
    originals = [dummies] if isinstance(dummies, str) else list(dummies)
    if isinstance(model, str | os.PathLike) and os.fspath(model).endswith(".rules"):
        from treerules.language.parser import load

        model = load(model)
    elif isinstance(model, str | os.PathLike) and os.fspath(model).lower().endswith(".sql"):
        from treerules.importers.sql.reader import from_sql

        model, target = from_sql(read_text(model), data=data, target=target, name=display_name(model)), None
    with bulk_allocation(), files.opened(model, allow_pickle, missing) as fitted:
        if (own_rules := pipelines.rules_of(fitted)) is not None:
            if originals or derive or any(option is not None for option in (features, classes, target)):
                raise OptionError(
                    "This model is rules already, so it takes no options but a threshold. "
                    "Edit its text instead."
                )
            return _with_cutoff(own_rules, threshold, positive)
        if isinstance(data, RemoteTable):
            data = data.head(ROWS_TO_CONVERT_ON)
        derived: Sequence[Feature] = ()
        if derive:
            from treerules.importers import derivation

            derived, data = derivation.derived_features(derive, data)
        rules = _checked_rules(
            trace(fitted, data, target, features, classes, originals, missing, derived=derived),
            data,
            target,
            threshold,
            positive,
        )
        return derivation.with_derived(rules, derived, derive) if derive else rules


def _checked_rules(
    traced: TracedModel, data: Any, target: str | None, threshold: float | None, positive: Label | None
) -> RuleSet:
    try:
        rules, trees = assemble(traced, target)
    except InvalidRules as error:
        raise ConversionError(f"The model is damaged, so it gives no valid rules. {error}") from None
    uncut, rules = rules, _with_cutoff(rules, threshold, positive)
    cut = traced.foreign
    if threshold is not None:
        event = traced.labels.index(rules.positive)  # type: ignore[arg-type]
        cut = cut.with_threshold(float(threshold), event)
        if cut.scored_trees:
            rules, trees = assemble(replace(traced, foreign=cut), target)
    rules = with_safe_threshold(traced, cut, rules, data)
    # A library's own file converts without its library, so only `data` makes it load one.
    if traced.model is not traced.foreign or data is not None:
        from treerules.importers.selfcheck import check_conversion

        # A hard vote gives only labels, which say nothing of another cut-off.
        is_vote = rules.combine is Combine.VOTE or rules.pooling == "vote"
        check_conversion(traced, trees, uncut if is_vote else rules, data)
    if data is None:
        return rules
    from treerules.importers.whole_columns import with_whole_features

    return with_whole_features(traced, rules, data)


def _with_cutoff(rules: RuleSet, threshold: float | None, positive: Label | None) -> RuleSet:
    if threshold is None:
        if positive is not None:
            raise OptionError("positive names the class that a threshold is for. Give a threshold too.")
        return rules
    if not 0 < threshold < 1:
        raise OptionError(f"threshold must be between 0 and 1, as 0.02 is for 2%, and not {threshold!r}.")
    if len(rules.classes) != 2:
        raise OptionError("threshold needs a model of two classes.")
    is_raw = rules.link is Link.IDENTITY and rules.combine is Combine.SUM and not rules.calibration
    if rules.link is Link.STEP or is_raw:
        raise OptionError("This model gives scores and no probabilities, so it can take no threshold.")
    return with_threshold(rules, threshold, rules.classes[event_index(rules, positive)])
