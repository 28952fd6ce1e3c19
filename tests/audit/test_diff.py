import json
import random
from dataclasses import replace

import pandas as pd
import pytest

import treerules as tr
from tests import generate, reference
from tests.paths import PENGUINS_CSV
from tests.seeds import seeds
from treerules.model.conditions import holds
from treerules.model.rules import Block

SINGLE = ("tree", "nested", "surrogates", "list")


def edited(rules, rng):
    """One rule dropped, moved or given another's outcome."""
    listed = list(rules.lists[0].rules)
    for _ in range(rng.randint(1, 2)):
        if len(listed) > 1:
            rule = listed.pop(rng.randrange(len(listed) - 1))
            other = rule._replace(outcome=rng.choice(list(rules.lists[0].leaves())).outcome, id=None)
            listed[(at := rng.randrange(len(listed))) : at] = rng.choice([[], [rule], [other]])
    return replace(rules, lists=(Block(listed).numbered(),))


def pair(kind, seed):
    rng = random.Random(seed)
    features = tuple(rng.sample(generate.FEATURES, 2))
    old = generate.model(kind, seed, features)
    return old, edited(old, rng) if seed % 2 else generate.model(rng.choice(SINGLE), seed + 1, features)


def typed(value):
    return value, isinstance(value, bool)


@pytest.mark.parametrize("most_pieces", [1, 8])
@pytest.mark.parametrize("kind", SINGLE)
def test_regions_hold_exactly_the_rows_that_differ(kind, most_pieces, monkeypatch):
    monkeypatch.setattr("treerules.audit.diff.regions._MOST_PIECES_OF_A_PAIR", most_pieces)
    for seed in seeds(range(most_pieces, most_pieces + 12)):
        old, new = pair(kind, seed)
        rows = generate.every_row(old, new)
        found = tr.diff(old, new, generate.frame(rows))
        assert found.proved
        header = "".join(f"feature `{f.name}`: {f.kind}\n" for f in old.features)
        text = "".join(f"if {change.when} then 0\n" for change in found.changes if change.when)
        parsed = iter(tr.parse(f"{header}{text} else 0").lists[0].rules)
        regions = [next(parsed).conditions if change.when else () for change in found.changes]
        counts = [0] * len(regions)
        for row in rows:
            before, after = typed(reference.predict(old, row)), typed(reference.predict(new, row))
            inside = [i for i, region in enumerate(regions) if all(holds(test, row) for test in region)]
            ids = tuple((reference.fire(side, side.lists[0], row)[0].id,) for side in (old, new))
            inside = [
                i for i in inside if not found.changes[i].unless_earlier or found.changes[i][5:7] == ids
            ]
            expected = [] if before == after else [(before, after)]
            assert [(typed(found.changes[i].old), typed(found.changes[i].new)) for i in inside] == expected
            for i in inside:
                counts[i] += 1
        assert [change.rows for change in found.changes] == counts
        assert (found.rows, found.flipped, found.same) == (len(rows), sum(counts), not sum(counts))
        for change, region in zip(found.changes, regions, strict=True):
            assert all(holds(test, change.example) for test in region)
            assert [reference.predict(side, change.example) for side in (old, new)] == [
                change.old,
                change.new,
            ]


@pytest.mark.parametrize("kind", SINGLE)
def test_a_simplified_model_is_proved_alike(kind):
    for seed in seeds(10):
        rules = generate.model(kind, seed)
        found = tr.diff(rules, tr.simplify(rules))
        assert found.same and found.proved, seed


@pytest.mark.parametrize("kind", ["blend", "vote", "mean", "boosted"])
def test_unlike_ensembles_and_blends_are_tried_on_rows(kind):
    for seed in seeds(3):
        old, new = generate.model(kind, seed), generate.model(kind, seed + 10)
        rows = generate.rows(old, 50)
        found = tr.diff(old, new, generate.frame(rows))
        assert found.changes and not found.proved and "no proof" in str(found)
        assert found.flipped == sum(
            typed(reference.predict(old, row)) != typed(reference.predict(new, row)) for row in rows
        )
        for change in found.changes:
            assert reference.predict(old, change.example) == pytest.approx(change.old)
            assert reference.predict(new, change.example) == pytest.approx(change.new)


ENSEMBLES = ("blend", "vote", "mean", "boosted")


