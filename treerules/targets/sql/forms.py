"""What a user asks of a query: which columns it has, under which names, and whether it makes a view."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from treerules.compile.outputs import output_names, probability_names
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Label
from treerules.targets.sql.dialect import Dialect
from treerules.targets.sql.names import output_columns
from treerules.targets.sql.steps import Step
from treerules.util.errors import OptionError, suggestion

ALL_COLUMNS = "*"


class Form(NamedTuple):
    keep: Sequence[str]
    probabilities: bool | Sequence[Label]
    rule: bool
    rename: Mapping[str, str]
    view: str | None
    """Its name, as SQL."""
    replaces: bool

    @property
    def keeps_all(self) -> bool:
        return ALL_COLUMNS in self.keep

    def check(self) -> None:
        if self.keeps_all and len(self.keep) > 1:
            raise OptionError("* keeps every column, so name no other beside it.")
        if self.replaces and not self.view:
            raise OptionError("replace is for a view. Name one with view.")

    def columns(self, rules: RuleSet, dialect: Dialect, further: Sequence[str]) -> dict[str, str]:
        """The name in the result of each output that is wanted, in order. `further` ones come last."""
        outputs = [*output_names(rules, bool(self.probabilities), self.rule), *further]
        if not isinstance(self.probabilities, bool):
            wanted = {rules.target.index_of(label) for label in self.probabilities}
            dropped = {name for index, name in enumerate(probability_names(rules)) if index not in wanted}
            outputs = [name for name in outputs if name not in dropped]
        spelt = output_columns(rules, dialect)
        names = {name: spelt.get(name, name) for name in outputs}
        for old in sorted(self.rename.keys() - {*names, *names.values()}):
            hint = suggestion(old, names) or f" It has {', '.join(list(names)[:8])}."
            raise OptionError(f"The query has no output {old!r} to rename.{hint}")
        return {
            output: self.rename.get(output, self.rename.get(name, name)) for output, name in names.items()
        }

    def opening(self, dialect: Dialect) -> str | None:
        """What stands before the SELECT."""
        if self.view is None:
            return None
        return (dialect.replacing_view if self.replaces else "CREATE VIEW {0} AS").format(self.view)


def passing_all(chain: Sequence[Step], dialect: Dialect) -> list[Step] | None:
    """The chain with all the source's columns and none of its own working ones; None if SQL cannot say so."""
    *steps, last = chain
    if not steps:
        return [last._replace(carried=[ALL_COLUMNS])]
    if dialect.lateral:
        source = steps[0]._replace(carried=[ALL_COLUMNS], computed=[])
        return [source, *steps[1:], last._replace(carried=[f"{source.name}.*"])]
    if dialect.all_but is None:
        return None
    working = ", ".join(name for step in steps for _, name in step.computed)
    carrying = [step._replace(carried=[ALL_COLUMNS]) for step in steps]
    return [*carrying, last._replace(carried=[dialect.all_but.format(working)])]
