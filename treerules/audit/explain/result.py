"""Why one row got its prediction, as data and in words."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from treerules.audit.explain.counterfactual import Counterfactual
from treerules.audit.explain.pools import ModelAnswer
from treerules.audit.grid import Grid, Heading
from treerules.audit.listing import NO_CONDITIONS
from treerules.audit.serialise import as_data
from treerules.language.display import against_cutoff, aligned, answer, approximate, cell, share
from treerules.language.literals import percent, write_value
from treerules.model.rules import RuleId
from treerules.model.schema import Label

_NUMBER, _TEXT = Heading("", "number"), Heading("", "text")


class LinePattern(NamedTuple):
    """What follows a row's number: pieces of text, with the row's value of a feature between each two."""

    pieces: list[str]
    features: list[str]


class RulePart(NamedTuple):
    """What one rule adds to a score."""

    tree: int
    rule: RuleId | None
    line: int | None
    conditions: str
    part: float
    """How much of the row reaches the rule: less than 1 if it is blended."""
    value: float
    reason: str | None = None


class Contributions(NamedTuple):
    """`base + rules + other_rules` is the score, and so is `average + features + other_features`."""

    score: float
    """Before any link. Of several models it is their pooled output, and no rule is named."""
    label: Label | None
    """The class whose score it is."""
    base: float
    rules: list[RulePart]
    other_rules: float
    average: float
    features: dict[str, float]
    other_features: float
    blends_one_tree: bool
    """Whether the rules are those of a single tree, which a missing value has mixed. All are named."""
    models: Sequence[ModelAnswer] = ()
    pooling: str | None = None
    """How the answers of `models` give the score: by their mean, vote or median."""
    boundary: float = 0.0
    """What a lone score must pass for its class to win."""

    @property
    def has_average(self) -> bool:
        """A number that can be `missing` has none, and so is not taken apart by feature."""
        return self.average == self.average


class Cutoff(NamedTuple):
    positive: Label
    threshold: float
    probability: float
    """The row's, of the positive class."""


