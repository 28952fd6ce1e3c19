"""What `verify` and `diff` are given: rules, and the answers of the model that they came from."""

from typing import TYPE_CHECKING, NamedTuple

from treerules.model.ruleset import RuleSet

if TYPE_CHECKING:
    from treerules.importers.native import NativeAnswers


class Model(NamedTuple):
    rules: RuleSet
    is_converted: bool = False
    native: "NativeAnswers | None" = None
    """What a fitted model itself answers for the data."""
    notes: tuple[str, ...] = ()
