"""The rules as a decision table: a row for each rule, and a column for each feature."""

from collections.abc import Iterator
from functools import cache, reduce
from itertools import accumulate
from typing import Any, NamedTuple

from treerules.audit.listing import listing
from treerules.audit.report.summary import scored_classes
from treerules.compile.comparisons import Between, Compare, Comparison, In, alternatives
from treerules.language.expression_writer import is_comparison, write_feature
from treerules.language.literals import write_value
from treerules.language.phrases import write_conditions, write_definition
from treerules.model.bounds import value_text
from treerules.model.conditions import Compound, Condition, Simple, both, is_always
from treerules.model.rules import Combine
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Feature, Kind


class Field(NamedTuple):
    role: str
    """`key` names the rule, `test` and `compound` hold its conditions, `answer` and `support` follow."""
    name: str


Record = dict[Field, Any]
"""Only the cells that hold something."""

MODEL, TREE, RULE = (Field("key", name) for name in ("model", "tree", "rule"))
COMPOUND = Field("compound", "other conditions")
CLASS, THEN, ADD, BECAUSE = (Field("answer", name) for name in ("class", "then", "add", "because"))
ROWS, CONFIDENCE = Field("support", "rows"), Field("support", "confidence")


class DecisionTable:
    def __init__(self, rules: RuleSet) -> None:
        self.rules, self.listing = rules, listing(rules)
        self._cell = cache(lambda test: _cell(test, rules.schema[test.feature].kind))
        self._scores = [Field("answer", f"score of {label}") for label in rules.classes]
        self._counts = [Field("support", f"count of {label}") for label in rules.classes]
        self._classes = scored_classes(rules)
        self.rows = list(self._all_rows())
        # A `let` that only other expressions read still needs its definition in a heading.
        filled = {RULE, *(Field("test", feature.name) for feature in rules.definitions)}.union(*self.rows)
        tests = (Field("test", feature.name) for feature in rules.features)
        answers = CLASS, THEN, ADD, *self._scores, BECAUSE
        order = MODEL, TREE, RULE, *tests, COMPOUND, *answers, ROWS, CONFIDENCE, *self._counts
        self.columns = [column for column in order if column in filled]

    def headings(self) -> list[str]:
        taken = {column.name for column in self.columns if column.role != "test"}

        def heading(feature: Feature) -> str:
            if feature.is_derived:
                return write_feature(feature) if feature.inline else write_definition(feature, schema)
            return f"`{feature.name}`" if feature.name in taken else feature.name

        schema = self.rules.schema
        return [heading(schema[name]) if role == "test" else name for role, name in self.columns]

    def _all_rows(self) -> Iterator[Record]:
        models = self.rules.innermost
        starts = accumulate((len(model.lists) for model in models), initial=0)
        first_lists = {start: number for number, start in zip(range(len(models)), starts, strict=False)}
        key: Record = {}
        for index in self.listing.written:
            tree = self.listing.entries[index].tree
            if tree in first_lists:
                number = first_lists.pop(tree)
                key = {MODEL: number + 1} if self.rules.members else {}
                yield from (key | row for row in self._base_rows(models[number]))
            yield key | self._row(index)

    def _base_rows(self, model: RuleSet) -> Iterator[Record]:
        if model.combine is Combine.SUM and model.score_count == 1:
            scored = {CLASS: model.classes[model.score_class]} if model.classes else {}
            yield {RULE: "base", ADD: sum(model.base), **scored}
        elif model.tree_class:
            for label, base in zip(model.classes, model.base, strict=False):
                yield {RULE: "base", CLASS: label, ADD: base}
        elif model.base:
            yield {RULE: "base", **dict(zip(self._scores, model.base, strict=True))}

    def _row(self, index: int) -> Record:
        entry, claim = self.listing.entries[index], self.listing.claim(index)
        rule, conditions = entry.rule, self.listing.conditions(entry)
        row: Record = {TREE: entry.tree + 1 if self.listing.trees > 1 else None, RULE: rule.id}
        by_feature: dict[str, list[Simple]] = {}
        compound: list[Condition] = []
        for test in conditions:
            if isinstance(test, Compound) or is_comparison(self.rules.schema[test.feature]):
                compound.append(test)
            else:
                by_feature.setdefault(test.feature, []).append(test)
        for name, tests in by_feature.items():
            row[Field("test", name)] = self._cell(reduce(both, tests))
        if compound:
            row[COMPOUND] = " and ".join(write_conditions(compound, self.rules.schema))
        if isinstance(rule.outcome, tuple):
            row |= zip(self._scores, rule.outcome, strict=True)
        else:
            adds = self.rules.owners[entry.tree].combine is Combine.SUM
            row[ADD if adds else THEN] = "missing" if rule.outcome is None else rule.outcome
        row |= {CLASS: self._classes[entry.tree], BECAUSE: rule.reason, ROWS: claim.rows}
        row[CONFIDENCE] = claim.confidence if self.rules.has_labels else None
        if rule.support and rule.support.counts and claim.rows != 0:
            row |= zip(self._counts, rule.support.counts, strict=True)
        return {column: value for column, value in row.items() if value is not None}


def _cell(test: Simple, kind: Kind) -> str | None:
    """A test without its feature's name. It starts with no sign or digit, which a spreadsheet would read."""
    if is_always(test):
        return None
    choices = [_choice(choice, kind) for choice in alternatives(test, kind)]
    if not choices:
        return "is missing" if test.missing else "never"
    return " or ".join([*choices, "missing"] if test.missing else choices)


def _choice(test: Comparison, kind: Kind) -> str:
    if isinstance(test, Between):
        return " and ".join(_choice(side, kind) for side in test)
    if isinstance(test, Compare):
        return f"{test.operator} {value_text(test.value, kind)}"
    if not isinstance(test, In):
        return "is not missing"
    values = [value_text(v, kind) if isinstance(v, float) else write_value(v) for v in test.values]
    if len(values) == 1:
        return f"is {'not ' * test.negated}{values[0]}"
    return f"{'not ' * test.negated}in {{{', '.join(values)}}}"
