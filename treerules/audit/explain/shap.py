"""`shap_values`: each feature's exact share of each row's score."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from treerules.compile.shapley import Score, credited_features, has_covers, require_additive, score_toward
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Label
from treerules.model.table import Floats, Table
from treerules.runtime.counting import Recount
from treerules.runtime.rows import one_row
from treerules.runtime.shapley import shap_matrix
from treerules.tables.arrow import from_numpy
from treerules.tables.frames import is_row
from treerules.tables.output import check_extension, write_tables
from treerules.tables.reading import chunks_for, read_for
from treerules.util.errors import OptionError
from treerules.util.progress import warn

if TYPE_CHECKING:
    import pandas as pd


def shap_values(rules: RuleSet, data: Any, *, toward: Label | None = None) -> "pd.DataFrame":
    """Exact TreeSHAP: a column for each feature and then `base`, which add up to the score before any link.

    `toward` is the class whose score it is. Of two, the default is the one that the model's score is for.
    """
    import pandas as pd

    score = _chosen_score(rules, toward)
    table = one_row(rules, None, data) if is_row(data) else read_for(rules, data)
    (values,) = _matrices(rules, [table], score)
    return pd.DataFrame(
        values, data.index if isinstance(data, pd.DataFrame) else None, _names(rules), copy=False
    )


def write_shap_values(rules: RuleSet, data: Any, output: str | None, toward: Label | None) -> None:
    """As CSV, TSV or Parquet, a part of the table at a time."""
    check_extension(output, "SHAP values")
    score = _chosen_score(rules, toward)
    tables = (
        pa.Table.from_arrays([from_numpy(column.copy()) for column in values.T], _names(rules))
        for values in _matrices(rules, chunks_for(rules, data), score)
    )
    write_tables(output, tables, verbatim=False)


def _chosen_score(rules: RuleSet, toward: Label | None) -> Score:
    require_additive(rules)
    if toward is not None:
        return score_toward(rules, toward)
    if len(rules.classes) > 2:
        raise OptionError(
            f"Each class has its own score. Name one with toward, such as {rules.classes[0]!r}."
        )
    return Score(rules.score_class if rules.score_count == 2 else 0)


def _names(rules: RuleSet) -> list[str]:
    names = [feature.name for feature in credited_features(rules)]
    base = "base"
    while base in names:
        base += "_"
    return [*names, base]


def _matrices(rules: RuleSet, tables: Iterable[Table], score: Score) -> Iterator[Floats]:
    if not has_covers(rules):
        tables, count = list(tables), Recount(rules)
        if sum(table.rows for table in tables) == 1:
            raise OptionError(
                "These rules lack counts, and one row gives no average to measure from. "
                "Pass more rows, or add counts with `treerules evaluate RULES DATA --write`."
            )
        warn("These rules lack counts, so their SHAP values are measured from the average of these rows.")
        for table in tables:
            count.add(table, np.zeros(table.rows))
        rules = count.result(rows_only=True)
    for table in tables:
        values, base = shap_matrix(rules, table, score)
        yield np.column_stack([values, np.full(table.rows, base)])
