"""Refusing numbers that would be read otherwise than their writer meant."""

import re
from decimal import Decimal

from lark import Token

from treerules.language.messages import TokenError
from treerules.model.bounds import number_text

_GROUPED = re.compile(r"[-+]?([1-9][0-9]{0,2})(,[0-9]{3})+(\.[0-9]*)?")
_ZERO_GROUP = re.compile(r"(^|,)[-+]?[1-9][0-9]{0,2},0[0-9]{2}\b")


def check_commas(numbers: list[Token]) -> None:
    """Refuse a set whose commas may stand inside its numbers. `{1,2,3}` and `{200,404}` are plain lists."""
    runs: list[list[Token]] = []  # of numbers with only a comma between them
    for number in numbers:
        if runs and runs[-1][-1].end_pos == (number.start_pos or 0) - 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    for run in (run for run in runs if len(run) > 1):
        text = ",".join(run)
        grouped = _GROUPED.fullmatch(text)
        doubtful = (grouped or len(run) == 2) if len(runs) > 1 else (grouped and len(grouped[1]) < 3)
        if doubtful or _ZERO_GROUP.search(text):
            raise TokenError(
                run[0],
                "A comma here could be part of a number. Write numbers with a decimal point and no "
                "thousands separator, and put a space after each comma between them, as in {1000, 2.5}.",
            )


def check_digits(number: Token, equality: bool) -> None:
    """Refuse a whole number that float64 cannot tell from its neighbours, unless it is written as a float."""
    if len(number) < 16 or "e" in number.lower() or abs(value := float(number)) < 2**53:
        return
    shortest = number_text(value)
    if number != shortest and (equality or Decimal(number) not in (Decimal(value), Decimal(shortest))):
        raise TokenError(
            number,
            "Numbers are float64, which cannot tell this one from its neighbours. For an identifier, "
            f"put it in quotes and make the column text. For an amount, write {shortest}.",
        )
