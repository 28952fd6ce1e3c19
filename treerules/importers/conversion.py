"""`convert`: trace a model, write its rules, and check them against it."""

from collections.abc import Sequence
from typing import Any

from treerules.importers import files, pipelines
from treerules.importers.assemble import assemble
from treerules.importers.tracing import trace
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Label
from treerules.model.validation import InvalidRules
from treerules.util.allocation import bulk_allocation
from treerules.util.errors import ConversionError, OptionError


def convert(
    model: Any,
    *,
    features: Sequence[str] | None = None,
    classes: Sequence[Label] | None = None,
    target: str | None = None,
    dummies: Sequence[str] = (),
    data: Any = None,
    missing: float | None = None,
    allow_pickle: bool = False,
) -> RuleSet:
    """Rules that answer as a fitted model does. What cannot be converted exactly is refused.

    Args:
        model: A scikit-learn, XGBoost or LightGBM model, a pipeline or search that ends in one,
            or the path of a saved model.
        features: Names for the columns that the model is given, in their order.
        classes: Names for the model's classes, in its order.
        target: The name of what it predicts.
        dummies: The columns that `pandas.get_dummies` replaced. The rules then read these.
        data: Some rows as the rules will read them. They supply the names and types that a model does
            not store, such as which columns are booleans, and the conversion is checked on them too.
        missing: For XGBoost boosters and files, the number that stood for a missing value in training.
        allow_pickle: Whether the file may be a pickle, which runs code when it is opened.
    """
    originals = [dummies] if isinstance(dummies, str) else list(dummies)
    with bulk_allocation(), files.opened(model, allow_pickle, missing) as fitted:
        if (own_rules := pipelines.rules_of(fitted)) is not None:
            if originals or any(option is not None for option in (features, classes, target)):
                raise OptionError(
                    "This model is rules already, so it takes no options. Edit its text instead."
                )
            return own_rules
        traced = trace(fitted, data, target, features, classes, originals, missing)
        try:
            rules, trees = assemble(traced, target)
        except InvalidRules as error:
            raise ConversionError(f"The model is damaged, so it gives no valid rules. {error}") from None
        # A library's own file converts without its library, so only `data` makes it load one.
        if traced.model is not traced.foreign or data is not None:
            from treerules.importers.selfcheck import check_conversion

            check_conversion(traced, trees, rules, data)
        return rules
