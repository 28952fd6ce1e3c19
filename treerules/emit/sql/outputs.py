"""The output columns: labels from scores, and the links. The formulas are those of the evaluator."""

from collections.abc import Sequence

from treerules.core.rules import Rule
from treerules.core.ruleset import Combine, Link, RuleSet
from treerules.core.schema import Label
from treerules.emit.sql.dialects import Dialect
from treerules.emit.sql.lookups import label_lookup
from treerules.emit.sql.predicates import Predicates
from treerules.emit.sql.steps import Steps
from treerules.emit.sql.walks import Walk, Walks, enclosed

_LARGEST_EXPONENT = 700.0  # some engines raise an error where EXP overflows or underflows
_MOST_ARGUMENTS = 100


class Outputs:
    def __init__(self, rules: RuleSet, predicates: Predicates, steps: Steps) -> None:
        self.rules, self.predicates, self.steps = rules, predicates, steps
        self.dialect = predicates.dialect
        self.labels = {label: _label(label, self.dialect) for label in rules.classes}

    def columns(self, probabilities: bool, rule: bool) -> list[str]:
        """The SQL for each of `output_names`."""
        rules = self.rules
        if rules.combine is Combine.FIRST and (
            rules.is_classifier or (rules.link, rules.scale) == (Link.IDENTITY, 1)
        ):
            return self._of_one_list(probabilities, rule)
        walks = Walks(rules, self.predicates, self.steps, rule)
        if not probabilities and not rule and (tie := self._tie_zone()):
            return [self._winner_by_one_score(walks, *tie)]
        scores = walks.scores()
        if (
            probabilities
            or len(scores) > 2
            or (not rules.is_classifier and rules.link in (Link.SOFTPLUS, Link.SQUARE))
        ):
            scores = [self.steps.define(f"score_{i + 1}", sql) for i, sql in enumerate(scores)]
        if not rules.is_classifier:
            return [*self._linked(scores), *walks.rule_ids]
        shares = self._linked(scores) if probabilities else []
        if probabilities and len(shares) < len(rules.classes):
            shares.insert(0, f"1 - {shares[0]}")
        return [self._winner(list(map(enclosed, scores))), *shares, *walks.rule_ids]

    def rule_id(self, place: int) -> str:
        """The rule that fires in one list, on its own."""
        return Walk(Walks(self.rules, self.predicates, self.steps, True), place, False).rule_id()

    def _of_one_list(self, probabilities: bool, rule: bool) -> list[str]:
        rules = self.rules
        walk = Walk(Walks(rules, self.predicates, self.steps, True), 0, probabilities or rule)

        def label(leaf: Rule) -> str:
            assert isinstance(leaf.outcome, str | int)
            return self.labels[leaf.outcome]

        return [
            walk.value(label, label_lookup) if rules.is_classifier else walk.score(0),
            *(walk.score(column) for column in range(len(rules.classes) if probabilities else 0)),
            *([walk.rule_id()] if rule else []),
        ]

    def _winner(self, scores: Sequence[str]) -> str:
        labels, order = list(self.labels.values()), self.rules.tie_order
        if len(labels) == 1:
            return labels[0]
        if len(labels) == 2:
            first, second = scores if len(scores) == 2 else ("0", scores[0])
            return f"CASE WHEN {self._second_wins(first, second)} THEN {labels[1]} ELSE {labels[0]} END"
        arms = "".join(f"\n  WHEN {scores[place]} THEN {labels[place]}" for place in order[:-1])
        return f"CASE {self._greatest(scores)}{arms}\n  ELSE {labels[order[-1]]}\nEND"

    def _tie_zone(self) -> tuple[float, float] | None:
        """For a two-class forest, the narrow range outside which the second score alone gives the label."""
        rules, dialect = self.rules, self.dialect
        plain = rules.score_count == 2 and not (rules.feeds or rules.base or rules.blend)
        if not (
            plain and dialect.row_by_row and not self.steps.inline and len(rules.lists) <= dialect.sum_terms
        ):
            return None
        pairs = [rules.scores_of(leaf) for block in rules.lists for leaf in block.leaves()]
        halves = [sum(pair) / 2 * len(rules.lists) / rules.divisor for pair in pairs]
        if min(map(min, pairs)) < 0 or max(halves) > 1.001 * min(halves):
            return None
        # The margin is far wider than any rounding in the sums.
        return min(halves) * (1 - 1e-9), max(halves) * (1 + 1e-9)

    def _winner_by_one_score(self, walks: Walks, low: float, high: float) -> str:
        """Looking up two scores per tree costs more than walking again for the few rows near a tie."""
        first, second = self.labels.values()
        score, number = self.steps.define("score_2", walks.lone_score(1)), self.dialect.number
        walks.layout = walks.layout._replace(depth=walks.layout.depth - 1)
        wins = self._second_wins(enclosed(walks.lone_score(0)), score).replace("\n", "\n  ")
        arms = [
            f"WHEN {score} < {number(low)} THEN {first}",
            f"WHEN {score} > {number(high)} THEN {second}",
            f"WHEN {wins} THEN {second}",
        ]
        return "\n  ".join(["CASE", *arms, f"ELSE {first}\nEND"])

    def _second_wins(self, first: str, second: str) -> str:
        return f"{second} {'>=' if self.rules.tie_order[0] == 1 else '>'} {first}"

    def _linked(self, scores: Sequence[str]) -> list[str]:
        rules, dialect = self.rules, self.dialect
        if rules.link is Link.IDENTITY and rules.scale == 1:
            return list(scores)
        scale = "" if rules.scale == 1 else f"{dialect.number(rules.scale)} * "
        zs = [enclosed(scale + enclosed(score)) if scale else enclosed(score) for score in scores]
        zero, one = dialect.number(0.0), dialect.number(1.0)
        match rules.link:
            case Link.IDENTITY:
                return zs
            case Link.LOGISTIC:
                return [f"1 / (1 + {self._exp(f'-{z}', capped=True)})" for z in zs]
            case Link.SOFTMAX:
                return self._softmax(zs)
            case Link.EXP:
                return [self._exp(z) for z in zs]
            case Link.SOFTPLUS:
                tails = (dialect.log_one_plus.format(self._exp(f"-ABS({z})")) for z in zs)
                return [f"({self._greatest([z, zero])} + {tail})" for z, tail in zip(zs, tails, strict=True)]
            case Link.SQUARE:
                return [f"{z} * ABS({z})" for z in zs]
            case Link.STEP:
                return [f"CASE WHEN {z} > 0 THEN {one} ELSE {zero} END" for z in zs]

    def _softmax(self, zs: Sequence[str]) -> list[str]:
        define = self.steps.define
        if self._may_overflow():
            top = define("top", self._greatest(zs))
            zs = [f"{z} - {top}" for z in zs]
        powers = [define(f"power_{place + 1}", self._exp(z)) for place, z in enumerate(zs)]
        total = " + ".join(f"({' + '.join(group)})" for group in _groups(powers))
        total = define("total", total) if len(powers) > 8 else total
        return [f"{power} / {total}" for power in powers]

    def _exp(self, sql: str, capped: bool = False) -> str:
        if self._may_overflow():
            limit = self.dialect.number(_LARGEST_EXPONENT)
            sql = self._greatest([sql, f"-{limit}"])
            sql = f"{self.dialect.least}({sql}, {limit})" if capped else sql
        return f"EXP({sql})"

    def _may_overflow(self) -> bool:
        rules = self.rules

        def reach() -> float:
            sums = [abs(base) for base in rules.base or [0.0] * rules.score_count]
            for place, block in enumerate(rules.lists):
                largest = max(abs(score) for leaf in block.leaves() for score in rules.scores_of(leaf))
                for column in [rules.feeds[place]] if rules.feeds else range(len(sums)):
                    sums[column] += largest
            return abs(rules.scale) * max(sums)

        # Half, since the softmax divides one power by another.
        return rules.derived("largest score", reach) > _LARGEST_EXPONENT / 2

    def _greatest(self, values: Sequence[str]) -> str:
        while len(values) > 1:
            values = [f"{self.dialect.greatest}({', '.join(g)})" if g[1:] else g[0] for g in _groups(values)]
        return values[0]


def _groups(values: Sequence[str]) -> list[Sequence[str]]:
    return [values[start : start + _MOST_ARGUMENTS] for start in range(0, len(values), _MOST_ARGUMENTS)]


def _label(label: Label, dialect: Dialect) -> str:
    if isinstance(label, str):
        return dialect.text(label)
    return dialect.booleans[label] if isinstance(label, bool) else str(label)
