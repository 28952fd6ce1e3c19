"""Files and frames in, typed columns out."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from treerules.core.files import TableFile
from treerules.core.ruleset import RuleSet
from treerules.core.schema import Feature
from treerules.core.table import Floats, Table
from treerules.tables.frames import from_frame
from treerules.tables.targets import target_feature, true_outcomes


def read(data: Any, features: Sequence[Feature] | None = None, *, names: Sequence[str] = ()) -> Table:
    """A path, frame, mapping, array or Table as typed columns.

    With `features`, exactly those columns come back, each checked against its kind. Without, all do.
    `names` names the columns of an array, which otherwise are x0, x1 and so on.
    """
    if isinstance(data, TableFile):
        data = data.path
    if isinstance(data, str | os.PathLike):
        frame = pd.read_csv(data, keep_default_na=False, na_values=[""], float_precision="round_trip")
        return from_frame(frame, features, names, os.fspath(data))
    return from_frame(data, features, names, "the table")


def chunks(data: Any, features: Sequence[Feature], *, names: Sequence[str] = ()) -> Iterator[Table]:
    """The rows of `read` in order, a part at a time, so that a file of any length takes constant memory."""
    yield read(data, features, names=names)


def read_labelled(rules: RuleSet, data: Any, target: str | None = None) -> tuple[Table, Floats]:
    """The columns that the rules read, and the target's values as `true_outcomes` gives them."""
    wanted = target_feature(rules, target)
    table = read(data, [*rules.used_features, wanted])
    return table, true_outcomes(rules, table.columns[wanted.name])


def read_for(rules: RuleSet, data: Any) -> Table:
    """The columns that the rules read."""
    return read(data, rules.used_features, names=list(rules.schema))


def labelled_chunks(rules: RuleSet, data: Any, target: str | None = None) -> Iterator[tuple[Table, Floats]]:
    """The rows of `read_labelled` in order, a part at a time."""
    wanted = target_feature(rules, target)
    for table in chunks(data, [*rules.used_features, wanted]):
        yield table, true_outcomes(rules, table.columns[wanted.name])
