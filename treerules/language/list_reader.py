"""Reading rules, lists and trees: from the parser's tokens to a RuleSet."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

from lark import Token

from treerules.language import literals
from treerules.language.condition_reader import ConditionReader
from treerules.language.header import Header
from treerules.language.messages import TokenError, at
from treerules.language.tokens import read_class
from treerules.language.written_trees import WrittenTreeReader, written_positions
from treerules.model.conditions import Condition
from treerules.model.members import fields_of_pool
from treerules.model.rules import Block, Combine, Rule, RuleId, Support
from treerules.model.ruleset import Position, RuleSet
from treerules.model.schema import Feature, Target
from treerules.model.scorecard import term_lists
from treerules.model.validation import NO_LONE_SCORE, InvalidRules, check_shares
from treerules.util.errors import RuleError
from treerules.util.limits import MAX_NESTING, MAX_RULE_ID


class _List(NamedTuple):
    block: Block
    depth: int


class _Term(NamedTuple):
    rule: Rule
    total: float | None


class _Tree(NamedTuple):
    keyword: Token | None
    tree_class: Token | None
    block: Block


class _Model(NamedTuple):
    start: Any
    """The token that an error points at if it has no better one."""
    weight: float
    header: Header
    parts: Sequence[Any]


class ListReader:
    """Takes the parser's rules, one method each. Without a target it only collects their outcomes."""

    def __init__(self, header: Header, conditions: ConditionReader) -> None:
        self.header, self.conditions = header, conditions
        self._written: list[Token] = []
        self.outcomes: list[Token] = []
        self._positions: list[tuple[int, Position]] = []
        self._ids: set[str] = set()
        self._lacks_id = False
        self._first_outcome: Token | None = None
        self._missing: Token | None = None
        self._supports: dict[str, Support] = {}
        self._scores: dict[str, tuple[float, ...]] = {}

    def read_rule(
        self,
        number: Token | None,
        keyword: Token,
        conditions: tuple[Condition, ...],
        share: Token | None,
        outcome: Token,
        rest: Token | _List | None,
        support: Token | None = None,
    ) -> tuple[Rule, Token, int]:
        """The rule, its keyword, and how many blocks deep it goes. `rest` is its reason or its block."""
        token = share
        try:
            weight = None if share is None else literals.read_amount(share)
            if isinstance(rest, _List):
                self._note_position(keyword, outcome, None)
                return Rule(conditions, rest.block, None, None, weight), keyword, rest.depth
            self._note_position(keyword, rest or outcome, support)
            if self.header.target is None:
                self.outcomes.append(outcome)
                return Rule(conditions, "", None, None, weight), keyword, 0
            token = number
            rule_id = self._id(number)
            token = outcome
            answer = self._outcome(outcome)
            token = rest
            reason = None if rest is None else str(literals.read_value(rest))
            token = support
            counted = self._support(support) if support else None
            return Rule(conditions, answer, counted, rule_id, weight, reason), keyword, 0
        except RuleError as error:
            raise TokenError(token or keyword, str(error)) from None

    def read_default(self, number: Token | None, keyword: Token, *rest: Any) -> tuple[Rule, Token, int]:
        return self.read_rule(number, keyword, (), *rest)

    def read_term(
        self,
        number: Token | None,
        keyword: Token,
        conditions: tuple[Condition, ...],
        verb: Token,
        weight: Token,
        reason: Token | None,
        support: Token | None,
    ) -> _Term:
        header = self.header
        if "COMBINE" in header.keywords and header.combine is not Combine.SUM:
            raise TokenError(header.keywords["COMBINE"], "Rules that say `add` are summed: remove this line.")
        if header.target is None and (named := header.arguments.get("SCORE")):
            raise TokenError(named, 'List both classes above, as in `target status: "bad", "good"`.')
        if number and not number.strip("0:"):
            raise TokenError(number, "In a scorecard, the id 0 stands for no rule. Count from 1.")
        header.combine, header.target = Combine.SUM, header.target or Target(None)
        rule = self.read_rule(number, keyword, conditions, None, weight, reason)[0]
        self._positions.pop()
        for _ in range(2):  # its unwritten default stands there too
            self._note_position(keyword, reason or weight, support)
        with at(support or weight):
            counted, total = (
                literals.read_term_support(support, header.class_indices) if support else (None, None)
            )
        return _Term(rule._replace(support=counted), total)

    def read_list(self, *parts: tuple[Rule, Token, int]) -> _List:
        rules, keywords, depths = zip(*parts, strict=True)
        block, depth = Block(rules), max(depths) + 1
        if depth > MAX_NESTING:
            raise TokenError(keywords[0], f"The limit is {MAX_NESTING:,} blocks within blocks.")
        if block.blends:
            try:
                check_shares(rules, self.header.blend)
            except InvalidRules as error:
                raise TokenError(keywords[int(error.subject)], str(error)) from None
        return _List(block, depth)

    def read_tree(
        self, keyword: Token | None, tree_class: Token | None, brace: Token | None, body: _List
    ) -> _Tree:
        block = body.block.numbered(keep=True) if self._lacks_id else body.block
        self._ids, self._lacks_id = set(), False
        return _Tree(keyword, tree_class, block)

    def read_written_tree(self, keyword: Token, tree_class: Token | None, body: Token) -> _Tree:
        self._written.append(body)
        return _Tree(keyword, tree_class, self._bulk_reader.read(body))

    def read_model_start(self, keyword: Token, weight: Token | None, brace: Token) -> tuple[Token, float]:
        self.header.enter_model(keyword)
        self._first_outcome = None
        with at(weight or keyword):
            return keyword, literals.read_amount(weight or "1")

    def read_model(self, start: tuple[Token, float], *parts: Any) -> _Model:
        return _Model(*start, self.header.leave_model(), parts)

    @cached_property
    def _bulk_reader(self) -> WrittenTreeReader:
        return WrittenTreeReader(self.header, self.conditions)

    def position_finder(self) -> Callable[[], list[Position]]:
        """Few callers want the positions, and finding those in written trees takes a second pass."""
        known, written = self._positions, self._written
        return lambda: [
            position
            for _, position in sorted(chain(known, *map(written_positions, written)), key=itemgetter(0))
        ]

    def ruleset(self, parts: list[Any], features: tuple[Feature, ...]) -> RuleSet:
        first = self._first_outcome or self._missing or next(iter(self._written), None)
        return self._model(_Model(first, 1.0, self.header, parts), features)

    def _model(self, model: _Model, features: tuple[Feature, ...]) -> RuleSet:
        header = model.header
        inner = [part for part in model.parts if isinstance(part, _Model)]
        if header.pooling and not inner:
            raise TokenError(header.keywords["COMBINE"], "There is no `model { ... }` below to combine.")
        trees = self._trees(model.parts)
        tied = [tree.tree_class for tree in trees if tree.tree_class is not None]
        indices = [read_class(token, header.class_indices) for token in tied]
        fields: dict[str, Any] = header.settings() | {"lists": tuple(tree.block for tree in trees)}
        if inner:
            fields |= fields_of_pool(
                [self._model(one, features) for one in inner], [one.weight for one in inner]
            )
        try:
            rules = RuleSet(features=features, tree_class=tuple(indices), **fields)
            if "SCORE" in header.keywords and rules.score_count > 1:
                raise InvalidRules(NO_LONE_SCORE, "score")
            return rules
        except InvalidRules as error:
            subjects = {
                **header.keywords,
                "BASE": header.arguments.get("BASE"),
                "MISSING ANSWER": self._missing,
                "TREE": trees[:2][-1].keyword if trees else None,
                "FOR": tied[0] if tied else None,
            }
            token = subjects.get(str(error.subject).upper()) or (inner[0] if inner else model).start
            raise TokenError(token, str(error)) from None

    def _trees(self, parts: Sequence[Any]) -> list[_Tree]:
        """The lists of a model, whether it is written as trees, as a scorecard or as one bare list."""
        if terms := [part for part in parts if isinstance(part, _Term)]:
            lists = term_lists([term.rule for term in terms], [term.total for term in terms])
            return [_Tree(None, None, block) for block in lists]
        trees = (self.read_tree(None, None, None, p) if isinstance(p, _List) else p for p in parts)
        return [tree for tree in trees if isinstance(tree, _Tree)]

    def _id(self, number: Token | None) -> RuleId | None:
        if number is None:
            self._lacks_id = True
            return None
        text = number[:-1]
        if (is_number := text.isascii() and text.isdigit()) and len(text) > 9:
            raise RuleError(f"An id has at most nine digits: the highest is {MAX_RULE_ID}.")
        rule_id = int(text) if is_number else literals.read_name(text)
        if str(rule_id) in self._ids:
            raise RuleError(f"Two rules have the id {rule_id}. Change one, or leave it out to get a new one.")
        self._ids.add(str(rule_id))
        return rule_id

    def _outcome(self, token: Token) -> Any:
        if token.type == "MISSING":
            self._missing = self._missing or token
            return None
        header, first = self.header, self._first_outcome or token
        self._first_outcome = first
        assert header.target is not None
        classes = header.target.classes
        if classes and header.combine in (Combine.FIRST, Combine.VOTE):
            if token.type == "SCORES":
                raise RuleError("Scores need `combine mean` or `combine sum`; else write one label.")
            return classes[literals.class_index(token.value, header.class_indices)]
        if token.type == "NUMBER" == first.type:
            return literals.read_finite(token.value)
        if token.type == "SCORES" == first.type and classes:
            if token.value not in self._scores:
                self._scores[token.value] = literals.read_entries(token.value[1:-1], header.class_indices)
            return self._scores[token.value]
        if classes:
            raise RuleError(
                'Scores decide in this file: give every rule a number, or every rule ("class"=0.5).'
            )
        raise RuleError("These rules predict a number: write one here.")

    def _support(self, token: Token) -> Any:
        if token.value not in self._supports:
            self._supports[token.value] = literals.read_support(token.value, self.header.class_indices)
        return self._supports[token.value]

    def _note_position(self, keyword: Any, outcome: Any, support: Any) -> None:
        span = (support.start_pos, support.end_pos) if support else (outcome.end_pos, outcome.end_pos)
        self._positions.append((keyword.start_pos, Position(keyword.line, *span)))
