"""One list of a RuleSet as Graphviz DOT: a tree where it is one, and else a ladder of rules."""

from bisect import bisect
from collections.abc import Mapping, Sequence
from functools import partial
from html import escape
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from rich.cells import cell_len

from treerules.compile.outline import outline
from treerules.compile.totals import NodeTotals, from_leaves, node_totals, shown_answer, together
from treerules.language.display import cell, counted, plain
from treerules.language.literals import percent
from treerules.language.phrases import features_behind
from treerules.language.summary import cutoff_words
from treerules.model.conditions import Compound, Condition, Surrogates
from treerules.model.rules import Rule, RuleId
from treerules.model.ruleset import RuleSet
from treerules.targets.graphviz.events import Events
from treerules.targets.graphviz.paint import GREY, Bar, Classes, Rates, Values, painter, tint
from treerules.targets.graphviz.view import Part, fits_sideways, opened
from treerules.targets.graphviz.words import (
    Phrase,
    definition_captions,
    is_worded,
    phrases,
    rule_phrases,
    wrapped,
)
from treerules.util.errors import OptionError
from treerules.util.templates import render

_FONTS = "Arial,Liberation Sans,Helvetica,sans-serif"
_PATH = "#3E4C59"
_BAR_WIDTH = 72
_WIDEST_EDGE = 13
_LONGEST_EDGE = 10
_CHARACTER_WIDTH = 6.3
_LEGEND_COLUMNS = 4
_VALUE_WIDTH = 36
_REASON_WIDTH = 30


class Highlight(NamedTuple):
    """One row, and the rules it reaches: several if it is blended."""

    title: str
    values: Mapping[str, Any]
    rule_ids: Sequence[RuleId | None]
    verdict: tuple[str, str] = ("", "")
    """For a scorecard: the row's score, and what follows from it."""


class Box(NamedTuple):
    key: str
    kind: str
    """`question`, `rule`, `answer` or `folded`."""
    heading: list[str]
    tests: list[Phrase]
    bar: list[tuple[str, int]]
    support: str
    tag: str
    values: list[str]
    """The highlighted row's."""
    fill: str
    border: str
    lit: bool | None
    """Whether the highlighted row passes here; None if there is no such row."""
    fork: tuple[float, str] | None = None
    """The width and colour of the line out of a box that has branches."""
    reason: Sequence[str] = ()


class Edge(NamedTuple):
    tail: str
    head: str
    words: list[Phrase]
    width: float
    colour: str
    lit: bool | None
    level: bool
    """Whether its two boxes stand side by side, as a rule of a list and its answer do."""


