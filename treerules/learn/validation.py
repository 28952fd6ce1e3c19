"""The rows on which pre-pruning and reduced-error pruning judge a split."""

from typing import Any

import numpy as np

from treerules.learn.first_rules import rows_left
from treerules.learn.folds import holdout
from treerules.learn.kernels.routes import EncodedRows
from treerules.learn.options import Options
from treerules.learn.presort import Presorted
from treerules.learn.training import Training
from treerules.model.table import Floats
from treerules.tables.reading import columns_of, needed_features, read
from treerules.tables.targets import target_feature, true_outcomes
from treerules.util.errors import DataError, OptionError
from treerules.util.table_file import TableFile


def validation_rows(data: Presorted, options: Options) -> tuple[EncodedRows, Floats | None]:
    """The rows to validate on, and the weights to grow with."""
    if options.holdout is not None:
        held_out = holdout(data.training, options.holdout, options.seed)
        if not 0 < len(held_out) < data.rows:
            raise DataError(
                f"A holdout of {options.holdout} leaves no rows on one side. Change it, or use prune cv."
            )
        weights = data.weights.copy()
        weights[held_out] = 0
        return data.encode(held_out), weights
    training = data.training
    if _is_pair(options.validation):
        table = read(options.validation[0], training.features, names=list(training.table.columns))
        answers = read({"y": options.validation[1]}, [target_feature(training.target, "y")]).columns["y"]
        if len(answers.values) != table.rows:
            raise DataError(f"The validation pair has {table.rows} rows and {len(answers.values)} answers.")
    elif training.target.name is None:
        raise OptionError(
            "The target has no name, so give `validation` as a pair of a table and its answers."
        )
    else:
        table = read(options.validation, [*training.features, target_feature(training.target)])
        answers = table.columns[training.target.name]
    outcomes = np.array(true_outcomes(training.target, answers))
    known = np.flatnonzero(~np.isnan(outcomes))
    if not len(known):
        raise DataError(f"{table.name} has no row with an answer to validate on.")
    weights = np.ones(table.rows)
    if training.class_factors is not None:
        weights[known] = training.class_factors[outcomes[known].astype(np.intp)]
    return EncodedRows(data.matrix_of(table), outcomes, weights).take(known), None


def validation_left(training: Training, validation: Any) -> Any:
    """A validation table, or a pair of one and its answers, as the learner needs it.

    It has the training table's stand-ins, and none of the rows that the first rules take.
    """
    first, stand_ins = training.first and training.first.rules, training.stand_ins
    is_pair = _is_pair(validation)
    own = training.real_features
    features = [*(needed_features(first) if first else ()), *own]
    features += [] if is_pair else [target_feature(training.target)]
    table = read(validation[0] if is_pair else validation, features, names=[f.name for f in columns_of(own)])
    left = rows_left(first, table) if first else np.ones(table.rows, bool)
    table = stand_ins.plain_table(table) if stand_ins else table
    if is_pair and len(validation[1]) != table.rows:
        return validation  # the learner refuses it
    return (table.take(left), np.asarray(validation[1])[left]) if is_pair else table.take(left)


def _is_pair(validation: Any) -> bool:
    if not isinstance(validation, tuple) or isinstance(validation, TableFile):
        return False
    if len(validation) != 2:
        raise OptionError("validation must be a table, or a pair of a table and its answers.")
    return True
