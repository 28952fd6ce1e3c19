"""Trees read in bulk are held equal to the same text read by the parser, a token at a time."""

import random
import re

import pytest

import treerules as tr
from tests import generate
from tests.seeds import seeds
from treerules.language.written_trees import without_written_trees
from treerules.model.tree import TreeBlock

KINDS = ["vote", "boosted", "mean", "blend"]
EDITS = [
    *'"`#{}[]()\\ \n-.,:=<e0_',
    "",
    " then ",
    " and x > 1",
    " or missing",
    "else",
    "1e999",
    "inf",
    "\r\n",
]


def outcome(text):
    try:
        rules = tr.parse(text)
    except tr.TreeRulesError as error:
        return re.sub(r"\{ +#+", "{", str(error))
    return rules, rules.source.positions


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_both_ways_give_the_same_rules_and_positions(kind, line_end):
    in_bulk = 0
    for seed in seeds(30):
        rules = generate.model(kind, seed)
        text = tr.to_text(rules).replace("\n", line_end)
        assert outcome(text) == outcome(without_written_trees(text))
        assert tr.parse(text) == rules
        assert not any(isinstance(block, TreeBlock) for block in tr.parse(without_written_trees(text)).lists)
        in_bulk += all(isinstance(block, TreeBlock) for block in tr.parse(text).lists)
    assert in_bulk > len(seeds(30)) / 3 or kind == "blend"


@pytest.mark.parametrize("kind", KINDS[:3])
def test_both_ways_agree_on_damaged_files(kind):
    rng, opened = random.Random(kind), 0
    for seed in seeds(400):
        text = tr.to_text(generate.model(kind, seed % 20))
        if seed % 4:
            at = rng.randrange(text.find("\n\n"), len(text))
            text = text[:at] + rng.choice(EDITS) + text[at + rng.randrange(3) :]
        else:
            lines = text.split("\n")
            lines[rng.randrange(len(lines))] = rng.choice([*lines[len(lines) // 2 :], ""])
            text = "\n".join(lines)
        found = outcome(text)
        assert found == outcome(without_written_trees(text)), text
        opened += not isinstance(found, str)
    assert 0.05 < opened / len(seeds(400)) < 0.95


def test_scoring_a_loaded_ensemble_makes_no_rule_objects():
    rules = next(model for seed in range(9) if len((model := generate.model("boosted", seed)).lists) > 1)
    loaded = tr.parse(tr.to_text(rules))
    frame = generate.frame(generate.rows(rules))
    assert loaded.predict(frame).tolist() == rules.predict(frame).tolist()
    assert loaded.size == rules.size
    assert not any("rules" in vars(block) for block in loaded.lists)