class Picture:
    def __init__(
        self,
        rules: RuleSet,
        tree_index: int = 0,
        max_depth: int | None = None,
        row: Highlight | None = None,
        sha256: str = "",
        events: Events | None = None,
        part: Part | None = None,
    ) -> None:
        self.rules, self.tree_index, self.row, self.sha256 = rules, tree_index, row, sha256
        self.shape = shape = outline(rules, tree_index)
        self.sizes = node_totals(shape, partial(shown_answer, rules), unknown_mass=0.0)
        answers = painter(rules, tree_index, self.sizes)
        self.paint: Classes | Values | Rates = answers
        if events:
            children, leaves = [n.children for n in shape.nodes], [n.leaf for n in shape.nodes]
            self.sizes = from_leaves(children, leaves, events.totals, together)
            rates = (rate for size in self.sizes if size.rows != 0 for rate in size.answer)
            self.paint = Rates(events.name, rates, answers)
        self.part = part
        self.sequels: dict[int, int] = {}
        """The node at the top of each later part that this one points to, by the number of that part."""
        self.path = {
            node for rule in (row.rule_ids if row else ()) for node in shape.trail(shape.by_id[rule])
        }
        self.shown = opened(shape, self.sizes, max_depth, self.path, part)
        self.heaviest = self.sizes[0].mass or 1.0
        self.boxes: list[Box] = []
        self.edges: list[Edge] = []
        self.folded = 0
        self._draw()

    def dot(self, font: str | None = None, dpi: int | None = None, titled: bool = True) -> str:
        legend = self.paint.legend()
        tests = (test for box in self.boxes for test in box.tests)
        conditions = [f"and {test.name} {line} {test.note}" for test in tests for line in test.lines or [""]]
        answers = [line for box in self.boxes if box.kind != "question" for line in box.heading]
        return render_dot(
            "graphviz.dot.j2",
            self.rules,
            font,
            dpi=dpi,
            sha256=self.sha256,
            is_list=self.shape.is_list,
            sideways=not self.shape.is_list and fits_sideways(self.shown, self.part),
            titled=titled,
            captions=self.captions() + definition_captions(self.rules),
            legend=[legend[i : i + _LEGEND_COLUMNS] for i in range(0, len(legend), _LEGEND_COLUMNS)],
            rule_width=_width(conditions),
            answer_width=max(_BAR_WIDTH, round(1.15 * _width(answers))),
            # Many branches need more room, so that none runs behind another's condition.
            edge_length=min(max(map(len, self.shown.values()), default=0), _LONGEST_EDGE),
            boxes=self.boxes,
            edges=self.edges,
        )

    def captions(self) -> list[str]:
        trees, count = len(self.rules.lists), counted(self.sizes[0].rules, "rule")
        ends = list(accumulate(member.list_count for member in self.rules.members))
        facts = [
            f"tree {self.tree_index + 1:,} of {trees:,}" if trees > 1 else "",
            f"in model {bisect(ends, self.tree_index) + 1:,} of {len(ends):,}" if ends else "",
            f"{count}, {self.folded:,} of them folded" if self.folded else count,
            "the first that holds decides" if self.shape.is_list else "",
            "" if self.sizes[0].rows is None else counted(self.sizes[0].rows, "row"),
            f"the dark path is {self.row.title}" if self.row else "",
        ]
        captions = [" · ".join(filter(None, facts))]
        if self.rules.threshold is not None:
            captions.append(f"Cut-off{' of the whole model' * (trees > 1)}: {cutoff_words(self.rules)}.")
        if self.shape.is_list:
            captions.append("A missing value fails a condition, unless that says “or missing”.")
        if self.rules.lists[self.tree_index].blends:
            captions.append("A missing value follows every branch, in the shares shown.")
        if isinstance(self.paint, Rates) and (note := self.paint.note()):
            captions.append(note)
        return captions

    def _draw(self) -> None:
        pending = [self.part.root if self.part else 0]
        while pending:
            node = pending.pop()
            size, children = self.sizes[node], self.shown.get(node)
            if children is None:
                leaf = self.shape.nodes[node].leaf
                self._add_end(f"n{node}", size, leaf, self._lit(node), None if leaf else self._sequel(node))
                continue
            self._add_question(node)
            for child in children:
                level = self.shape.is_list and child == children[0]
                self._add_edge(
                    node, f"n{child}", self._words(child), self.sizes[child], self._lit(child), level
                )
            if others := set(self.shape.nodes[node].children).difference(children):
                rest, lit = together([self.sizes[child] for child in sorted(others)]), self._lit(-1)
                self._add_end(f"rest{node}", rest, None, lit)
                self._add_edge(
                    node, f"rest{node}", [Phrase("", [f"{len(others):,} others"])], rest, lit, False
                )
            pending += reversed(children)

    def _sequel(self, node: int) -> int | None:
        if not self.part or len(self.sequels) == len(self.part.sequels):
            return None
        number = self.part.sequels[len(self.sequels)]
        self.sequels[number] = node
        return number

    def _lit(self, node: int) -> bool | None:
        return node in self.path if self.row else None

    def _add_question(self, node: int) -> None:
        shape, size, lit = self.shape, self.sizes[node], self._lit(node)
        names, whole = shape.deciding_features(node), self._whole_rule(node)
        row = self.row.values if self.row and lit else {}
        if whole and not any(isinstance(test, Surrogates) for test in whole):
            names = features_behind(whole, self.rules.schema)
        values = [f"{plain(name) if whole else 'this row'}: {cell(row[name])}" for name in names if row]
        bar, support = ([], "") if whole else self.paint.of_question(size)
        self.boxes.append(
            Box(
                key=f"n{node}",
                kind="rule" if whole else "question",
                heading=[] if whole else wrapped(plain(names[0])),
                tests=rule_phrases(whole, self.rules),
                bar=_bar(bar, lit),
                support=support,
                tag="",
                values=[line for value in values for line in wrapped(value, _VALUE_WIDTH)],
                fill="#FFFFFF",
                border=_outlined(GREY, lit),
                lit=lit,
                fork=self._line(size, lit),
            )
        )

    def _whole_rule(self, node: int) -> tuple[Condition, ...]:
        """The conditions that a node's own box must hold, because its branches can only say yes and no."""
        conditions = self.shape.nodes[self.shape.nodes[node].children[0]].conditions
        is_whole = self.shape.is_list or len(conditions) > 1 or is_worded(conditions[0], self.rules.schema)
        return conditions if is_whole else ()

    def _add_end(
        self, key: str, size: NodeTotals, leaf: Rule | None, lit: bool | None, sequel: int | None = None
    ) -> None:
        look = self.paint.look(size, leaf)
        self.folded += 0 if leaf or sequel else size.rules
        hidden = f"{counted(size.rules, 'rule')} {f'in part {sequel}' if sequel else 'folded'}"
        fill = tint(look.fill, 0.7 * (lit is False)) if look.fill else ""
        self.boxes.append(
            Box(
                key=key,
                kind="answer" if leaf else "folded",
                heading=wrapped(look.answer),
                tests=[],
                bar=_bar(look.bar, lit),
                support=look.support,
                tag=f"rule {leaf.id}" if leaf else hidden,
                values=[],
                fill=(fill or tint(look.colour, 0.96 if lit is False else 0.87)) if leaf else "#FFFFFF",
                border=_outlined(look.colour if leaf else GREY, lit),
                lit=lit,
                reason=wrapped(self.rules.reasons.get(leaf.id, "") if leaf else "", _REASON_WIDTH),
            )
        )

    def _add_edge(
        self, tail: int, head: str, words: list[Phrase], size: NodeTotals, lit: bool | None, level: bool
    ) -> None:
        self.edges.append(Edge(f"n{tail}", head, words, *self._line(size, lit), lit, level))

    def _line(self, size: NodeTotals, lit: bool | None) -> tuple[float, str]:
        width = round(1.2 + _WIDEST_EDGE * size.mass / self.heaviest, 1)
        return (max(width, 2.5), _PATH) if lit else (width, tint(GREY, 0.5 if lit is None else 0.75))

    def _words(self, child: int) -> list[Phrase]:
        node = self.shape.nodes[child]
        first = self.shape.nodes[node.parent].children[0]
        if self._whole_rule(node.parent):
            return [Phrase("", ["yes" if child == first else "no"])]
        words = phrases(self._as_reached(child, node.conditions[0]), self.rules.schema, True)
        return words if not node.share else [*words, Phrase("", [], f"{percent(node.share)} of missing")]

    def _as_reached(self, node: int, test: Condition) -> Condition:
        """A branch's test, without the categories or missing values that an earlier one has taken."""
        if isinstance(test, Compound):
            return test
        for known in reversed(self.shape.path(node)):
            if not isinstance(known, Compound) and known.feature == test.feature:
                has_cuts = self.rules.schema[test.feature].kind.has_cuts
                return test.or_missing(known.missing) if has_cuts else known
        return test