def with_outcome(rules, tree, rule_id, outcome):
    walk = rules.lists[tree].walk()
    block = Block.from_walk((d, r._replace(outcome=outcome) if r.id == rule_id else r) for d, r in walk)
    return replace(rules, lists=(*rules.lists[:tree], block, *rules.lists[tree + 1 :]))


@pytest.mark.parametrize("kind", ENSEMBLES)
def test_equal_ensembles_are_proved_equal(kind):
    for seed in seeds(5):
        rules = generate.model(kind, seed)
        forms = [generate.reread(rules)]
        if kind != "blend":
            forms += [tr.simplify(rules), tr.parse(tr.to_text(rules, flat=True))]
        assert tr.diff(rules, tr.simplify(rules)).same
        for other in forms:
            found = tr.diff(rules, other)
            assert found.same and found.proved and str(found).startswith("Proved")


def test_trees_in_another_order_are_alike_and_only_votes_are_proved():
    for kind in ("vote", "mean"):
        rules = generate.model(kind, 1)
        found = tr.diff(rules, replace(rules, lists=rules.lists[::-1]))
        assert found.same and found.proved == (kind == "vote")


@pytest.mark.parametrize("kind", ENSEMBLES)
def test_every_edit_of_a_reachable_leaf_is_named_and_every_flip_is_found(kind):
    for seed in seeds(6):
        rng = random.Random(seed)
        old = generate.model(kind, seed, tuple(rng.sample(generate.FEATURES, 2)))
        rows, tree = generate.every_row(old), rng.randrange(len(old.lists))
        for leaf in old.lists[tree].leaves():
            outcome = rng.choice([rule.outcome for block in old.lists for rule in block.leaves()])
            new = with_outcome(old, tree, leaf.id, outcome)
            found = tr.diff(old, new)
            rescored = any(reference.scores(old, row) != reference.scores(new, row) for row in rows)
            flips = any(reference.predict(old, row) != reference.predict(new, row) for row in rows)
            assert (not found.same, bool(found.changes)) == (rescored, flips), (seed, leaf)
            for edit in found.edits:
                assert edit[:4] in [(tree + 1, tree + 1, leaf.id, leaf.id), (tree + 1, tree + 1, None, None)]
                assert reference.scores(old, edit.example) != reference.scores(new, edit.example)
            for change in found.changes:
                assert reference.predict(new, change.example) == pytest.approx(change.new)


def test_an_edited_leaf_of_a_forest_is_found_without_the_rows_that_flip():
    data = pd.read_csv(PENGUINS_CSV).dropna()
    old = tr.fit(data[::3], "sex", algorithm="forest", n_trees=15)
    before, edits = old.predict(data), 0
    for leaf in old.lists[0].leaves():
        new = with_outcome(old, 0, leaf.id, "male" if leaf.outcome == "female" else "female")
        if (new.predict(data) != before).any():
            found, edits = tr.diff(old, new), edits + 1
            assert f"tree 1, rule {leaf.id}:" in str(found)
            example = [found.changes[0].example]
            assert old.predict(example) != new.predict(example)
    assert edits >= 3


SUMMED = """target y: 0, 1 combine sum link logistic base {}
tree {{ if x > 0 then {} else -1.0 }} tree {{ else 0.0 }} {}"""


@pytest.mark.parametrize(
    ("base", "score", "more", "line"),
    [
        (0.25, 2.5, "", "tree 1, rule 1: 2.0 becomes 2.5"),
        (0.5, 2.0, "", "the base: 0.25 becomes 0.5"),
        (0.25, 2.0, "tree { else 0.125 }", "tree 3, rule 1, only in the new: 0.125"),
    ],
)
def test_other_scores_are_a_difference_though_no_label_flips(base, score, more, line):
    found = tr.diff(tr.parse(SUMMED.format(0.25, 2.0, "")), tr.parse(SUMMED.format(base, score, more)))
    assert not found.same and not found.changes and line in str(found).splitlines()
    assert len(found.to_dict()["edits"]) == 1


def test_a_changed_share_of_a_blended_tree_is_found():
    text = "combine mean missing blend if x > 0 share {} then 1.0 else share 1 2.0"
    found = tr.diff(tr.parse(text.format(1)), tr.parse(text.format(3)))
    assert [(edit.old, edit.new, edit.example) for edit in found.edits] == [((1.5,), (1.25,), {"x": None})]


