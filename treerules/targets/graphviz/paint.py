"""What a box says about its rules, and in which colours."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from treerules.compile.totals import NodeTotals, shown_answer
from treerules.language.display import amount, approximate, counted, plain, share
from treerules.language.literals import percent
from treerules.model.cutoff import label_for
from treerules.model.links import Link
from treerules.model.rules import Combine, Rule
from treerules.model.ruleset import RuleSet

# Okabe and Ito's palette, whose colours stay apart under the common kinds of colour blindness.
PALETTE = ("#E69F00", "#0072B2", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#333333")
ORANGE, BLUE, VERMILION = PALETTE[0], PALETTE[1], PALETTE[5]
GREY, TRACK = "#8A929C", "#DDE1E6"

Bar = list[tuple[str, float]]
"""Colours and their shares of the width."""


class Look(NamedTuple):
    answer: str
    support: str
    """How many rows reach the box, and how they divide."""
    colour: str
    bar: Bar
    fill: str = ""
    """By default, a pale tint of the colour."""


def tint(colour: str, part: float) -> str:
    """A colour moved part of the way to white."""
    return (
        "#" + bytes(round(value + (255 - value) * part) for value in bytes.fromhex(colour[1:])).hex().upper()
    )


def has_shares(rules: RuleSet) -> bool:
    """Whether a leaf speaks of classes and their shares, and not of a number or a score."""
    averaged = rules.combine is Combine.MEAN and rules.link is Link.IDENTITY and not rules.tree_class
    return rules.has_labels or (averaged and rules.score_count > 1)


def painter(rules: RuleSet, tree_index: int, sizes: Sequence[NodeTotals]) -> "Classes | Values":
    for model in rules.innermost:  # a tree is painted as one of the model that holds it
        if tree_index < len(model.lists):
            rules = model
            break
        tree_index -= len(model.lists)
    if has_shares(rules):
        return Classes(rules)
    return Values(rules, tree_index, [value for size in sizes for value in size.answer])


class Classes:
    """A bar of class shares. Past the palette, colours would mislead, so it shows the named class alone."""

    def __init__(self, rules: RuleSet) -> None:
        self.rules = rules
        self.few = len(rules.classes) <= len(PALETTE)

    def legend(self) -> list[tuple[str, str]]:
        if self.few:
            return list(zip(PALETTE, map(plain, self.rules.classes), strict=False))
        return [(BLUE, "the class named"), (TRACK, f"the other {len(self.rules.classes) - 1} classes")]

    def look(self, size: NodeTotals, leaf: Rule | None) -> Look:
        shares, classes = size.answer, self.rules.classes
        if leaf and leaf.outcome is None:
            return Look(plain(None), _rows(size), GREY, [])
        if leaf and not isinstance(leaf.outcome, tuple):
            named = classes.index(leaf.outcome)  # type: ignore[arg-type]
        elif shares:
            # A cut-off on the votes, or on calibrated probabilities, is none in a tree.
            voting = self.rules.combine is Combine.VOTE or self.rules.calibration
            likeliest = max(self.rules.tie_order, key=shares.__getitem__)
            named = likeliest if voting else classes.index(label_for(self.rules, shares))
        else:
            return Look("", _rows(size), GREY, [])
        colour = PALETTE[named] if self.few else BLUE
        if not shares or size.rows == 0:
            return Look(plain(classes[named]), _rows(size), colour, [])
        bar = zip(PALETTE, shares, strict=False) if self.few else _gauge(BLUE, shares[named])
        of = "" if size.rows is None else f" of {amount(size.rows)}"
        return Look(plain(classes[named]), percent(shares[named]) + of, colour, list(bar))

    def of_question(self, size: NodeTotals) -> tuple[Bar, str]:
        """The bar and the support of a box that asks a question."""
        return self.look(size, None).bar if self.few else [], _rows(size)


class Values:
    """A gauge from the lowest value to the highest, or for scores that add up, from zero."""

    def __init__(self, rules: RuleSet, tree_index: int, values: list[float]) -> None:
        self.rules, self.tree_index = rules, tree_index
        self.signed = rules.combine is Combine.SUM
        self.low, self.high = min(values, default=0.0), max(values, default=0.0)

    def legend(self) -> list[tuple[str, str]]:
        rules = self.rules
        if not self.signed:
            return [
                (self._shade(0), f"lowest, {approximate(self.low)}"),
                (BLUE, f"highest, {approximate(self.high)}"),
            ]
        if rules.tree_class:
            name = plain(rules.classes[rules.tree_class[self.tree_index]])
            return [(ORANGE, f"against {name}"), (BLUE, f"towards {name}")]
        if rules.score_count < len(rules.classes):
            other, own = (plain(rules.classes[i]) for i in (1 - rules.score_class, rules.score_class))
            return [(ORANGE, f"towards {other}"), (BLUE, f"towards {own}")]
        return [(ORANGE, "lowers the score"), (BLUE, "raises the score")]

    def look(self, size: NodeTotals, leaf: Rule | None) -> Look:
        if not size.answer:
            return Look(plain(None) if leaf else "", _rows(size), GREY, [])
        value = max(size.answer)
        text = approximate(value, self.signed)
        if len(size.answer) > 1:
            text = f"{plain(self.rules.classes[size.answer.index(value)])} {text}"
        elif self.rules.tree_class:
            text = f"{plain(self.rules.classes[self.rules.tree_class[self.tree_index]])} {text}"
        if self.signed:
            colour, part = BLUE if value > 0 else ORANGE, abs(value) / (max(-self.low, self.high) or 1)
        else:
            part = (value / 2 - self.low / 2) / (self.high / 2 - self.low / 2 or 1)
            colour = self._shade(part)
        return Look(text, _rows(size), colour, _gauge(colour, max(part, 0.03)))

    def of_question(self, size: NodeTotals) -> tuple[Bar, str]:
        mean = (
            f", mean {approximate(size.answer[0])}" if size.rows and size.answer and not self.signed else ""
        )
        return [], _rows(size) + mean

    @staticmethod
    def _shade(part: float) -> str:
        return tint(BLUE, 0.65 * (1 - min(max(part, 0), 1)))


class Rates:
    """A shade and a gauge for the event rate, from zero to the highest. `answers` names what a rule says."""

    def __init__(self, name: str, rates: Iterable[float], answers: "Classes | Values") -> None:
        self.name, self.answers, self.top = name, answers, max(rates, default=0.0) or 1.0

    def legend(self) -> list[tuple[str, str]]:
        return [(self.shade(rate), f"{share(rate)} {self.name}") for rate in (0.0, self.top / 2, self.top)]

    def look(self, size: NodeTotals, leaf: Rule | None) -> Look:
        answer = ""
        if leaf:
            answer = self.answers.look(
                NodeTotals(1, None, 0, shown_answer(self.answers.rules, leaf)), leaf
            ).answer
        if not size.answer or size.rows == 0:
            return Look(answer, _rows(size), GREY, [])
        (rate,) = size.answer
        of = "" if size.rows is None else f" of {amount(size.rows)}"
        gauge = _gauge(VERMILION, rate / self.top)
        return Look(answer, f"{share(rate)} {self.name}{of}", VERMILION, gauge, self.shade(rate))

    def of_question(self, size: NodeTotals) -> tuple[Bar, str]:
        look = self.look(size, None)
        return look.bar, look.support

    def note(self) -> str:
        """What the legend of a score would have said."""
        if not (isinstance(self.answers, Values) and self.answers.signed and self.answers.rules.classes):
            return ""
        return f"A score above zero counts {self.answers.legend()[1][1]}." * (
            self.answers.rules.score_count == 1
        )

    def shade(self, rate: float) -> str:
        return tint(VERMILION, 0.96 - 0.45 * min(rate / self.top, 1))


def _gauge(colour: str, part: float) -> Bar:
    return [(colour, part), (TRACK, 1 - part)]


def _rows(size: NodeTotals) -> str:
    if size.rows is None:
        return f"weight {amount(size.mass)}" if size.mass and size.answer else ""
    return counted(size.rows, "row")
