"""How much of a model some rows have tried, measured on the rows and not taken on trust."""

import numpy as np

from treerules.audit.verify.findings import Covered
from treerules.logic.space import Space
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Kind
from treerules.model.table import Table


def coverage(rules: RuleSet, table: Table, rules_reached: int) -> dict[str, Covered]:
    space = Space(rules.conditions())
    thresholds: list[bool] = []
    unseen = []
    for name, column in table.columns.items():
        if rules.schema[name].kind.is_number:
            cuts = np.array(space.cuts[name])
            with np.errstate(over="ignore"):
                thresholds += (
                    np.isin(cuts, column.values) & np.isin(np.nextafter(cuts, np.inf), column.values)
                ).tolist()
        elif rules.schema[name].kind is Kind.TEXT:
            used = {column.levels[code] for code in np.unique(column.values) if code >= 0}
            unseen.append(bool(used.difference(space.levels[name], rules.schema[name].levels or ())))
    gaps = [bool(column.missing.any()) for column in table.columns.values()]
    return {
        "rules reached": Covered(rules_reached, rules.leaf_count),
        "thresholds tried from both sides": Covered(sum(thresholds), len(thresholds)),
        "columns tried with a missing value": Covered(sum(gaps), len(gaps)),
        "text columns tried with an unseen category": Covered(sum(unseen), len(unseen)),
    }
