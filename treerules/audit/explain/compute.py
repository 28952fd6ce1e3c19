"""`explain`: why each row of a table gets its prediction."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, Any, cast, overload

import numpy as np

from treerules.audit.explain.counterfactual import smallest_change
from treerules.audit.explain.freedom import Freedom, Vary, decimals_of, directions_of
from treerules.audit.explain.pools import break_down_any, model_answers
from treerules.audit.explain.result import Contributions, Cutoff, Explanation, RulePart
from treerules.audit.listing import listing
from treerules.compile.shapley import credited_features
from treerules.language.expression_writer import write_feature
from treerules.language.phrases import features_behind
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Kind
from treerules.model.table import Column, Integers, Table
from treerules.runtime.predict import BLENDED, Outputs, batches
from treerules.runtime.program import program
from treerules.runtime.rows import presentable, row_among_others
from treerules.tables.frames import is_row
from treerules.tables.reading import read_for
from treerules.util.errors import OptionError

if TYPE_CHECKING:
    import pandas as pd

_ROWS_PRINTED = 20
_CELLS_SPELT_AT_ONCE = 1 << 18  # rows times lists


def explain(
    rules: RuleSet, data: Any, *, row: int | None = None, top: int | None = 5, vary: Vary = None
) -> "Explanations | Explanation":
    """Why each row gets its prediction: a sequence with one explanation a row.

    For one row, given as a mapping of values or by its number in `data` from 1, it is that explanation alone.
    Where scores add up, `top` is how many rules and features are named; None names them all.
    `vary` limits the smallest change to some columns: a list, or a dict to 1 (up), -1 (down) or 0 (either).
    """
    if top is not None and top < 0:
        raise OptionError(f"top cannot be {top}: use 0 or more.")
    if row is None and is_row(data):
        data, row = None, data
    directions, typed = directions_of(rules, vary), cast(Any, row) if is_row(row) else None
    table, index = (read_for(rules, data), 0) if row is None else row_among_others(rules, data, row)
    freedom = cache(lambda: Freedom(directions, decimals_of(rules, table, typed)))
    if row is None:
        return Explanations(rules, table, top, 1, freedom)
    return Explanations(rules, table.take([index]), top, 1 if is_row(row) else row, freedom)[0]


class Explanations(Sequence[Explanation]):
    """The rule of every row is found at once. A row's explanation is spelt out when it is asked for."""

    def __init__(
        self,
        rules: RuleSet,
        table: Table,
        top: int | None = 5,
        first_row: int = 1,
        freedom: Callable[[], Freedom] = Freedom,
    ) -> None:
        self.rules, self.table, self.top, self.first_row = rules, presentable(table), top, first_row
        self._outputs, self._freedom = Outputs(rules, table), freedom
        self.leaves = self._outputs.leaves()[:, 0] if _by_rule(rules) else np.full(table.rows, BLENDED)
        """For each row, the index of its rule in file order; BLENDED where several rules decide."""

    def __len__(self) -> int:
        return self.table.rows

    @overload
    def __getitem__(self, index: int) -> Explanation: ...

    @overload
    def __getitem__(self, index: slice) -> list[Explanation]: ...

    def __getitem__(self, index: int | slice) -> Explanation | list[Explanation]:
        rows = range(len(self))[index]
        return list(self.at(np.array(rows))) if isinstance(rows, range) else next(self.at(np.array([rows])))

    def __iter__(self) -> Iterator[Explanation]:
        return self.at(np.arange(len(self)))

    def at(self, rows: Integers) -> Iterator[Explanation]:
        """The explanations of the rows at some indices."""
        rows = rows.astype(np.intp)
        for start, table in batches(self.rules, self.table.take(rows), _CELLS_SPELT_AT_ONCE):
            part = rows[start : start + table.rows]
            yield from _explanations(
                self.rules, table, self.top, part + self.first_row, self.leaves[part], self._freedom
            )

    def to_frame(self) -> "pd.DataFrame":
        """A row's prediction, rule, conditions and values; or its score by feature or scorecard rule."""
        import pandas as pd

        rules, table, answers = self.rules, self.table, self._outputs.predictions()
        names = [
            feature.name
            for feature in (rules.needed_features if _by_rule(rules) else credited_features(rules))
        ]
        columns: list[Any] = [pd.Series(answers, dtype=answers.dtype, copy=False)]

        def values(column: Column) -> Any:
            if column.kind is Kind.TEXT:
                levels = pd.Index(column.levels, dtype=object)
                return pd.Categorical.from_codes(column.values, levels, validate=False)
            if column.kind is Kind.BOOLEAN:
                return pd.arrays.BooleanArray(column.values == 1, column.missing)
            if column.kind.is_temporal:
                microseconds = np.nan_to_num(column.values).astype(np.int64).astype("M8[us]")
                return np.where(column.missing, np.datetime64("NaT", "us"), microseconds)
            return column.values

        if _by_rule(rules):
            listed, first = listing(rules), ["rule", "conditions"]
            codes, texts = pd.factorize(np.array(list(map(listed.text, listed.entries)), object))
            codes = np.append(codes, -1).take(self.leaves)
            ids, blended = program(rules).leaf_ids.take(self.leaves), self.leaves == BLENDED
            columns += [
                pd.Series(ids).mask(blended, None)
                if rules.has_names
                else pd.arrays.IntegerArray(ids, blended),
                pd.Categorical.from_codes(codes, pd.Index(texts), validate=False),
            ]
            if rules.reasons:
                first.append("reason")
                reasons = np.array([*(entry.rule.reason for entry in listed.entries), None], object)
                columns.append(reasons.take(self.leaves))
            columns += (values(table.columns[name]) for name in names)
        elif rules.terms:
            first, names = ["score", "base"], [f"rule_{term.id}" for term in rules.terms]
            columns += [self._outputs.scores()[:, 0], np.full(table.rows, sum(rules.base, 0.0))]
            columns += list(program(rules).leaf_scores[self._outputs.leaves(), 0].T)
        else:
            first, scores = ["score", "average"], np.empty((table.rows, 2 + len(names)))
            for start, part in batches(rules, table):
                found = break_down_any(rules, part)
                scores[start : start + part.rows] = np.column_stack(
                    [found.score, found.average, found.features]
                )
            columns += list(scores.T)
        # A feature may share its name with one of the first columns.
        frame = pd.DataFrame(dict(enumerate(columns)), copy=False)
        frame.columns = pd.Index(["prediction", *first, *names])
        return frame

    def __str__(self) -> str:
        if len(self) == 1:
            return str(self[0])
        lines = [explanation.summary() for explanation in self[:_ROWS_PRINTED]]
        hidden = len(self) - len(lines)
        return "\n".join(lines) + (f"\nand {hidden:,} more" if hidden else "")

    __repr__ = __str__


