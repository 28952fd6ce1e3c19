"""Faults planted in each importer, in pipeline folding and in extraction. `convert` must refuse every one."""

import math
from dataclasses import replace

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import treerules as tr
from tests.converting import NUMBERS, as_categories, table, targets
from treerules.importers import assemble, lightgbm, pipelines, scikit, steps, transformers, xgboost
from treerules.importers.foreign import ForeignSplit
from treerules.model import extract, tree
from treerules.model.conditions import Ranges
from treerules.model.rules import Block, Rule
from treerules.util.errors import ConversionError

FRAME, SIGNAL = table()
LABELS = targets(SIGNAL, "binary")
CODED = as_categories(FRAME[[*NUMBERS, "shop"]])


def pipeline():
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["job"]),
        (OrdinalEncoder(), ["shop"]),
        (make_pipeline(SimpleImputer(), StandardScaler()), NUMBERS),
    )
    return make_pipeline(columns, ensemble.RandomForestClassifier(5, max_depth=5, random_state=0)).fit(
        FRAME, LABELS
    )


MODELS = {
    "tree": DecisionTreeClassifier(max_depth=5, random_state=0).fit(FRAME[NUMBERS], LABELS),
    "forest": ensemble.RandomForestClassifier(20, max_depth=4, random_state=0).fit(FRAME[NUMBERS], LABELS),
    "histogram": ensemble.HistGradientBoostingClassifier(max_iter=5).fit(CODED, targets(SIGNAL, "multi")),
    "xgboost": XGBClassifier(n_estimators=5, enable_categorical=True, base_score=0.3, n_jobs=1).fit(
        CODED, LABELS
    ),
    "lightgbm": LGBMClassifier(n_estimators=5, min_data_per_group=5, n_jobs=1, verbose=-1).fit(CODED, LABELS),
    "pipeline": pipeline(),
}


@pytest.fixture
def caught(monkeypatch):
    """Spoil what a function returns, and require a refusal of a model that converted before."""

    def plant(model, owner, name, spoil):
        tr.convert(MODELS[model])
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, **options: spoil(original(*args, **options)))
        with pytest.raises(ConversionError, match="The rules differ from the model"):
            tr.convert(MODELS[model])

    return plant


def moved(test, move):
    return test._replace(cuts=tuple(map(move, test.cuts))) if isinstance(test, Ranges) else test


def other_outcome(rule):
    outcome = rule.outcome
    if isinstance(outcome, Block):
        return rule
    if isinstance(outcome, tuple):
        return rule._replace(outcome=outcome[::-1])
    return rule._replace(outcome=1 - outcome if isinstance(outcome, int) else 1.01 * outcome)


NODE_FAULTS = {
    "branches swapped": (ForeignSplit, lambda node: node._replace(yes=node.no, no=node.yes)),
    "missing sent the other way": (
        ForeignSplit,
        lambda node: node._replace(test=node.test.or_missing(not node.test.missing)),
    ),
    "threshold one float32 up": (
        ForeignSplit,
        lambda node: node._replace(test=moved(node.test, lambda cut: cut + abs(cut) * 2e-7)),
    ),
    "another column": (
        ForeignSplit,
        lambda node: node._replace(column=node.column ^ 1 if node.column < 4 else 4),
    ),
    "another leaf": (Rule, other_outcome),
}
READERS = {
    "tree": (scikit, "_nodes"),
    "forest": (scikit, "_nodes"),
    "histogram": (scikit, "_histogram_nodes"),
    "xgboost": (xgboost, "_nodes"),
    "lightgbm": (lightgbm, "_nodes"),
}


@pytest.mark.parametrize("fault", NODE_FAULTS)
@pytest.mark.parametrize("model", READERS)
def test_a_fault_in_reading_trees(model, fault, caught):
    kind, spoil = NODE_FAULTS[fault]
    caught(model, *READERS[model], lambda nodes: [spoil(n) if isinstance(n, kind) else n for n in nodes])


