"""What `RuleSet.predict` and `RuleSet.predict_proba` do."""

from typing import Any

from numpy.typing import NDArray

from treerules.api.frames import in_its_engine
from treerules.model.ruleset import RuleSet
from treerules.runtime.predict import Outputs
from treerules.runtime.records import RecordReader
from treerules.tables.reading import read_for
from treerules.util.date_format import DateFormat, dates_written_as


def predict(rules: RuleSet, data: Any, date_format: DateFormat = None) -> NDArray[Any]:
    return _outputs(rules, data, date_format).predictions()


def predict_proba(rules: RuleSet, data: Any, date_format: DateFormat = None) -> NDArray[Any]:
    return _outputs(rules, data, date_format).probabilities()


def _outputs(rules: RuleSet, data: Any, date_format: DateFormat = None) -> Outputs:
    if date_format is not None:
        with dates_written_as(date_format):
            return _outputs(rules, data)
    record = data[0] if type(data) is list and len(data) == 1 else data
    if type(record) is dict:
        inputs = rules.cached("record reader", lambda: RecordReader(rules)).read(record)
        if inputs:
            return Outputs(rules, inputs)
    return Outputs(rules, read_for(rules, in_its_engine(data), as_stored=True))
