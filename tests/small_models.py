"""Random models over so few values that every possible row can be tried."""

import random
from dataclasses import replace

from tests import generate
from treerules.model.rules import Block
from treerules.model.schema import Feature, Kind

FEW_VALUED = (Feature("a", Kind.BOOLEAN), Feature("b", Kind.BOOLEAN), *generate.FEATURES[3:])


def small_model(kind, seed):
    return generate.model(
        kind, seed, tuple(random.Random(seed).sample(generate.FEATURES, 3 if seed % 4 == 3 else 2))
    )


def tangled(seed, features=FEW_VALUED):
    """Blocks within a hand-typed list, and surrogate tests within flat rules."""
    rng = random.Random(seed)
    if seed % 3 == 0:
        return generate.single_tree(rng, features, flat=True, surrogates=True, depth=3)
    rules = generate.rule_list(rng, features, 8)

    def nested(rule):
        inner = rng.sample(rules.lists[0].rules[:-1], 3)
        block = Block([*inner[:2], inner[2]._replace(conditions=())])
        return rule._replace(outcome=block, support=None, id=None) if rng.random() < 0.4 else rule

    return replace(rules, lists=(Block(map(nested, rules.lists[0].rules)).numbered(),))
