"""The CASE expressions of a saved SQL export, read with sqlglot."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from treerules.audit.verify.branches import (
    ANY_ROW,
    MIRRORED,
    Branch,
    Disjunction,
    all_of,
    any_of,
    as_lists,
    compared,
    passing,
)
from treerules.audit.verify.file_features import FileFeatures, cell_of
from treerules.audit.verify.sql_files import SqlFile
from treerules.audit.verify.sql_tokens import ConditionParser
from treerules.audit.verify.sql_values import SqlValues
from treerules.importers.sql.statements import deep_recursion
from treerules.model.conditions import Simple
from treerules.model.rules import Block
from treerules.model.schema import Feature, Kind

_OPERATORS = {exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">=", exp.EQ: "=", exp.NEQ: "="}
_CASE_WORDS = (TokenType.WHEN, TokenType.THEN, TokenType.ELSE, TokenType.END)
_UNKNOWN = object()


def sql_lists(file: SqlFile, columns: Mapping[str, Feature], features: FileFeatures) -> list[Block]:
    """`columns` are by their names in the file. There are no lists if the SQL cannot be parsed."""
    arms, statement = _split_arms(file.tokens)
    reader, parser = _Reader(SqlValues(file.lexer.dialect, columns, features)), ConditionParser(file.lexer)
    known: dict[tuple[Token, ...], Disjunction] = {}
    try:
        with deep_recursion():
            reader.define_names(file.lexer.sqlglot.parser().parse(statement, "")[0])
            for branch, test in arms:
                if test not in known:
                    known[test] = reader.ways(parser.parse(test), True)
                branch.ways = known[test]
    except (SqlglotError, RecursionError):
        return []
    return as_lists(branch for branch, _ in arms)


@dataclass
class _OpenCase:
    start: int
    keyword: TokenType = TokenType.CASE
    """The latest, which `part` follows."""
    part: int = 0
    subject: Sequence[Token] = ()
    """Of `CASE x WHEN 1`, with an equals sign."""
    first: Branch | None = None
    last: Branch | None = None


def _split_arms(tokens: Iterable[Token]) -> tuple[list[tuple[Branch, tuple[Token, ...]]], list[Token]]:
    """A branch for each WHEN, parents first, with its test; and the statement with NULL for each tree.

    A tree is a CASE whose ELSE is a constant. Trees are most of the text, and define no value to test.
    """
    arms: list[tuple[Branch, tuple[Token, ...]]] = []
    rest: list[Token] = []
    cases: list[_OpenCase] = []
    for token in tokens:
        rest.append(token)
        if token.token_type is TokenType.CASE:
            cases.append(_OpenCase(len(rest) - 1, part=len(rest)))
        elif token.token_type in _CASE_WORDS and cases:
            case = cases[-1]
            previous, part = case.keyword, rest[case.part : -1]
            if previous is TokenType.CASE and part:
                case.subject = [*part, Token(TokenType.EQ, "=")]
            case.keyword, case.part = token.token_type, len(rest)
            if token.token_type is TokenType.THEN:
                arms.append((branch := Branch(ANY_ROW, None, None), (*case.subject, *part)))
                if case.last:
                    case.last.no = branch
                case.first, case.last = case.first or branch, branch
            elif token.token_type is TokenType.END:
                cases.pop()
                if previous is TokenType.ELSE and _is_constant(part):
                    rest[case.start :] = [Token(TokenType.NULL, "NULL")]
                if cases and (outer := cases[-1].last):
                    if cases[-1].keyword is TokenType.THEN:
                        outer.yes = outer.yes or case.first
                    elif cases[-1].keyword is TokenType.ELSE:
                        outer.no = outer.no or case.first
    return arms, rest


def _is_constant(tokens: Sequence[Token]) -> bool:
    """Whether every name among them is that of a function."""
    return not any(
        token.token_type in (TokenType.VAR, TokenType.IDENTIFIER) and following.text != "("
        for token, following in pairwise([*tokens, *tokens[-1:]])
    )


class _Reader:
    def __init__(self, values: SqlValues) -> None:
        self.values = values

    def define_names(self, statement: Any) -> None:
        for node in statement.find_all(exp.Alias, exp.Values):
            if isinstance(node, exp.Alias):
                self.values.define(node.alias, node.this)
            else:  # a lateral step, whose names follow it
                names = (node if node.alias else node.find_ancestor(exp.Lateral) or node).alias_column_names
                for name, value in zip(names, node.expressions[0].expressions, strict=False):
                    self.values.define(name, value)

    def ways(self, node: Any, truth: bool) -> Disjunction:
        """The rows for which a predicate has that truth value. NULL has neither."""
        node = node.unnest()
        if isinstance(node, exp.Not):
            return self.ways(node.this, not truth)
        if isinstance(node, exp.And | exp.Or):
            join = all_of if isinstance(node, exp.And) == truth else any_of
            return join([self.ways(part, truth) for part in node.flatten()])
        if isinstance(node, exp.Between):
            ends = (
                self._compared(node.this, sign, node.args[end])
                for sign, end in ((">=", "low"), ("<=", "high"))
            )
            return (all_of if truth else any_of)(self._having(end, truth) for end in ends)
        if isinstance(node, exp.IsNan):
            return self._having(compared(self._feature(node.this), "=", [None]), truth)
        if isinstance(node.this, exp.Anonymous) and node.this.name == "list_position":  # `> 0`, or `IS NULL`
            listed, operand = node.this.expressions
            test = self._compared(operand, "=", *listed.expressions)
            return passing(test if truth == isinstance(node, exp.GT) else test and test.negated())
        if isinstance(node, exp.Is):
            test = self._compared(node.this, "=", node.expression)
            return passing(test if truth != bool(node.args.get("negate")) else test and test.negated())
        if isinstance(node, exp.In):
            return self._having(self._compared(node.this, "=", *node.expressions), truth)
        if operator := _OPERATORS.get(type(node)):
            left, right = node.this, node.expression
            test = self._compared(left, operator, right) or self._compared(right, MIRRORED[operator], left)
            negated = isinstance(node, exp.NEQ)
            if test is None and not right.is_number:  # it may compare two features
                negated |= operator in ("<=", ">=")
                sides = [
                    self.values.read(side) for side in (left, right)[:: -1 if operator in (">", "<=") else 1]
                ]
                relation = self.values.features.applied("equal" if operator == "=" else "less", sides)
                test = compared(self.values.features.feature(relation), "=", [True])
            return self._having(test, truth != negated)
        feature = self._feature(node)
        if feature and feature.kind is Kind.BOOLEAN:
            return passing(compared(feature, "=", [truth]))
        return ANY_ROW

    def _having(self, test: Simple | None, truth: bool) -> Disjunction:
        return passing(test if truth else test and test.negated().or_missing(False))

    def _compared(self, operand: Any, operator: str, *constants: Any) -> Simple | None:
        feature = self._feature(operand)
        return compared(feature, operator, [self._constant(node, feature) for node in constants if feature])

    def _feature(self, node: Any) -> Feature | None:
        return self.values.features.feature(self.values.read(node))

    def _constant(self, node: Any, feature: Feature) -> Any:
        if isinstance(node, exp.Null | exp.Boolean):
            return node.this
        try:
            return cell_of(self.values.spelling(node), feature.kind)
        except ValueError:
            return _UNKNOWN