def render_dot(template: str, rules: RuleSet, font: str | None, **values: Any) -> str:
    # Graphviz copies a font's name into SVG as it is.
    if font and (not font.isprintable() or set(font) & set('"<>&\\')):
        raise OptionError(f"{font!r} is not the name of a font. Use one such as Noto Sans CJK JP.")
    title = plain(rules.target.name or "Rules")
    return render(template, text=_escaped, font=font or _FONTS, title=title, **values)


def _width(lines: list[str]) -> int:
    """Points enough for the longest line, so that the boxes of a list can be equally wide."""
    return round(_CHARACTER_WIDTH * max(map(cell_len, lines), default=0))


def _outlined(colour: str, lit: bool | None) -> str:
    return _PATH if lit else colour if lit is None else tint(colour, 0.6)


def _bar(shares: Bar, lit: bool | None) -> list[tuple[str, int]]:
    total = sum(max(share, 0) for _, share in shares) or 1
    ends = accumulate((max(share, 0) / total for _, share in shares), initial=0.0)
    widths = (round(_BAR_WIDTH * end) - round(_BAR_WIDTH * start) for start, end in pairwise(ends))
    return [
        (tint(colour, 0.55) if lit is False else colour, width)
        for (colour, _), width in zip(shares, widths, strict=True)
        if width
    ]


def _escaped(text: str) -> str:
    """Text for an HTML-like label, in which Graphviz would still expand `\\N` and the like."""
    return escape(text, quote=False).replace("\\", "\\\\").replace("]", "&#93;")
