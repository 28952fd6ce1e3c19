import random

import pytest

import treerules as tr
from tests import generate
from treerules.core.conditions import holds
from treerules.core.rules import Block


def small_model(kind, seed):
    return generate.model(kind, seed, tuple(random.Random(seed).sample(generate.FEATURES, 2 + seed % 2)))


def taken(block, row):
    """Every rule that has a say in the row's answer, at any depth."""
    first = block.rules[0]
    if block.blends and first.conditions and row[first.conditions[0].feature] is None:
        rules = [rule for rule in block.rules if rule.share]
    else:
        rules = [next(rule for rule in block.rules if all(holds(test, row) for test in rule.conditions))]
    for rule in rules:
        yield rule
        if isinstance(rule.outcome, Block):
            yield from taken(rule.outcome, row)


@pytest.mark.parametrize("kind", generate.MAKERS)
def test_exactly_the_rules_that_no_row_takes_are_reported(kind):
    dead_seen = 0
    for seed in range(25):
        rules = generate.reread(small_model(kind, seed))
        rows = generate.every_row(rules)
        fired = {id(rule) for block in rules.lists for row in rows for rule in taken(block, row)}
        expected, entered = [], [True]
        for (depth, rule), place in zip(rules.walk(), rules.source.places, strict=True):
            entered[depth + 1 :] = [id(rule) in fired]
            if entered[depth] and id(rule) not in fired:
                expected.append(place.line)
        found = [f.line for f in tr.check(rules) if f.kind in ("unreachable", "contradiction")]
        assert found == expected, f"seed {seed}\n{rules}"
        dead_seen += len(found)
    assert dead_seen or kind in ("tree", "blend")
