"""A tree of an ensemble, exactly as treerules writes it, read in bulk into arrays.

The parser would take ten times as long, a token at a time. This reader accepts only what the parser
would, and reports no fault: at anything else it gives up, and the parser reads the whole file.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

from lark import Token

from treerules.language import literals
from treerules.language.condition_reader import ConditionReader
from treerules.language.header import Header
from treerules.model.conditions import Condition
from treerules.model.rules import Combine, Support
from treerules.model.ruleset import Position
from treerules.model.tree import NO_NODE, Tree, TreeBlock
from treerules.util.limits import MAX_NESTING

_NUMBER = r"[-+.0-9e]++"
_LINE = re.compile(
    r" ++(?:if (.+) then \{\r?\n(?! *+[0-9]++: else)"
    r"|([0-9]{1,9}): (?:if (.+?) then|(else)) "
    rf'({_NUMBER}|true|false|"(?:[^"\\\n]|\\.)*+"|\(.*?\))'
    r"(?:  (\[weight ([0-9]{1,15}+\.?[0-9]*+)\]|\[.*\]))?\r?\n(?(4) *+\}(?:\r?\n|\Z)))"
    r"|(?s:.)"
)
"""Its groups are the test that opens a block; or a leaf's id, test, `else`, outcome, support and weight."""
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"|`(?:[^`\\]|\\.)*`')
_OPENING = re.compile(r"\{  #(?= [0-9]+\r?\n)")


class NotAsWritten(Exception):
    """The text looks like a written tree, but someone has changed it."""


def without_written_trees(text: str) -> str:
    """The same file, with the same offsets, in which the parser takes no tree for one token."""
    return _OPENING.sub("{ ##", text)


class _Remembered(dict[str, Any]):
    """The value of each distinct text, read once."""

    def __init__(self, read: Callable[[str], Any]) -> None:
        super().__init__()
        self.read = read

    def __missing__(self, text: str) -> Any:
        value = self[text] = self.read(text)
        return value


class WrittenTreeReader:
    def __init__(self, header: Header, conditions: ConditionReader) -> None:
        if header.target is None or not header.features:
            raise NotAsWritten
        self.conditions, classes = conditions, header.class_indices
        self.tests = _Remembered(self._test)
        self.supports = _Remembered(lambda text: literals.read_support(text, classes) if text else None)
        self.has_labels = bool(classes) and header.combine in (Combine.FIRST, Combine.VOTE)
        labels = dict(zip(classes, header.target.classes, strict=True))
        scores = _Remembered(lambda text: literals.read_entries(text[1:-1], classes))
        self.outcomes = labels if self.has_labels else scores

    def read(self, token: Token) -> TreeBlock:
        try:
            nodes = self._nodes(token)
        except (KeyError, ValueError):
            raise NotAsWritten from None
        tests = nodes[::5]
        yes = [node if test else NO_NODE for node, test in enumerate(tests, 1)]
        return TreeBlock(Tree(tests, yes, nodes[1::5], nodes[2::5], nodes[3::5], nodes[4::5]))

    def _nodes(self, token: Token) -> list[Any]:
        """Five entries for each node: its test, `no`, outcome, support and id."""
        tests, outcomes, supports, has_labels = self.tests, self.outcomes, self.supports, self.has_labels
        nodes: list[Any] = []
        # The index in `nodes` of each open block's `no`. That of the whole tree falls on its last leaf.
        open_blocks = [-4]
        for opener, number, test, _, outcome, support, weight in _LINE.findall(token, token.index("\n") + 1):
            if not (opener or number) or not 0 < len(open_blocks) <= MAX_NESTING:
                raise NotAsWritten
            if opener:
                open_blocks.append(len(nodes) + 1)
                nodes += tests[opener], NO_NODE, None, None, None
                continue
            if test:
                nodes += tests[test], len(nodes) // 5 + 2, None, None, None
            # A booster's numbers hardly ever repeat, so they are not remembered.
            answer = outcomes[outcome] if has_labels or outcome[0] == "(" else float(outcome)
            counted = Support(None, None, float(weight)) if weight else supports[support]
            nodes += (), NO_NODE, answer, counted, int(number)
            if not test:
                closed = open_blocks.pop()
                nodes[closed] = len(nodes) // 5 if open_blocks else NO_NODE
        if open_blocks:
            raise NotAsWritten
        return nodes

    def _test(self, text: str) -> tuple[Condition, ...]:
        has_comment = "#" in text and "#" in _QUOTED.sub("", text)
        if has_comment or len(conditions := self.conditions.from_text(text)) > 1:
            raise NotAsWritten
        return conditions


def written_positions(token: Any) -> Iterator[tuple[int, Position]]:
    """Where each rule of a written tree starts in the file, and its position."""
    line = token.line + 1
    for rule in _LINE.finditer(token, token.index("\n") + 1):
        start, end = (
            rule.span(6) if rule[6] else (rule.end(5) if rule[5] else rule.end(1) + len(" then {"),) * 2
        )
        yield token.start_pos + rule.start(), Position(line, token.start_pos + start, token.start_pos + end)
        line += 2 if rule[4] else 1
