"""`first`: rules that the user wrote stay on top, and a learner gets the rows that they leave."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np

from treerules.language.display import counted
from treerules.language.expression_writer import inline_feature
from treerules.model.conditions import on_feature, simple_parts
from treerules.model.derived import with_inputs
from treerules.model.expressions import Expression
from treerules.model.rules import Block, Combine, Rule
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Feature, Kind, Target
from treerules.model.table import Flags, Table
from treerules.runtime.counting import recount
from treerules.runtime.predict import Outputs
from treerules.tables.date_columns import DateSearch
from treerules.tables.frames import with_absent_cells
from treerules.tables.names import positions
from treerules.tables.reading import column_names, columns_of, needed_features, read, read_for
from treerules.tables.targets import target_feature
from treerules.util.errors import DataError, OptionError
from treerules.util.progress import log
from treerules.util.table_file import TableFile

if TYPE_CHECKING:
    from treerules.learn.training import Training

RulesOrText = RuleSet | str | os.PathLike[str]


def opened(first: RulesOrText) -> RuleSet:
    """The rules in a RuleSet, in text or in a file."""
    from treerules.language.parser import load, parse  # most fits need no parser

    if isinstance(first, str) and re.search(r"\s(then|else)\s", f" {first}") and not os.path.isfile(first):
        first = parse(first, name="first")
    rules = first if isinstance(first, RuleSet) else load(first)
    if rules.combine is not Combine.FIRST and not rules.terms:
        raise OptionError("first takes one first-match list, and these rules mix the answers of several.")
    return rules


def read_typed(
    data: Any, first: RuleSet | None, text: Sequence[str], number: Sequence[str], search: DateSearch
) -> Table:
    """A whole table, in which a column that the rules read as text or dates is so, whatever it looks like."""
    columns = first.columns if first else ()
    words = [feature.name for feature in columns if feature.kind is Kind.TEXT]
    dates = [feature.name for feature in columns if feature.kind.is_temporal]
    search = DateSearch([*search.required, *dates], [*search.skipped, *words])
    if isinstance(data, str | os.PathLike | TableFile):
        text = [*text, *words]
    return read(data, text=text, number=number, dates=search)


def read_for_both(first: RuleSet, model: RuleSet, data: Any, target: Any) -> Table:
    """The columns that the rules and a model read, and the target's if it is named. A pipe is read once."""
    answers = [target_feature(model.target, target)] if isinstance(target, str) else []
    features = {f.name: f for f in columns_of([*needed_features(first), *needed_features(model), *answers])}
    names = [*column_names(model), *(feature.name for feature in answers)]
    return read(with_absent_cells(model.notes, data), list(features.values()), names=names)


@dataclass(frozen=True)
class FirstRules:
    rules: RuleSet
    """With the names of the table's columns and the classes of its target."""
    table: Table
    """The columns that they read, for the training rows."""

    @classmethod
    def on(cls, first: RuleSet, table: Table, target: Target) -> "FirstRules":
        needed, header = columns_of(needed_features(first)), list(table.columns)
        names = [header[index] for index in positions([f.name for f in needed], header, table.name)]
        if target.name in names:
            raise OptionError(f"The first rules read {target.name!r}, which is the target. Remove that test.")
        features = {}
        for feature, name in zip(needed, names, strict=True):
            spellings = table.columns[name].spellings if feature.kind is Kind.TEXT else {}
            if tidied := sorted(spellings.keys() & set(feature.levels or ())):
                raise DataError(
                    f"The first rules name {tidied[0]!r} in {name!r}, which is read as "
                    f"{spellings[tidied[0]] or 'missing'}. Test for that, or read the file verbatim."
                )
            renamed = replace(first.schema[feature.name], name=name)
            features[feature.name] = renamed.respelt({**spellings, **feature.spellings})
        rules = _for_target(_on_columns(first, features), target)
        return cls(rules, read_for(rules, table))

    def check_names(self, features: Iterable[Feature]) -> None:
        """Both parts of the rules go into one file, where a name has one meaning."""
        for feature in features:
            own = self.rules.schema.get(feature.name)
            if not own or own.inline or not (own.is_derived or feature.is_derived):
                continue
            if own.expression != feature.expression or own.kind is not feature.kind:
                raise OptionError(
                    f"{feature.name!r} means one thing in the first rules, and another in the table, "
                    "the model or derive. Rename one of them."
                )

    def take(self, rows: Any) -> "FirstRules":
        return replace(self, table=self.table.take(rows))


def learn_below(training: "Training", learn: Callable[["Training"], RuleSet]) -> RuleSet:
    """The training's first rules, if it has any, and in place of their default what `learn` gives."""
    if training.first is None:
        return training.real_rules(learn(training))
    first, table = training.first.rules, training.first.table
    if first.terms:
        raise OptionError("A scorecard cannot stand on top of a list. Use algorithm scorecard.")
    left = rows_left(first, table)
    if not left.any():
        raise DataError(f"The first rules take every row of {table.name}, so none is left to learn from.")
    note = (
        f"The first rules were given. The others were learnt from the {counted(int(left.sum()), 'row')} "
        "that those leave."
    )
    log.info(note)
    rest = replace(training, first=None).take(left)
    if training.wanted.flag_at_most is not None:
        rest = replace(rest, wanted=replace(rest.wanted, flag_at_most=_budget_left(training, left)))
    learnt = rest.real_rules(learn(rest))
    if len(learnt.lists) > 1:
        raise OptionError("first needs a learner that gives one list, and this one gives several.")
    joined = _joined(recount(first, table, training.outcomes, training.sample_weights), learnt)
    return replace(joined, notes=(note, *learnt.notes))


