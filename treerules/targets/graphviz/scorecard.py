"""A scorecard as Graphviz DOT: a table with a line for each rule, and a bar for its points."""

from typing import TYPE_CHECKING, Any, NamedTuple

from treerules.language.display import (
    against_cutoff,
    amount,
    answer,
    approximate,
    cell,
    counted,
    plain,
    share,
)
from treerules.language.phrases import features_behind
from treerules.language.summary import cutoff_words, stage_sentences
from treerules.model.cutoff import named_event
from treerules.model.links import Link
from treerules.model.rules import Rule, RuleId
from treerules.model.ruleset import RuleSet
from treerules.model.scorecard import NO_RULE, counted_rows
from treerules.targets.graphviz.events import Events
from treerules.targets.graphviz.paint import BLUE, ORANGE, Rates, Values, tint
from treerules.targets.graphviz.picture import Highlight, render_dot
from treerules.targets.graphviz.words import Phrase, definition_captions, rule_phrases, wrapped

if TYPE_CHECKING:
    from treerules.model.table import Table

_MOST_DRAWN = 40
_BAR_WIDTH = 150
_VALUE_WIDTH = 36


class Line(NamedTuple):
    id: RuleId | None
    tests: list[Phrase]
    points: str
    raises: bool
    width: int
    colour: str
    rows: str
    rate: str
    shade: str
    """The event rate among its rows, and the colour for that."""
    values: list[str]
    """The highlighted row's."""
    lit: bool | None
    """Whether the rule holds for the highlighted row; None if there is no such row."""


class ScorecardPicture:
    def __init__(
        self,
        rules: RuleSet,
        max_depth: int | None = None,
        row: Highlight | None = None,
        sha256: str = "",
        events: Events | None = None,
    ) -> None:
        self.rules, self.row, self.sha256 = rules, row, sha256
        weights: list[Any] = [term.outcome for term in rules.terms]
        self.paint = Values(rules, 0, [0.0, *weights])
        self.events = events
        if events:
            rates = (rate or 0 for _, rate in events.by_rule.values())
            self.shade = Rates(events.name, rates, self.paint).shade
        self.span = self.paint.high / 2 - self.paint.low / 2 or 1.0
        self.held = set(row.rule_ids) if row else set()
        order = list(range(len(weights)))
        if max_depth is None:
            order.sort(key=lambda index: -abs(weights[index]))
        shown = set(order[: _MOST_DRAWN if max_depth is None else max_depth])
        self.boxes = [
            self._line(term, weights[index], events.rows if events else counted_rows(rules.lists[index]))
            for index, term in enumerate(rules.terms)
            if index in shown or term.id in self.held
        ]
        self.folded = len(weights) - len(self.boxes)

    def dot(self, font: str | None = None, dpi: int | None = None) -> str:
        return render_dot(
            "scorecard.dot.j2",
            self.rules,
            font,
            dpi=dpi,
            sha256=self.sha256,
            captions=self._captions(),
            legend=[self.paint.legend()],
            base=approximate(sum(self.rules.base)),
            lines=self.boxes,
            folded=f"{counted(self.folded, 'rule')} folded" if self.folded else "",
            has_rows=any(line.rows for line in self.boxes),
            event=self.events and self.events.name,
            row=self.row,
        )

    def _captions(self) -> list[str]:
        rules, totals = self.rules, set(map(counted_rows, self.rules.lists))
        total = self.events.rows if self.events else totals.pop() if len(totals) == 1 else None
        facts = [
            f"a scorecard of {counted(len(rules.terms), 'rule')}",
            "each that holds adds its points",
            "" if total is None else counted(total, "row"),
        ]
        outcome = "the prediction"
        if rules.is_classifier:
            scored = plain(rules.classes[rules.score_class])
            outcome = f"the probability of {scored}"
        scale = "" if rules.scale == 1 else f" times {approximate(rules.scale)}"
        captions = [
            " · ".join(filter(None, facts)),
            ""
            if rules.link is Link.IDENTITY
            else f"The {rules.link} link turns the score{scale} into {outcome}.",
        ]
        captions += stage_sentences(rules)
        if rules.is_classifier:
            usual = "a probability of 0.5" if rules.calibration else f"a score of {rules.boundary:g}"
            captions.append(f"Cut-off: {cutoff_words(rules) or f'{scored} above {usual}'}.")
        captions.append("A missing value fails a condition, unless that says “or missing”.")
        return [line for caption in captions for line in wrapped(caption, 80)] + definition_captions(rules)

    def _line(self, term: Rule, weight: float, total: float | None) -> Line:
        lit = term.id in self.held if self.row else None
        colour, rows = BLUE if weight > 0 else ORANGE, term.support and term.support.rows
        names = features_behind(term.conditions, self.rules.schema)
        values = [f"{plain(name)}: {cell(self.row.values[name])}" for name in names if self.row]
        reason = [Phrase("", [], line) for line in wrapped(term.reason or "", _VALUE_WIDTH)]
        rows, rate = self.events.by_rule[term.id] if self.events else (rows, None)
        return Line(
            id=term.id,
            tests=[*rule_phrases(term.conditions, self.rules), *reason],
            points=approximate(weight, signed=True),
            raises=weight > 0,
            width=max(round(abs(weight) / 2 / self.span * _BAR_WIDTH), 2) if weight else 0,
            colour=tint(colour, 0.7) if lit is False else colour,
            rows="" if rows is None else amount(rows) + (f" ({share(rows / total)})" if total else ""),
            rate="" if rate is None else share(rate),
            shade="#FFFFFF" if rate is None else self.shade(rate),
            values=[line for value in values for line in wrapped(value, _VALUE_WIDTH)],
            lit=lit,
        )


def scored_row(rules: RuleSet, table: "Table", row: Highlight) -> Highlight:
    """The highlight for a table of one row, with every rule that holds and the verdict."""
    from treerules.runtime.predict import Outputs

    outputs = Outputs(rules, table)
    verdict = answer(outputs.predictions().tolist()[0])
    if (event := named_event(rules)) is not None:
        probability = outputs.probabilities()[0, rules.classes.index(event)].item()
        verdict += f" ({against_cutoff(probability, rules.threshold or 0.5)[0]} {plain(event)})"
    held = [rule for rule in outputs.rule_ids()[0].tolist() if rule != NO_RULE]
    return row._replace(rule_ids=held, verdict=(approximate(outputs.scores().item()), verdict))