def _explanations(
    rules: RuleSet,
    table: Table,
    top: int | None,
    numbers: Integers,
    leaves: Integers,
    freedom: Callable[[], Freedom],
) -> Iterator[Explanation]:
    listed, outputs = listing(rules), Outputs(rules, table)
    predictions, probabilities = outputs.predictions().tolist(), [None] * table.rows
    if rules.is_classifier and rules.has_probabilities:
        own = outputs.probabilities()[np.arange(table.rows), outputs.classes()].tolist()
        probabilities = [None if label is None else p for label, p in zip(predictions, own, strict=True)]
    cutoffs: list[Cutoff | None] = [None] * table.rows
    if rules.threshold is not None and rules.positive is not None and rules.has_probabilities:
        risks = outputs.probabilities()[:, rules.classes.index(rules.positive)].tolist()
        cutoffs = [Cutoff(rules.positive, rules.threshold, risk) for risk in risks]
    reads = {term.id: features_behind(term.conditions, rules.schema) for term in rules.terms}
    written = {feature.name: write_feature(feature) for feature in rules.needed_features}
    blended = _contributions(rules, table.take(leaves == BLENDED), top)
    for row, (number, leaf) in enumerate(zip(numbers.tolist(), leaves.tolist(), strict=True)):
        entry = None if leaf == BLENDED else listed.entries[leaf]
        conditions = listed.conditions(entry) if entry else ()
        tested = [features_behind([condition], rules.schema) for condition in conditions]
        parts, names = (None, list(chain(*tested))) if entry else next(blended)
        if parts and rules.terms:
            tested = [reads[term.rule] for term in parts.rules]
        yield Explanation(
            row=number,
            prediction=predictions[row],
            probability=probabilities[row],
            rule=entry.rule.id if entry else None,
            line=entry.line if entry else None,
            conditions=listed.phrases(entry) if entry else [],
            tested=tested,
            values={name: table.columns[name].value(row) for name in names},
            contributions=parts,
            reason=entry.rule.reason if entry else None,
            _written_names=written,
            cutoff=cutoffs[row],
            is_scorecard=bool(rules.terms),
            _change=lambda row=row: smallest_change(rules, table.row(row), freedom()),  # type: ignore[misc]
        )


def _contributions(
    rules: RuleSet, table: Table, top: int | None
) -> Iterator[tuple[Contributions, list[str]]]:
    """Each row's, with the features that they name; in a blend or scorecard, all that its rules read."""
    listed, found, one_tree = listing(rules), break_down_any(rules, table), _by_rule(rules)
    credited = credited_features(rules)
    scored: Sequence[Any] = rules.classes or [None]
    if rules.score_count < len(rules.classes):
        scored = [rules.classes[rules.score_class]]
    rows, leaves, weights, values = map(np.concatenate, zip(*found.rules, strict=True))
    if rules.terms:
        held = np.isin(leaves, listed.written)
        rows, leaves, weights, values = rows[held], leaves[held], weights[held], values[held]
    order = np.lexsort((leaves, rows) if rules.terms else (-weights, -abs(values), rows))
    names_all, models = one_tree or bool(rules.terms), model_answers(rules, table, found.columns)
    for row, own in enumerate(np.split(order, np.bincount(rows, minlength=table.rows).cumsum()[:-1])):
        named, credits = own[: None if names_all else top], found.features[row]
        entries = [listed.entries[leaf] for leaf in leaves[named].tolist()]
        leading = np.argsort(-abs(credits), kind="stable")[: np.count_nonzero(credits)]
        features = {credited[i].name: credits[i].item() for i in leading[:top].tolist()}
        parts = Contributions(
            score=found.score[row].item(),
            label=scored[found.columns[row]],
            base=found.base[row].item(),
            rules=[
                RulePart(
                    listed.tree_number(entry),
                    entry.rule.id,
                    entry.line,
                    listed.text(entry),
                    weights.item(i),
                    values.item(i),
                    entry.rule.reason,
                )
                for entry, i in zip(entries, named.tolist(), strict=True)
            ],
            other_rules=(found.score[row] if rules.members else values[own[len(named) :]].sum()).item(),
            average=found.average[row].item(),
            features=features,
            other_features=credits[leading[len(features) :]].sum().item(),
            blends_one_tree=one_tree,
            models=models[row],
            pooling=str(rules.pooling) if rules.members else None,
            boundary=rules.boundary,
        )
        read = chain(*map(listed.conditions, entries)) if names_all else ()
        yield parts, [*features, *features_behind(read, rules.schema)]


def _by_rule(rules: RuleSet) -> bool:
    """Whether one rule decides each row, unless it is blended."""
    return len(rules.lists) == 1 and listing(rules).predicts_alone
