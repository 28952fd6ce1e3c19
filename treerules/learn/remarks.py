"""What `fit` says about a tree that may surprise its user."""

import numpy as np

from treerules.learn.options import Options
from treerules.learn.training import Training
from treerules.model.ruleset import RuleSet
from treerules.util.progress import log

_LIMITS = ("max_depth", "max_leaves", "min_leaf", "min_split", "min_gain", "alpha")


def why_one_rule(training: Training, options: Options) -> str:
    given = [name for name in _LIMITS if getattr(options, name) is not None]
    if not np.ptp(training.outcomes):
        return "There is only one rule: every row has the same answer. Check the target."
    if options.max_depth == 0 or options.max_leaves == 1:
        return "There is only one rule: max_depth or max_leaves allows no split. Raise it."
    if options.prune == "cv":
        why = f"with {training.table.rows:,} rows, no split did better than none in cross-validation"
        cure = "more rows, other columns, or --prune none to see the splits that fit these rows"
    elif options.prune in ("none", "alpha"):
        why, cure = "no split that is allowed gains enough", "other columns or more rows"
    else:
        why, cure = f"pruning by {options.prune} found no split worth keeping", "--prune cv or --prune none"
    looser = f"looser limits ({', '.join(given)}), " if given else ""
    return f"There is only one rule: {why}. Try {looser}{cure}."


def remark_on_one_label(rules: RuleSet) -> None:
    if rules.has_labels and rules.leaf_count > 1 and len(set(rules.lists[0].answers.outcomes)) == 1:
        cure = "--threshold or --flag-at-most" if len(rules.classes) == 2 else "--class-weight"
        log.info(f"Every rule has the same label, though they differ in risk. To flag some, set {cure}.")
