"""From a table's file, or a table in a database, to a file of predictions, in constant memory."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np
import pyarrow as pa

from treerules.compile.outputs import probability_names, rule_names
from treerules.compile.reasons import ReasonPlan
from treerules.language.reasons import planned_reasons
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Label
from treerules.model.table import Integers, Table
from treerules.runtime.predict import BLENDED, Outputs
from treerules.runtime.program import NO_CLASS, program
from treerules.runtime.reasons import NO_REASON, top_reasons
from treerules.tables.arrow import from_numpy, from_strings
from treerules.tables.files import Part
from treerules.tables.header import file_header, is_stream
from treerules.tables.output import check_extension, write_tables
from treerules.tables.reading import column_names, columns_of, needed_features, parts
from treerules.util.errors import OptionError
from treerules.util.remote_table import RemoteTable
from treerules.util.table_file import TableFile

_OUTPUT_CELLS_AT_ONCE = 1 << 21


def predict_file(
    rules: RuleSet,
    data: TableFile | RemoteTable,
    output: str | None,
    *,
    keep: Sequence[str] = (),
    probabilities: bool | Sequence[Label] = False,
    rule: bool = False,
    reasons: int | None = None,
    toward: str | None = None,
    verbatim: bool = False,
) -> None:
    """Write the kept columns, `prediction`, and on request `probability_<class>`, `rule` and reasons.

    `keep` may be ["*"], and `probabilities` a list of classes, as for SQL.
    """
    check_extension(output, "Predictions")
    keep, classes = _all_columns(data) if list(keep) == ["*"] else keep, []
    if probabilities:
        rules.require_probabilities()
        labels = rules.classes if probabilities is True else probabilities
        classes = sorted(set(map(rules.target.index_of, labels)))
    plan = planned_reasons(rules, reasons, toward)
    names = [*keep, "prediction", *(probability_names(rules)[index] for index in classes)]
    names += [*(rule_names(rules) if rule else ()), *(plan.names if plan else ())]
    for name, count in Counter(names).items():
        if count > 1:
            raise OptionError(f"The output would have two columns named {name!r}. Drop one from --keep.")
    step = max(1, _OUTPUT_CELLS_AT_ONCE // (len(names) + rules.score_count))

    def tables(source: Iterator[Part]) -> Iterator[pa.Table]:
        for columns, kept in source:
            table = columns.with_features(rules.needed_features)
            for start in range(0, max(table.rows, 1), step):
                part = table.take(slice(start, start + step))
                answers = _answers(rules, part, classes, rule) + (_reasons(rules, part, plan) if plan else [])
                yield pa.Table.from_arrays([*(cells.slice(start, step) for cells in kept), *answers], names)

    with closing(parts(data, columns_of(needed_features(rules)), column_names(rules), keep)) as source:
        write_tables(output, tables(source), verbatim)


def _all_columns(data: TableFile | RemoteTable) -> list[str]:
    if isinstance(data, RemoteTable):
        return data.header
    if is_stream(data):
        raise OptionError("--keep '*' reads the table twice, so name the columns, or give it as a file.")
    return file_header(data)


def _answers(rules: RuleSet, table: Table, classes: list[int], rule: bool) -> list[pa.Array]:
    outputs = Outputs(rules, table)
    if rules.is_classifier:
        columns = [_labels(rules, outputs.classes())]
    else:
        values = outputs.predictions()
        columns = [from_numpy(values, ~np.isnan(values) if rules.answers_missing else None)]
    if classes:
        shares = outputs.probabilities()
        columns += (from_numpy(shares[:, index]) for index in classes)
    if rule and rules.has_names:
        names = from_strings(list(map(str, program(rules).leaf_ids)))
        columns += (names.take(from_numpy(own, own != BLENDED)) for own in outputs.leaves().T)
    elif rule:
        columns += (from_numpy(ids, ids != BLENDED) for ids in outputs.rule_ids().T)
    return columns


def _reasons(rules: RuleSet, table: Table, plan: ReasonPlan) -> list[pa.Array]:
    texts = from_strings([reason.text for reason in plan.reasons])
    return [texts.take(from_numpy(own, own != NO_REASON)) for own in top_reasons(rules, table, plan).T]


def _labels(rules: RuleSet, indices: Integers) -> pa.Array:
    text = [label for label in rules.classes if isinstance(label, str)]
    classes = from_strings(text) if text else from_numpy(np.array(rules.classes))
    present = indices != NO_CLASS if rules.answers_missing else None
    return pa.DictionaryArray.from_arrays(from_numpy(indices, present), classes)