@pytest.mark.parametrize("edited_rule", [0, 750, 1500])
def test_a_column_per_rule_is_proved_in_steps_linear_in_the_rules(monkeypatch, edited_rule):
    monkeypatch.setattr("treerules.audit.diff.regions._WORK", 4 * 1500)
    old = tr.parse("".join(f"if x{n} > 0 then {n % 2}\n" for n in range(1500)) + "else 2")
    found = tr.diff(old, with_outcome(old, 0, edited_rule + 1, 1))
    assert found.proved and [change.old_rules for change in found.changes] == [(edited_rule + 1,)]


OLD = 'if age <= 35 and city = "Oslo" then "yes" else "no"'


def test_a_moved_threshold_reads_as_one_rule():
    data = {"age": [31, 33, 50, None], "city": ["Oslo", "Bergen", "Oslo", "Oslo"]}
    swaps, rest = str(tr.diff(tr.parse(OLD), tr.parse(OLD.replace("35", "30")), data)).split("\n\n", 1)
    assert swaps.startswith("Swap set\n") and swaps.splitlines()[2].split()[2:] == ["1", "25.0%"]
    assert rest.splitlines() == [
        "They differ in 1 region, and decide alike on every other possible row. "
        "In the data, 1 of 4 rows flip (25.0%).",
        "",
        'when 30 < age <= 35 and city = "Oslo": "yes" becomes "no"',
        "  1 row of the data; old rule 1, new rule 2",
        '  for example age = 31, city = "Oslo"',
    ]


@pytest.mark.parametrize(
    ("old", "new", "regions"),
    [
        (
            "if x <= 2.5 then 1 else 2",
            "feature x: float32 if x <= 2.5 then 1 else 2",
            ["2.5 < x < 2.50000011920929"],
        ),
        ("if x <= 2 then 1 else 2", "feature x: truncated if x <= 2 then 1 else 2", ["2 < x < 3"]),
        ("if x > 0.25 then 1 else 2", "if x = true then 1 else 2", []),
        ("if x > 1 then 1 else 2", "if x = true then 1 else 2", ["x = true"]),
        ("if x is missing then 1 else 2", "if x > 0 or missing then 1 else 2", ["x > 0"]),
        ("if x is missing then 1 else 2", 'if x = "a" or missing then 1 else 2', ['x = "a"']),
        ('if x = "a" then 1 else 2', 'if x = "a" then 1 if x != "b" then 3 else 2', ['x not in {"a", "b"}']),
        ("else 1", "else true", [""]),
        ("else 1", "else 1.0", []),
        (
            "if x > 0 then 1 else 0",
            "target y: 0, 1 combine sum link logistic if x > 0 then 0.5 else -2.0",
            [],
        ),
    ],
)
def test_files_that_declare_things_differently(old, new, regions):
    found = tr.diff(tr.parse(old), tr.parse(new))
    assert found.proved and [change.when for change in found.changes] == regions


def test_a_column_that_is_text_in_one_and_a_number_in_the_other():
    with pytest.raises(tr.TreeRulesError, match="'x' is text in the old rules and number in the new"):
        tr.diff(tr.parse('if x = "1" then 1 else 2'), tr.parse("if x = 1 then 1 else 2"))


def test_past_its_budget_it_tries_rows_and_claims_no_proof(monkeypatch):
    monkeypatch.setattr("treerules.audit.diff.regions._WORK", 0)
    monkeypatch.setattr("treerules.audit.diff.trials._LONGEST_PROBED_WHOLE", 1)
    found = tr.diff(tr.parse(OLD), tr.parse(OLD.replace("<=", "<")))
    assert not found.proved and "no proof" in str(found)
    assert [change.example for change in found.changes] == [{"age": 35, "city": "Oslo"}]


def test_the_command(cli, tmp_path):
    (tmp_path / "old.rules").write_text(OLD)
    (tmp_path / "d.csv").write_text("age,city\n31,Oslo\n20,Oslo\n")
    same = cli(
        "diff",
        "old.rules",
        "-",
        stdin='if city != "Oslo" or missing then "no" if age <= 35 then "yes" else "no"',
    )
    assert same.returncode == 0 and same.stdout.startswith("Proved")
    other = cli("diff", "old.rules", "-", "--data", "d.csv", "--json", stdin=OLD.replace("35", "30"))
    found = json.loads(other.stdout)
    assert other.returncode == 1 and (found["flipped"], found["changes"][0]["new"]) == (1, "no")
    assert cli("diff", "-", "-", stdin=OLD).returncode == 2