FAULTS = {
    "no rounding to float32": (
        "forest",
        scikit,
        "_tree_inputs",
        lambda inputs: [replace(one, steps=()) for one in inputs],
    ),
    "another base": ("histogram", scikit, "_boosted_sum", lambda parts: parts | {"base": [0.01, 0, 0]}),
    "trees feed other classes": (
        "histogram",
        scikit,
        "_boosted_sum",
        lambda parts: parts | {"tree_class": parts["tree_class"][::-1]},
    ),
    "scikit-learn's category bits": ("histogram", scikit, "set_bits", lambda codes: codes[1:]),
    "base_score without its link": ("xgboost", xgboost, "_base_margins", lambda _: [0.3]),
    "a tree too few": ("xgboost", xgboost, "_trees_in_use", lambda used: (used[0] - 1, used[1])),
    "categories sorted": (
        "xgboost",
        xgboost,
        "_categories",
        lambda lists: [one and sorted(one) for one in lists],
    ),
    "another sigmoid": ("lightgbm", lightgbm, "_objective", lambda found: (*found[:2], 2.0)),
    "< for <=": (
        "lightgbm",
        lightgbm,
        "_numeric_test",
        lambda test: moved(test, lambda cut: math.nextafter(cut, -math.inf)),
    ),
    "LightGBM's category bits": (
        "lightgbm",
        lightgbm,
        "set_bits",
        lambda codes: [code + 1 for code in codes],
    ),
    "a scaler one float off": (
        "pipeline",
        steps.Monotone,
        "_last_inputs_within",
        lambda cuts: np.nextafter(cuts, np.inf).tolist(),
    ),
    "another operation": ("pipeline", transformers, "_division", lambda found: (np.multiply, found[1])),
    "another imputed value": ("pipeline", transformers, "Replace", lambda step: replace(step, new=-99.0)),
    "unseen categories encoded": (
        "pipeline",
        transformers,
        "encoding",
        lambda step: replace(step, other=step.other + 1),
    ),
    "encoded columns reversed": (
        "pipeline",
        transformers,
        "_groups",
        lambda found: (found[0][::-1], found[1]),
    ),
    "transformers reversed": ("pipeline", pipelines, "_branch", lambda inputs: inputs[::-1]),
    "classes reversed": ("forest", assemble, "_reordering", lambda _: lambda value: value[::-1]),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_a_librarys_meaning_or_in_folding(fault, caught):
    caught(*FAULTS[fault])


RULE_FAULTS = {
    "outcomes inverted": other_outcome,
    "a condition lost": lambda rule: rule._replace(conditions=rule.conditions[1:]),
    "missing flipped": lambda rule: rule._replace(
        conditions=tuple(c.or_missing(not c.missing) for c in rule.conditions)
    ),
    "cuts one float up": lambda rule: rule._replace(
        conditions=tuple(moved(c, lambda cut: math.nextafter(cut, math.inf)) for c in rule.conditions)
    ),
}


@pytest.mark.parametrize("fault", RULE_FAULTS)
@pytest.mark.parametrize("model", MODELS)
def test_a_fault_in_extraction(model, fault, caught):
    def spoil(block):
        return Block.from_walk((depth, RULE_FAULTS[fault](rule)) for depth, rule in block.walk())

    caught(model, *((extract, "flat_rules") if model == "tree" else (tree, "nested_rules")), spoil)


def test_the_users_rows_reach_the_model_in_their_own_types(monkeypatch):
    rows = FRAME[NUMBERS].astype(np.float32)
    model = make_pipeline(StandardScaler(), XGBClassifier(n_estimators=20, n_jobs=1)).fit(rows, LABELS)
    tr.convert(model, data=rows)
    # This fault also shapes the made-up rows, so only the user's can show it.
    monkeypatch.setattr(transformers, "_arithmetic_type", lambda *_: np.float64)
    with pytest.raises(ConversionError, match="of 300 test rows"):
        tr.convert(model, data=rows)
