"""When two rules give the same answer, and what becomes of their figures when they merge."""

from collections.abc import Hashable, Sequence

from treerules.core.rules import Rule, Support, pooled


class Answers:
    """With `probabilities`, the class counts are part of a rule's answer; else only its outcome is."""

    def __init__(self, probabilities: bool) -> None:
        self.probabilities = probabilities

    def key(self, leaf: Rule) -> Hashable:
        return leaf.outcome, leaf.support.probabilities if self.probabilities and leaf.support else None

    def merged(self, leaves: Sequence[Rule]) -> Support | None:
        """The figures of one rule that takes all the rows of some rules with one key."""
        if len(leaves) == 1:
            return leaves[0].support
        support = pooled(leaf.support for leaf in leaves)
        same = self.key(leaves[0]._replace(support=support)) == self.key(leaves[0])
        return support if same else self.uncounted(leaves[0])

    def uncounted(self, leaf: Rule) -> Support | None:
        """The figures of a rule that answers like this one, for an unknown part of its rows."""
        if not self.probabilities or leaf.support is None or leaf.support.probabilities is None:
            return None
        shares = Support(None, leaf.support.probabilities)
        return shares if shares.probabilities == shares.counts else Support(None, leaf.support.counts)
