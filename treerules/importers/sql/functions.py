"""The part of the translator that takes SQL's functions, casts and dates."""

from datetime import datetime
from functools import partial
from typing import Any

from sqlglot import exp

from treerules.importers.sql import operations as ops
from treerules.importers.sql.forms import NULL, Arm, Cases, Constant, Term, Total, Unsupported, Value
from treerules.importers.sql.idioms import spelling
from treerules.importers.sql.operations import Plain, per_arm
from treerules.importers.sql.predicates import PredicateTranslator
from treerules.model.schema import Kind

_TYPE = exp.DataType.Type
_DAYS_IN = {"DAY": 1, "WEEK": 7}
_PARTS = {part.upper(): part for part in ("year", "month", "day", "hour")}
_PARTS |= {"DAYOFMONTH": "day", "ISODOW": "weekday", "DAYOFWEEKISO": "weekday"}


class FunctionTranslator(PredicateTranslator):
    def _on_abs(self, node: Any) -> Value:
        return per_arm(ops.absolute, [self.value(node.this)])

    def _on_coalesce(self, node: Any) -> Value:
        return per_arm(ops.coalesce, list(map(self.value, [node.this, *node.expressions])), strict=False)

    def _on_least(self, node: Any) -> Value:
        if not self.engine.name:
            raise Unsupported("Some engines skip a NULL here and others do not. Give the dialect.")
        values = list(map(self.value, [node.this, *node.expressions]))
        return per_arm(
            partial(ops.extreme, node.key, bool(node.args.get("ignore_nulls"))), values, strict=False
        )

    _on_greatest = _on_least

    def _on_nullif(self, node: Any) -> Value:
        value = self.value(node.this)
        return Cases([Arm(self.compared("=", value, node.expression), NULL)], value)

    def _on_cast(self, node: Any) -> Value:
        to = node.to
        if to.is_type(_TYPE.DATE):
            return self.date_part("date", self.typed(node.this, Kind.TIMESTAMP))
        if to.this in exp.DataType.TEMPORAL_TYPES and not to.is_type(_TYPE.TIME, _TYPE.TIMETZ):
            return self.typed(node.this, Kind.TIMESTAMP)
        value = self.value(node.this)
        single = to.is_type(_TYPE.FLOAT) and self.engine.name not in ("sqlite", "tsql", "snowflake")
        if to.is_type(_TYPE.DOUBLE, _TYPE.FLOAT) and not single:
            floats = self.typed(node.this, Kind.NUMBER)
            return floats if isinstance(floats, Total) else per_arm(self.as_number, [floats])
        if isinstance(value, Total) and to.is_type(_TYPE.INT, _TYPE.BIGINT):  # whole terms have a whole sum
            return Total([per_arm(partial(self._cast, to), [part]) for part in value.parts])
        return per_arm(partial(self._cast, to), [value])

    def _cast(self, to: Any, value: Plain) -> Value:
        """Only a cast that changes no value."""
        constant = value.value if isinstance(value, Constant) else None
        if to.is_type(_TYPE.INT, _TYPE.BIGINT) and isinstance(constant, float) and constant.is_integer():
            return Constant(int(constant))
        if to.is_type(_TYPE.BOOLEAN, _TYPE.BIT) and constant in (0, 1):
            return Constant(bool(constant))
        if to.is_type(_TYPE.INT, _TYPE.BIGINT) and (ops.is_integer(value) or isinstance(constant, bool)):
            return value if constant is None else Constant(int(constant))  # type: ignore[arg-type]
        if to.this in exp.DataType.TEXT_TYPES and isinstance(constant, str) and not to.expressions:
            return value
        if to.is_type(_TYPE.DECIMAL) and not to.expressions and self.engine.name == "postgres":
            return self.as_number(value) if isinstance(value, Constant) else value._replace(kind=Kind.NUMBER)
        raise Unsupported("This cast may round or change its value. Drop it, or cast to DOUBLE PRECISION.")

    # Dates

    def date_part(self, name: str, moment: Value) -> Value:
        def of_plain(value: Plain) -> Value:
            if isinstance(value, Term):
                if name == "date" and value.kind is Kind.DATE:
                    return value
                return ops.call(name, value, kind=Kind.DATE if name == "date" else Kind.TRUNCATED)
            if not isinstance(own := value.value, datetime):
                raise Unsupported(f"{value.text} is no date.")
            if name == "date":
                return Constant(datetime(own.year, own.month, own.day))
            return Constant(own.isoweekday() if name == "weekday" else getattr(own, name))

        return per_arm(of_plain, [moment])

    def _moment(self, node: Any) -> Value:
        return self.typed(node, Kind.TIMESTAMP)

    def _on_year(self, node: Any) -> Value:
        return self.date_part(_PARTS[node.key.upper()], self._moment(_date_operand(node)))

    _on_month = _on_day = _on_dayofmonth = _on_hour = _on_dayofweekiso = _on_year

    def _on_extract(self, node: Any) -> Value:
        part = node.name.upper()
        if part in ("DOW", "DAYOFWEEK"):
            return self._numbered_day(node.expression, self.engine.sunday, monday=None)
        if part not in _PARTS:
            raise Unsupported("Of a date, rules know the year, month, day, weekday and hour.")
        return self.date_part(_PARTS[part], self._moment(node.expression))

    def _on_dayofweek(self, node: Any) -> Value:
        return self._numbered_day(_date_operand(node), self.engine.sunday, monday=None)

    def _on_weekday(self, node: Any) -> Value:
        if self.engine.sunday != 1 or len(node.expressions) != 1:
            raise Unsupported("How weekdays are numbered here is not known. Use ISODOW.")
        return self._numbered_day(node.expressions[0], 6, monday=0)

    def _numbered_day(self, node: Any, sunday: int | None, monday: int | None) -> Value:
        if sunday is None:
            raise Unsupported(
                "How weekdays are numbered here depends on the dialect or the session. Use ISODOW."
            )
        numbers = [(sunday + 1 if monday is None else monday) + day for day in range(6)] + [sunday]

        def of_plain(weekday: Plain) -> Value:
            arms = [
                Arm(ops.compare("=", weekday, Constant(day)), Constant(n)) for day, n in enumerate(numbers, 1)
            ]
            return Cases(arms, NULL, is_disjoint=True)

        return per_arm(of_plain, [self.date_part("weekday", self._moment(node))])

    def _on_date(self, node: Any) -> Value:
        if any(value for key, value in node.args.items() if key not in ("this", "safe")):
            raise Unsupported("Rules take no zone, format or modifier here.")
        return self.date_part("date", self._moment(node.this))

    _on_tsordstodate = _on_datestrtodate = _on_date

    def _on_timestrtotime(self, node: Any) -> Value:
        return self._moment(node.this)

    def _on_timestamptrunc(self, node: Any) -> Value:
        if node.text("unit").upper() != "DAY":
            raise Unsupported("Rules cut a date down only to its day.")
        return self.date_part("date", self._moment(node.this))

    _on_datetrunc = _on_timestamptrunc

    def _on_datediff(self, node: Any) -> Value:
        unit, moments = node.text("unit").upper(), [node.this, node.expression]
        if unit not in ("", "DAY") or not (self.engine.counts_midnights or (self.engine.name and not unit)):
            raise Unsupported("Rules count only days between dates, and need the dialect to know how.")
        return per_arm(
            partial(ops.arithmetic, "-"), [self.date_part("date", self._moment(one)) for one in moments]
        )

    def _on_dateadd(self, node: Any) -> Value:
        days = self.days(node.expression, node.args.get("unit") or exp.var("DAY"))
        return self.plus_days(self._moment(node.this), -days if isinstance(node, exp.DateSub) else days)

    _on_datesub = _on_dateadd

    def _on_interval(self, node: Any) -> Value:
        """In days, which is what one date minus another gives in rules."""
        return Constant(self.days(node.this, node.unit))

    def days(self, count: Any, unit: Any) -> int:
        sign, count = (-1, count.this) if isinstance(count, exp.Neg) else (1, count)
        digits = spelling(count) or ""
        length = _DAYS_IN.get(unit.name.upper().removesuffix("S") if unit else "")
        if not length or not digits.removeprefix("-").isdecimal():
            raise Unsupported("Rules take only a whole number of days or weeks here.")
        return sign * int(digits) * length

    def plus_days(self, moment: Value, days: int) -> Value:
        return per_arm(lambda value: ops.shifted(value, days), [moment])


def _date_operand(call: Any) -> Any:
    """Without the conversion to a date that sqlglot adds in some dialects."""
    return call.this.this if isinstance(call.this, exp.TsOrDsToDate) else call.this
