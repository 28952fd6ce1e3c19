"""Our own SQL exports of single lists, read back."""

import pytest

import treerules as tr
from tests import generate, policies
from tests.language.test_policies import POLICY
from tests.paths import DATA
from tests.seeds import seeds
from treerules.targets.sql.dialects import DIALECTS

ROWS = policies.rows(80)
FRAME = policies.frame(ROWS)
FORMS = [{}, {"rule": True, "keep": ["id"], "view": "scored"}, {"expression": True}]


def assert_reads_back(rules, dialect, **form):
    back = tr.from_sql(tr.to_sql(rules, dialect, **form), dialect if "expression" in form else None)
    found = tr.diff(rules, back)
    assert found.same and found.proved, f"{found}\n{back}"
    return back


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("seed", seeds(range(1, 16)))
def test_a_random_policy_is_proved_equal(dialect, seed):
    policy = policies.policy(seed + 20 * list(DIALECTS).index(dialect))
    back = assert_reads_back(policy.rules, dialect, **FORMS[seed % 3])
    assert policies.plain(back.predict(FRAME)) == list(map(policy.answer, ROWS))


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("kind", ["tree", "ordered", "nested", "surrogates", "list"])
def test_a_random_tree_or_list_is_proved_equal(dialect, kind):
    for seed in seeds(3, turn=list(DIALECTS).index(dialect)):
        rules = generate.model(kind, f"{dialect} {seed}")
        form = {"probabilities": rules.is_classifier} if seed == 0 else FORMS[seed]
        if dialect != "sqlite" or rules.classes != [False, True]:  # there, a boolean is written 0 or 1
            assert_reads_back(rules, dialect, **form)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_learnt_tree_is_proved_equal(dialect):
    rules = tr.fit(DATA / "credit.csv", "Status", max_depth=6)
    assert_reads_back(rules, dialect, probabilities=True, rule=True)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_names_reasons_and_lets_come_back_and_an_edit_is_seen(dialect):
    rules = tr.parse(POLICY)
    back = assert_reads_back(rules, dialect)
    assert back.reasons == rules.reasons and "let dti = debt / income" in str(back)
    assert [rule.id for rule in back.lists[0].rules] == [rule.id for rule in rules.lists[0].rules]
    assert not tr.diff(
        rules, tr.from_sql(tr.to_sql(rules, dialect).replace("'NY'", "'NJ'").replace("'NY|", "'NJ|"))
    ).same


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_export_of_a_large_ensemble_is_refused_unread(dialect):
    trees = "".join(f"tree {{\n if x > {n} then 1.5\n else 0.5\n}}\n" for n in range(101))
    sql = tr.to_sql(tr.parse(f"combine sum\n{trees}"), dialect)
    with pytest.raises(tr.TreeRulesError, match="Use the rule file"):
        tr.from_sql(sql + "which is not even SQL (")
