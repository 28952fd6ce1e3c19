import pytest

import treerules as tr
from tests import generate, reference
from tests.test_check import small_model


def answers(rules, rows):
    """Decisions, and to the last bit the scores where those decide."""
    frame = generate.frame(rows)
    scored = rules.is_classifier and rules.combine != "first"
    return [reference.predict(rules, row) for row in rows], scored and rules.predict_proba(frame).tolist()


@pytest.mark.parametrize("keep", ["decisions", "probabilities"])
@pytest.mark.parametrize("kind", generate.MAKERS)
def test_equivalent_idempotent_and_never_longer(kind, keep):
    for seed in range(int(__import__("os").environ.get("N", 20))):
        rules = small_model(kind, seed)
        short, rows = tr.simplify(rules, keep=keep), generate.every_row(rules)
        assert answers(short, rows) == answers(rules, rows), f"seed {seed}\n{rules}\n{short}"
        assert short.size.rules <= rules.size.rules and short.size.conditions <= rules.size.conditions
        assert generate.reread(short) == short
        assert tr.simplify(generate.reread(short), keep=keep) == short, seed
        if keep == "probabilities":
            assert all(
                reference.scores(short, row) == pytest.approx(reference.scores(rules, row)) for row in rows
            )
