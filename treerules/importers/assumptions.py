"""What a model does not store, and a sample of data would show.

The conversion assumes the usual case. Where the model's splits speak against that, it asks for data.
"""

import math

from treerules.core.conditions import Ranges, is_always, is_never
from treerules.core.errors import OptionError
from treerules.importers.assemble import Folded
from treerules.importers.columns import not_a_dummy
from treerules.importers.inputs import Input
from treerules.importers.steps import TO_FLOAT32


def require_true_dummies(names: list[str], entries: list[Input], inputs: list[Input], folded: Folded) -> None:
    """A split on a dummy tells 0 from 1. One that does not is on a column such as `job_years`."""
    dummies = {id(one.steps[0]): name for name, one in zip(names, entries, strict=True) if one.steps}
    for place, tests in folded.items():
        one = inputs[place]
        name = dummies.get(id(one.steps[0])) if one.steps else None
        if name and any(is_always(test) or is_never(test) for test in tests.values()):
            raise not_a_dummy(name, one.column.name)


def require_float64_scaling(inputs: list[Input], in_float32: list[Input], folded: Folded) -> None:
    """A scaler computes in the type of its input, and StandardScaler keeps no record of that type.

    The difference is one rounding, but XGBoost's thresholds are scaled training values, so real rows
    lie on them. That also betrays the type: float32 arithmetic reaches all the thresholds that it made.
    """
    only_in_float32 = only_in_float64 = 0
    for place, tests in folded.items():
        single, double = in_float32[place], inputs[place]
        if single.column.float32 and not double.column.float32 and not double.is_encoded:
            cuts = [cut for test in tests for cut in test.cuts]
            points = [Ranges("", False, (cut, math.nextafter(cut, math.inf))) for cut in cuts]
            in_float64 = TO_FLOAT32.back(double.back(points), double.feature)
            for first, second in zip(single.back(points), in_float64, strict=True):
                reached = first.on_present() is None, second.on_present() is None
                only_in_float32 += reached == (True, False)
                only_in_float64 += reached == (False, True)
    # With float64 data the first count is about the second, or less.
    if only_in_float32 >= 8 + 4 * only_in_float64:
        raise OptionError(
            "The pipeline seems to have been fitted on float32 columns, which its scaler rounds differently. "
            "Give some of the training rows, with their types, as data (--data, from a Parquet file)."
        )
