"""Reading rules, lists and trees: from the parser's tokens to a RuleSet."""

from operator import itemgetter
from typing import Any, NamedTuple

from lark import Token

from treerules.core.conditions import Condition, simple_parts
from treerules.core.errors import RuleError
from treerules.core.limits import MAX_NESTING, MAX_RULE_ID
from treerules.core.rules import Block, Rule, Support
from treerules.core.ruleset import Combine, Place, RuleSet
from treerules.core.schema import Feature
from treerules.language import literals
from treerules.language.header import Header
from treerules.language.messages import Misplaced, at


class _List(NamedTuple):
    block: Block
    depth: int


class _Tree(NamedTuple):
    keyword: Token | None
    feeds: Token | None
    block: Block


class ListReader:
    """Takes the parser's rules, one method each. Without a target it only collects their outcomes."""

    def __init__(self, header: Header) -> None:
        self.header = header
        self.outcomes: list[Token] = []
        self._places: list[tuple[int, Place]] = []
        self._ids: set[int] = set()
        self._lacks_id = False
        self._first_outcome: Token | None = None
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
    ) -> tuple[Rule, Token, int]:
        """The rule, its keyword, and how many blocks deep it goes."""
        token = share
        try:
            weight = None if share is None else literals.read_amount(share)
            if isinstance(rest, _List):
                self._note_place(keyword, outcome, None)
                return Rule(conditions, rest.block, None, None, weight), keyword, rest.depth
            self._note_place(keyword, outcome, rest)
            if self.header.target is None:
                self.outcomes.append(outcome)
                return Rule(conditions, "", None, None, weight), keyword, 0
            token = number
            rule_id = self._id(number)
            token = outcome
            answer = self._outcome(outcome)
            token = rest
            return (
                Rule(conditions, answer, self._support(rest) if rest else None, rule_id, weight),
                keyword,
                0,
            )
        except RuleError as error:
            raise Misplaced(token or keyword, str(error)) from None

    def read_default(self, number: Token | None, keyword: Token, *rest: Any) -> tuple[Rule, Token, int]:
        return self.read_rule(number, keyword, (), *rest)

    def read_list(self, *parts: tuple[Rule, Token, int]) -> _List:
        rules, keywords, depths = zip(*parts, strict=True)
        block, depth = Block(rules), max(depths) + 1
        if depth > MAX_NESTING:
            raise Misplaced(keywords[0], f"The limit is {MAX_NESTING:,} blocks within blocks.")
        if block.blends:
            self._check_blended(rules, keywords)
        return _List(block, depth)

    def read_tree(
        self, keyword: Token | None, feeds: Token | None, brace: Token | None, body: _List
    ) -> _Tree:
        block = body.block.numbered(keep=True) if self._lacks_id else body.block
        self._ids, self._lacks_id = set(), False
        return _Tree(keyword, feeds, block)

    def places(self) -> tuple[Place, ...]:
        return tuple(place for _, place in sorted(self._places, key=itemgetter(0)))

    def ruleset(self, parts: list[Any], features: tuple[Feature, ...]) -> RuleSet:
        header = self.header
        assert header.target is not None and self._first_outcome is not None
        trees = [part for part in parts if isinstance(part, _Tree)] or [
            self.read_tree(None, None, None, parts[-1])
        ]
        if header.combine is Combine.FIRST and len(trees) > 1:
            raise Misplaced(
                trees[1].keyword or self._first_outcome, "Say how the trees combine, as in `combine vote`."
            )
        feeds = self._feeds(trees)
        classes = len(header.target.classes)
        scalar = header.combine in (Combine.MEAN, Combine.SUM) and self._first_outcome.type == "NUMBER"
        if scalar and classes not in (0, 2) and not feeds:
            raise Misplaced(
                self._first_outcome, 'Give a score per class, as in ("a"=0.5), or write `tree for "a"`.'
            )
        if scalar and classes and not feeds and header.link == "identity" and header.combine is Combine.MEAN:
            raise Misplaced(
                self._first_outcome, 'A mean of probabilities names their classes, as in ("a"=0.5).'
            )
        score_count = 1 if scalar and not feeds else max(classes, 1)
        header.check_combination(score_count)
        return RuleSet(
            target=header.target,
            features=features,
            lists=tuple(tree.block for tree in trees),
            combine=header.combine,
            feeds=feeds,
            base=header.base(score_count),
            link=header.link,
            scale=header.scale,
            ties=header.ties(),
            blend=header.blend,
            notes=tuple(header.notes),
        )

    def _feeds(self, trees: list[_Tree]) -> tuple[int, ...]:
        tied = [tree.feeds for tree in trees if tree.feeds is not None]
        if not tied:
            return ()
        feeds = []
        for token in tied:
            with at(token):
                feeds.append(literals.class_position(token, self.header.class_positions))
        assert self._first_outcome is not None
        combine = self.header.combine
        if len(tied) < len(trees) or self._first_outcome.type != "NUMBER" or combine not in ("sum", "mean"):
            raise Misplaced(
                tied[0], "With `tree for`, every tree names its class and gives numbers to sum or average."
            )
        if (
            combine is Combine.MEAN
            and len({feeds.count(i) for i in self.header.class_positions.values()}) > 1
        ):
            raise Misplaced(tied[0], "A mean needs as many trees for each class.")
        return tuple(feeds)

    def _id(self, number: Token | None) -> int | None:
        if number is None:
            self._lacks_id = True
            return None
        if len(number) > 10:
            raise RuleError(f"An id has at most nine digits: the highest is {MAX_RULE_ID}.")
        rule_id = int(number[:-1])
        if rule_id in self._ids:
            raise RuleError(f"Two rules have the id {rule_id}. Change one, or leave it out to get a new one.")
        self._ids.add(rule_id)
        return rule_id

    def _outcome(self, token: Token) -> Any:
        header, first = self.header, self._first_outcome or token
        self._first_outcome = first
        assert header.target is not None
        classes = header.target.classes
        if classes and header.combine in (Combine.FIRST, Combine.VOTE):
            if token.type == "SCORES":
                raise RuleError("Scores need `combine mean` or `combine sum`; else write one label.")
            return classes[literals.class_position(token.value, header.class_positions)]
        if token.type == "NUMBER" == first.type:
            return literals.read_finite(token.value)
        if token.type == "SCORES" == first.type and classes:
            if token.value not in self._scores:
                self._scores[token.value] = literals.read_entries(token.value[1:-1], header.class_positions)
            return self._scores[token.value]
        if classes:
            raise RuleError(
                'Scores decide in this file: give every rule a number, or every rule ("class"=0.5).'
            )
        raise RuleError("These rules predict a number: write one here.")

    def _support(self, token: Token) -> Any:
        if token.value not in self._supports:
            self._supports[token.value] = literals.read_support(token.value, self.header.class_positions)
        return self._supports[token.value]

    def _note_place(self, keyword: Any, outcome: Any, support: Any) -> None:
        span = (support.start_pos, support.end_pos) if support else (outcome.end_pos, outcome.end_pos)
        self._places.append((keyword.start_pos, Place(keyword.line, *span)))

    def _check_blended(self, rules: tuple[Rule, ...], keywords: tuple[Token, ...]) -> None:
        if not self.header.blend:
            raise Misplaced(keywords[0], "Shares need the line `missing blend` at the top of the file.")
        if not 0 < sum(rule.share or 0 for rule in rules) < float("inf"):
            raise Misplaced(keywords[0], "The shares of a list must add up to more than zero.")
        features = set()
        for rule, keyword in zip(rules[:-1], keywords, strict=False):
            tests = list(simple_parts(rule.conditions))
            features.add(tests[0].feature)
            if len(tests) > 1 or len(features) > 1 or tests[0].missing:
                raise Misplaced(
                    keyword,
                    "In a list with shares, each rule has one test, on one column, with no `missing`.",
                )