def rows_left(first: RuleSet, table: Table) -> Flags:
    """The rows that reach the default."""
    return Outputs(first, table).leaves()[:, 0] == first.leaf_count - 1


def _budget_left(training: "Training", left: Flags) -> float:
    """The share of the rows left that may still be flagged."""
    wanted, first = training.wanted, training.first
    assert first is not None and wanted.flag_at_most is not None
    weights = training.without_class_weights().row_weights
    flags = ~left & (Outputs(first.rules, first.table).classes() == wanted.positive)
    flagged = float(np.average(flags, weights=weights))
    if flagged >= wanted.flag_at_most:
        raise OptionError(
            f"The first rules alone flag {flagged:.2%} of the rows, which leaves nothing of "
            f"{wanted.flag_at_most:.2%}. Raise flag_at_most."
        )
    return min((wanted.flag_at_most - flagged) / float(np.average(left, weights=weights)), 1 - 1e-9)


def on_shared_features(first: RuleSet, learnt: RuleSet) -> tuple[RuleSet, RuleSet]:
    """Both, with each column that they share as a feature that serves both."""
    shared = {}
    for own in (feature for feature in first.columns if feature.name in learnt.schema):
        feature = learnt.schema[own.name]
        if own.kind is not feature.kind and own.kind.family is feature.kind.family:
            feature = replace(feature, kind=own.kind.family)  # the cuts hold any rounding already
        shared[own.name] = feature.respelt(feature.spellings | own.spellings)
    changed = {name: feature for name, feature in shared.items() if feature != learnt.schema[name]}
    return _on_columns(first, shared), _on_columns(learnt, changed)


def joined_features(first: RuleSet, learnt: RuleSet) -> tuple[Feature, ...]:
    """For two sets of rules that are `on_shared_features`."""
    return (*learnt.features, *(f for f in first.needed_features if f.name not in learnt.schema))


def _joined(first: RuleSet, learnt: RuleSet) -> RuleSet:
    first, learnt = on_shared_features(first, learnt)
    *kept, _ = first.walk()
    taken = [rule.id if isinstance(rule.id, int) else 0 for _, rule in kept]
    named = sum(isinstance(rule.id, str) for _, rule in kept)
    if learnt.combine is Combine.MEAN and learnt.is_classifier:  # a blended tree answers with scores
        scores = {label: tuple(float(label == other) for other in learnt.classes) for label in learnt.classes}
        kept = [(depth, _answering(rule, scores.__getitem__)) for depth, rule in kept]
    ids = count(1 + max([named, *taken]))
    below = learnt.lists[0].with_leaves(lambda rule: rule._replace(id=next(ids)))
    # The shares of a blended list belong to its one split, so it stays a block.
    rules = (Rule((), below),) if below.blends and kept else below.rules
    block = Block((*Block.from_walk(kept).rules, *rules))
    return replace(learnt, features=joined_features(first, learnt), lists=(block,))


def _for_target(first: RuleSet, target: Target) -> RuleSet:
    """With the target's own labels or with numbers, and no counts. The default's answer plays no part."""
    if first.terms:
        return first

    def answer(outcome: Any) -> Any:
        if outcome is None:
            return None
        if target.classes:
            return target.classes[target.index_of(outcome)]
        if isinstance(outcome, str):
            raise OptionError(f"The target is a number, but one of the first rules answers {outcome!r}.")
        return float(outcome)

    above = Block(first.lists[0].rules[:-1]).walk()
    walk = [(depth, _answering(rule, answer)._replace(support=None)) for depth, rule in above]
    default = Rule((), target.classes[0] if target.classes else 0.0)
    block = Block.from_walk([*walk, (0, default)]).numbered(keep=True)
    read_above = {test.feature for test in simple_parts(block.conditions)}
    return RuleSet(target, with_inputs(read_above, first.features), (block,))


def _answering(rule: Rule, answer: Callable[[Any], Any]) -> Rule:
    return rule if isinstance(rule.outcome, Block) else rule._replace(outcome=answer(rule.outcome))


def _on_columns(rules: RuleSet, columns: dict[str, Feature]) -> RuleSet:
    """The same rules on other columns, given by the old ones' names, which may have another name or kind."""
    if not columns:
        return rules
    features: dict[str, Feature] = {}
    schema: dict[str, Feature] = {}

    def renamed(part: Expression) -> Expression:
        if part.operator == "input":
            return replace(part, detail=features[part.detail].name)
        return replace(part, operands=tuple(map(renamed, part.operands)))

    for old in rules.features:
        new = columns.get(old.name, old)
        if old.expression and old.is_derived:
            expression = renamed(old.expression)
            new = inline_feature(expression, schema) if old.inline else replace(old, expression=expression)
        features[old.name] = schema[new.name] = new
    lists = (block.with_tests(lambda test: on_feature(test, features[test.feature])) for block in rules.lists)
    return replace(rules, features=tuple(schema.values()), lists=tuple(lists))