@dataclass(frozen=True, repr=False)
class Explanation:
    row: int
    """Its number, from 1."""
    prediction: Any
    probability: float | None
    """Of the predicted class."""
    rule: RuleId | None
    """The id of the rule that decided; None where several did, and `contributions` tells of them."""
    line: int | None
    conditions: list[str]
    tested: list[list[str]]
    """The features that each condition reads."""
    values: dict[str, Any]
    """The row's values of the features named here."""
    contributions: Contributions | None
    _change: Callable[[], Counterfactual] = field(compare=False)
    _written_names: dict[str, str] = field(compare=False)
    reason: str | None = None
    """The `because` text of the rule that decided."""
    cutoff: Cutoff | None = None
    is_scorecard: bool = False
    """If so, `contributions.rules` are all the rules that hold, and `tested` has the features of each."""

    @cached_property
    def change(self) -> Counterfactual:
        """The smallest change to the row that gives another outcome. It is searched for on first use."""
        return self._change()

    def to_dict(self, change: bool = True) -> dict[str, Any]:
        decided = ["contributions"] if self.contributions else ["rule", "line", "conditions"]
        names = [
            "row",
            "prediction",
            "probability",
            *["cutoff"] * bool(self.cutoff),
            *decided,
            *["reason"] * (self.reason is not None),
            "values",
            *["change"] * change,
        ]
        found = as_data({name: getattr(self, name) for name in names})
        is_whole = self.prediction == self.prediction and (
            not self.contributions or self.contributions.has_average
        )
        return found if is_whole else _with_none_for_nan(found)

    def summary(self) -> str:
        """One line, with the row's values in brackets."""
        (first, *pieces), names = self.pattern()
        rest = (cell(self.values[name]) + piece for name, piece in zip(names, pieces, strict=True))
        return f"{self.row}{first}{''.join(rest)}"

    def pattern(self) -> LinePattern:
        """The summary of this row, which also fits every other row that the same rule decides."""
        if self.contributions:
            return LinePattern([self._score_summary(self.contributions)], [])
        pieces = [f": {self._verdict()} by rule {self.rule}: {'' if self.conditions else NO_CONDITIONS}"]
        for index, (condition, names) in enumerate(zip(self.conditions, self.tested, strict=True)):
            pieces[-1] += f"{' and ' if index else ''}{condition} ["
            pieces += [*[", "] * (len(names) - 1), "]"]
        pieces[-1] += _because(self.reason)
        return LinePattern(pieces, [name for names in self.tested for name in names])

    def _score_summary(self, parts: Contributions) -> str:
        if parts.blends_one_tree:
            mix = ", ".join(f"rule {term.rule} ({percent(term.part)})" for term in parts.rules)
            gaps = ", ".join(
                self._written_names[name] for name, value in self.values.items() if value is None
            )
            return f": {self._verdict()} by a blend of {mix}, for lack of {gaps}"
        if self.is_scorecard:
            held = (
                f"; {approximate(term.value, True)} by rule {term.rule}: {term.conditions} "
                f"[{', '.join(cell(self.values[name]) for name in names)}]"
                for term, names in zip(parts.rules, self.tested, strict=True)
            )
            score, base = approximate(parts.score), approximate(parts.base)
            return f": {self._verdict()}, score {score} = base {base}{''.join(held)}"
        if not parts.has_average:
            return f": {self._verdict()}"
        terms = [*self._feature_terms(parts, "{} [{}]"), (parts.other_features, "others")]
        *lines, (score, _) = _sum((parts.average, "average"), terms, parts.score)
        return f": {self._verdict()}, score {score} = {' '.join(map(' '.join, lines))}"

    def __str__(self) -> str:
        title = f"Row {self.row:,}: {self._verdict()}"
        if self.contributions and self.is_scorecard:
            return "\n\n".join(map(str, [title, self._scorecard(self.contributions), self.change]))
        if self.contributions:
            return "\n\n".join(map(str, [title, *self._sums(self.contributions), self.change]))
        title += (
            f" by rule {self.rule}" + (f", line {self.line}" if self.line else "") + _because(self.reason)
        )
        lines = [
            [condition, self._values_of(names)]
            for condition, names in zip(self.conditions, self.tested, strict=True)
        ]
        return f"{Grid(title, [_TEXT, _TEXT], lines or [[NO_CONDITIONS, '']])}\n\n{self.change}"

    __repr__ = __str__

    def _values_of(self, names: list[str]) -> str:
        return ", ".join(f"{self._written_names[name]} is {cell(self.values[name])}" for name in names)

    def _scorecard(self, parts: Contributions) -> str:
        lines = [[approximate(parts.base), "the base", ""]]
        for term, names in zip(parts.rules, self.tested, strict=True):
            lines.append(
                [
                    approximate(term.value, True),
                    f"rule {term.rule}: {term.conditions}{_because(term.reason)}",
                    self._values_of(names),
                ]
            )
        lines.append(
            [approximate(parts.score), "in all" if parts.rules else "in all, since no rule holds", ""]
        )
        table = Grid(f"{_subject(parts)}:", [_NUMBER, _TEXT, _TEXT], lines)
        verdict = answer(self.prediction, True)
        if self.cutoff:
            positive, threshold, probability = self.cutoff
            own, cutoff = against_cutoff(probability, threshold)
            side = f"{'at or above' if self.prediction == positive else 'below'} the cut-off of {cutoff}"
            return f"{table}\nThat gives {answer(positive, True)} a probability of {own}, {side}: {verdict}."
        if self.probability is None:
            return f"{table}\nThe prediction is {verdict}."
        own = _probability(self.probability if self.prediction == parts.label else 1 - self.probability)
        return f"{table}\nThat is a probability of {own}, so the answer is {verdict}."

    def _verdict(self) -> str:
        chance = "" if self.probability is None else f" ({_probability(self.probability)})"
        if self.cutoff:
            own, cutoff = against_cutoff(self.cutoff.probability, self.cutoff.threshold)
            chance = f" ({own} {answer(self.cutoff.positive, quoted=True)}, cut-off {cutoff})"
        return answer(self.prediction, quoted=True) + chance

    def _feature_terms(self, parts: Contributions, wording: str) -> list[tuple[float, str]]:
        return [
            (value, wording.format(self._written_names[name], cell(self.values[name])))
            for name, value in parts.features.items()
        ]

    def _sums(self, parts: Contributions) -> list[Grid]:
        def source(term: RulePart) -> str:
            tree = "" if parts.blends_one_tree else f"tree {term.tree}, "
            part = "" if term.part == 1 else f", {share(term.part)} of the row"
            return f"{tree}rule {term.rule}{part}: {term.conditions}"

        features = [*self._feature_terms(parts, "{} is {}"), (parts.other_features, "other features")]
        rules = [*((term.value, source(term)) for term in parts.rules), (parts.other_rules, "other rules")]
        start = "at the models' training averages" if parts.models else "the training average"
        sums = {
            "feature": _sum((parts.average, start), features, parts.score),
            "rule": _sum((parts.base, "the base"), rules, parts.score),
        }
        if not parts.has_average:
            del sums["feature"]
        if parts.models:
            del sums["rule"]
            weighted = len({model.weight for model in parts.models}) > 1
            sums["model"] = [
                [approximate(value), f"model {number}" + f", weight {approximate(weight)}" * weighted]
                for number, weight, value in parts.models
            ] + [
                [
                    approximate(parts.score),
                    "of the votes" if parts.pooling == "vote" else f"their {parts.pooling}",
                ]
            ]
        return [
            Grid(f"{_subject(parts)}, by {kind}:", [_NUMBER, _TEXT], lines) for kind, lines in sums.items()
        ]


def _with_none_for_nan(data: Any) -> Any:
    """A number that is `missing` is NaN, which JSON lacks."""
    if isinstance(data, dict):
        return {key: _with_none_for_nan(part) for key, part in data.items()}
    if isinstance(data, list):
        return list(map(_with_none_for_nan, data))
    return data if data == data else None


def _because(reason: str | None) -> str:
    return "" if reason is None else f", because {write_value(reason)}"


def _subject(parts: Contributions) -> str:
    owner = "" if parts.label is None else f" of {answer(parts.label, quoted=True)}"
    return f"The score{owner}" + f" (which wins above {approximate(parts.boundary)})" * bool(parts.boundary)


def _sum(start: tuple[float, str], terms: list[tuple[float, str]], total: float) -> list[list[str]]:
    """The lines of an addition, without those that round to nothing."""
    values = [total, *(value for value, _ in [start, *terms])]
    largest = max((abs(value) for value in values if value == value), default=0.0)

    def spelt(value: float, signed: bool = False) -> str:
        return aligned(value, largest, signed) if value == value else "missing"

    lines = [[spelt(start[0]), start[1]], *([spelt(value, True), words] for value, words in terms)]
    return [*(line for line in lines if line[0].strip("+0.")), [spelt(total), "in all"]]


def _probability(probability: float) -> str:
    """`combine sum` without a link gives scores that need not be shares."""
    return percent(probability) if 0 <= probability <= 1 else approximate(probability)
