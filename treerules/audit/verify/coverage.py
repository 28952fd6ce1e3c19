"""How much of a model some rows have tried, measured with the evaluator and not taken on trust."""

import numpy as np

from treerules.audit.verify.findings import Covered
from treerules.core.evaluate import BLENDED, rule_ids
from treerules.core.lower import lower
from treerules.core.ruleset import RuleSet
from treerules.core.schema import Kind
from treerules.core.space import Space
from treerules.core.table import Table


def coverage(rules: RuleSet, table: Table) -> dict[str, Covered]:
    space = Space(test for tree in lower(rules) for tests in tree.tests for test in tests)
    columns = {name: table.columns[name] for name in space.full if name in table.columns}
    thresholds: list[bool] = []
    unseen = []
    for name, column in columns.items():
        if rules.schema[name].kind.is_number:
            cuts = np.array(space.cuts[name])
            with np.errstate(over="ignore"):
                sides = np.isin(cuts, column.values) & np.isin(np.nextafter(cuts, np.inf), column.values)
            thresholds += sides.tolist()
        elif rules.schema[name].kind is Kind.TEXT:
            used = {column.levels[code] for code in np.unique(column.values) if code >= 0}
            unseen.append(bool(used.difference(space.levels[name], rules.schema[name].levels or ())))
    fired = sum(len(set(np.unique(ids)) - {BLENDED}) for ids in rule_ids(rules, table).T)
    gaps = [bool(column.missing.any()) for column in columns.values()]
    return {
        "rules reached": Covered(fired, rules.size.rules),
        "thresholds tried from both sides": Covered(sum(thresholds), len(thresholds)),
        "columns tried with a missing value": Covered(sum(gaps), len(gaps)),
        "text columns tried with an unseen category": Covered(sum(unseen), len(unseen)),
    }
