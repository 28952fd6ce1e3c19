"""Scorecards: sums in which each list is one rule that adds its weight to the score, or else nothing."""

from collections.abc import Iterable, Sequence

from treerules.model.rules import Block, Rule, RuleId, Support

NO_RULE = 0
"""The id that a scorecard's list reports for a row that does not meet its rule."""


def term_lists(terms: Sequence[Rule], totals: Sequence[float | None] = ()) -> tuple[Block, ...]:
    """A list for each term, which is a rule with conditions and a weight. One without an id gets the next.

    `totals` has, for each term, the number of rows that it was counted on, if that is known.
    """
    lists = []
    numbered = Block(terms).numbered(keep=True).rules if terms else ()
    for term, total in zip(numbered, totals or [None] * len(terms), strict=True):
        others = None if total is None or not term.support else Support(total - (term.support.rows or 0))
        lists.append(Block([term, Rule((), 0.0, others, NO_RULE)]))
    return tuple(lists)


def counted_rows(block: Block) -> float | None:
    """The number of rows that one list's term was counted on, if that is known."""
    rows = [support and support.rows for support in block.answers.supports]
    return None if None in rows else sum(rows)  # type: ignore[arg-type]


def terms_of(lists: Iterable[Block]) -> tuple[Rule, ...]:
    """The inverse of `term_lists`; empty for lists of any other shape."""
    terms: dict[RuleId | None, Rule] = {}
    for block in lists:
        if len(block.answers.ids) != 2 or block.answers.ids[1] != NO_RULE:
            return ()
        term, total = block.rules[0], counted_rows(block)
        only_rows = total is None or all(
            support == Support(support and support.rows) for support in block.answers.supports
        )
        plain = only_rows and isinstance(term.outcome, float)
        if term.id in terms or not plain or term_lists([term], [total]) != (block,):
            return ()
        terms[term.id] = term
    return tuple(terms.values())
