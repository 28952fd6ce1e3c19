"""What `RuleSet.predict` and `RuleSet.predict_proba` do."""

from typing import Any

from numpy.typing import NDArray

from treerules.model.ruleset import RuleSet
from treerules.runtime.predict import Outputs
from treerules.runtime.records import RecordReader
from treerules.tables.reading import read_for


def predict(rules: RuleSet, data: Any) -> NDArray[Any]:
    return _outputs(rules, data).predictions()


def predict_proba(rules: RuleSet, data: Any) -> NDArray[Any]:
    return _outputs(rules, data).probabilities()


def _outputs(rules: RuleSet, data: Any) -> Outputs:
    record = data[0] if type(data) is list and len(data) == 1 else data
    if type(record) is dict:
        inputs = rules.derived("record reader", lambda: RecordReader(rules)).read(record)
        if inputs:
            return Outputs(rules, inputs)
    return Outputs(rules, read_for(rules, data, as_stored=True))
