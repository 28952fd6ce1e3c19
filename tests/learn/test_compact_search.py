"""The search's bookkeeping and its pieces, against slow and obvious versions."""

import itertools

import numpy as np
import pandas as pd
import pytest

from tests.learn.test_folds import noise
from treerules.learn.binning import binnings, encoded
from treerules.learn.limits import Limits
from treerules.learn.preparing import prepare
from treerules.learn.problem import Problem
from treerules.learn.rule_list.cost_matrix import cost_matrix_for
from treerules.learn.rule_list.search import ListSearch
from treerules.learn.teacher import Teacher
from treerules.learn.thresholds import SortedColumn


def matrix(seed, columns=4, values=5):
    rng = np.random.default_rng(seed)
    x = rng.integers(values, size=(80, columns)).astype(float)
    y = (x[:, 0] + x[:, 1] * (x[:, -1] > 1) + rng.integers(2, size=len(x))) // 3
    x[rng.random(x.shape) < 0.1] = np.nan
    frame = pd.DataFrame(x).add_prefix("x").assign(x1=lambda f: f.x1.map("v{}".format))
    training = prepare(frame, y + 0.5 * (seed % 2))
    return cost_matrix_for(Problem(training, training.features), rng)


def naive_loss(rows, rules):
    """Each rule is an answer and its (column, mask) pairs."""
    answers = np.full(len(rows.codes), -1)
    for answer, tests in rules:
        taken = answers < 0
        for column, mask in tests:
            taken &= mask >> rows.codes[:, column].astype(np.int64) & 1 == 1
        answers[taken] = answer
    assert (answers >= 0).all()
    return rows.cost[answers, np.arange(len(answers))].sum(dtype=np.float64)


def listed(draft):
    return [
        (
            draft.answer[slot],
            list(zip(draft.column[slot], draft.mask[slot], strict=True))[: draft.length[slot]],
        )
        for slot in draft.order[: draft.size[0]]
    ]


@pytest.mark.parametrize("seed", range(6))
def test_every_sweep_keeps_its_books(seed, monkeypatch):
    costs, sweeps = matrix(seed, columns=50 if seed > 3 else 4), []
    real = ListSearch._sweep

    def checked(self, draft, *prices, **options):
        found = real(self, draft, *prices, **options)
        rules = listed(draft)
        assert found.loss == pytest.approx(naive_loss(self.matrix.rows, rules))
        assert found.conditions == sum(len(tests) for _, tests in rules)
        assert all(tests for _, tests in rules[:-1]) and len(set(draft.order)) == len(draft.order)
        sweeps.append(found)
        return found

    monkeypatch.setattr(ListSearch, "_sweep", checked)
    limits = Limits(max_rules=4, max_conditions=7) if seed % 3 == 0 else Limits()
    ListSearch(costs, limits, np.random.default_rng(seed)).run(0.4, lambda amount: None)
    assert len(sweeps) > 20


@pytest.mark.parametrize("seed", [0, 2, 4])
def test_two_conditions_match_an_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(4, size=(60, 3))
    training = prepare(x, (x - 1.5) @ rng.normal(size=3) + rng.normal(scale=0.3, size=60) > 0)
    costs = cost_matrix_for(Problem(training, training.features), rng)
    rows = costs.rows
    below = [(column, (1 << code) - 2) for column in range(3) for code in range(2, 5)]
    tests = below + [(column, mask ^ 0b11110) for column, mask in below]
    best = min(
        naive_loss(rows, [(answer, pair), (1 - answer, [])])
        for pair in itertools.combinations(tests, 2)
        for answer in (0, 1)
    )
    draft = ListSearch(costs, Limits(max_conditions=2, penalty=1e-6), rng).run(1, lambda amount: None)
    assert naive_loss(rows, listed(draft)) == pytest.approx(best)


@pytest.mark.parametrize(
    ("low", "high", "near", "expected"),
    [
        (5, 6, 5.5, 5),
        (43.1, 51, 44, 50),
        (0.3812, 0.3819, 0.38152, 0.3815),
        (-0.3, 0.2, -0.2, 0),
        (-1260, -1140, -1250, -1200),
        (2, 9, 6.2, 6),
        (9, 10, 9.5, 9),
        (99, 100, 99.5, 99),
        (-0.095, -0.08, -0.096, -0.09),
        (0.1, np.nextafter(0.1, 1), 0.1, 0.1),
        (-np.inf, 0, -np.inf, -1),
        (7.25, np.inf, np.inf, 8),
    ],
)
def test_roundest(low, high, near, expected):
    assert (
        SortedColumn(np.array([-np.inf, np.inf])).roundest(float(low), float(high), float(near)) == expected
    )


def test_the_teacher_does_not_answer_for_a_row_from_its_copies():
    training = prepare(pd.concat([noise(300)] * 4), "y")
    columns = binnings(training, training.features)
    teacher = Teacher(training, columns, encoded(training.table, columns), 2, None)
    risks = teacher.answers(6, np.random.default_rng(0))[:, 1]
    assert abs(np.corrcoef(risks, training.outcomes)[0, 1]) < 0.2
