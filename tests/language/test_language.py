"""The rule language: what it accepts, what it says about the rest, and that written files read back."""

import random
from dataclasses import replace

import pandas as pd
import pytest
from lark import Lark
from lark.lexer import Lexer

import treerules as tr
from tests import generate
from tests.seeds import seeds
from treerules.language.parser import GRAMMAR
from treerules.model.conditions import Levels
from treerules.model.rules import Block, Rule, Support
from treerules.model.schema import Feature, Kind, Target
from treerules.util.limits import MAX_CLASSES, MAX_NESTING

TYPED = """\
# comments start with a hash
if records = "yes" and seniority <= 6 then "bad"
if job in {"partime", "others"} and (income <= 88 or missing) then "bad"
if 1200 < `loan amount` <= 2500 and owner = false and assets is missing then "review"
else "good"
"""
AWKWARD = ["Paris, TX", "a:b", "x and y", "", " ", 'say "hi"', "it's", "back\\slash", "tick`", "new\nline"]
AWKWARD += ["]", ")", "{", "#1", "=1", "if", "Missing", "inf", "1st", "größe", "收入", "नाम", "“q”", "\u202e"]
AWKWARD += ["\x00", "\ud800", "\U0001f600", "target", "tree", "number", "in\u0301", "a\u00a0b"]


def test_a_hand_typed_file_is_complete():
    rows = pd.DataFrame(
        {
            "records": ["yes", "no", "no", None],
            "seniority": [6, 6, 6, 1],
            "job": ["fixed", "others", "fixed", "new"],
            "income": [100, None, 50, 50],
            "loan amount": [0, 0, 2500, 1200],
            "owner": [True, True, False, False],
            "assets": [1, 1, None, None],
        }
    )
    rules = tr.parse(TYPED)
    assert rules.predict(rows).tolist() == ["bad", "bad", "review", "good"]
    assert rules.classes == ["bad", "good", "review"]
    assert [position.line for position in rules.source.positions] == [2, 3, 4, 5]
    assert generate.reread(rules) == rules


@pytest.mark.parametrize(
    "retyped",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(" = ", " == "),
        lambda text: text.replace('"', "'"),
        lambda text: text.replace(' "', " “").replace('{"', "{“").replace('"', "”"),
        lambda text: text.replace(' "', " ‘").replace('{"', "{‘").replace('"', "’"),
        lambda text: text.replace("<=", "≤"),
        lambda text: text.replace("seniority <= 6", "6 ≥ seniority"),
        lambda text: text.replace("if ", "IF ").replace(" and ", " And ").replace("false", "FALSE"),
        lambda text: text.replace(" and ", "\n\tand ").replace(" then", "  # why\n\nthen"),
        lambda text: text.replace("(income <= 88 or missing)", "(income is missing or income <= 8.8e1)"),
        lambda text: text.replace(" then", "\u00a0then").rstrip(),
    ],
)
def test_files_as_people_type_them(retyped, tmp_path):
    (tmp_path / "typed.rules").write_bytes(retyped(TYPED).encode())
    assert tr.load(tmp_path / "typed.rules") == tr.parse(TYPED)


def test_outcomes_decide_the_task_of_a_file_with_no_header():
    assert tr.parse("if x > 1 then 1 else 0").classes == [0, 1]
    assert tr.parse("if x > 1 then true else false").classes == [False, True]
    regression = tr.parse("if x > 1 then 1 else 0.5")
    assert (regression.classes, regression.predict({"x": [2, 0]}).tolist()) == ([], [1, 0.5])


def test_the_written_label_wins_over_the_counts():
    rules = tr.parse('target y: "a", "b"\nif x > 1 then "a" [90% of 10 rows: "a"=1, "b"=9] else "b" ["b"=2]')
    assert rules.predict({"x": [2]}).tolist() == ["a"]
    assert rules.predict_proba({"x": [2]}).tolist() == [[0.1, 0.9]]


def test_a_float32_feature_is_rounded_before_it_is_compared():
    rules = tr.parse("feature x: float32\nif x <= 2.5 then 0 else 1")
    assert rules.predict({"x": [2.5000001, 2.5000003]}).tolist() == [0, 1]
    assert "x <= 2.5 " in str(rules)


def test_ids_survive_an_inserted_rule():
    rules = tr.parse("1: if x > 9 then 1\nif x > 5 then 2\n2: else 0")
    assert [rule.id for rule in rules.lists[0].rules] == [1, 3, 2]


@pytest.mark.parametrize("text", AWKWARD, ids=ascii)
def test_any_text_reads_back_as_a_name_a_category_and_a_label(text):
    classes = tuple(sorted([text, "other"]))
    test = Levels(text, False, frozenset([text]))
    block = Block([Rule((test,), text, Support(3.0, (1.0, 2.0))), Rule((), "other")]).numbered()
    rules = tr.RuleSet(Target(text, classes), (Feature(text, Kind.TEXT, (text,)),), (block,), notes=(text,))
    scored = Block(rule._replace(outcome=(0.25, 0.75)) for rule in block.rules)
    for version in (rules, replace(rules, lists=(scored,), combine=type(rules.combine).MEAN)):
        assert tr.parse(tr.to_text(version).encode().decode()) == version


@pytest.mark.parametrize(
    ("text", "location", "cure"),
    [
        ('if x > 1 then "a"', "line 1, column 18", "ends in a default"),
        ("", "line 1, column 1", "ends in a default"),
        ("if x > 1 then a else b", "column 15", "Text needs quotes"),
        ("if loan amount > 1 then 1 else 0", "column 9", "backticks"),
        ('if "age" > 1 then 1 else 0', "column 4", "backticks"),
        ("if x > 1 android = 2 then 1 else 0", "column 10", "`and`"),
        ("if x > 1,000 then 1 else 0", "column 9", "thousands separator"),
        ("if x => 1 then 1 else 0", "column 7", "The comparisons are"),
        ("if x > 1 then 1\nelse if x > 3 then 2 else 0", "line 2, column 6", "Write `if` alone"),
        ("if x > 1 then 1 else 0\nif x > 2 then 1", "line 2", "comes last"),
        ('if x = "a then 1 else 0', "column 8", "Close the quote"),
        ('if x in ["a"] then 1 else 0', "column 9", "braces"),
        ('if x < "a" then 1 else 0', "column 8", "compares numbers"),
        ('if x > 1 and x = "a" then 1 else 0', "column 18", "is a number feature"),
        ("if 1 < x > 3 then 1 else 0", "column 10", "point the same way"),
        ('if x = "C:\\data" then 1 else 0', "line 1", "for a backslash"),
        ("feature age: number\nif agee > 1 then 1 else 0", "line 2, column 4", "Did you mean 'age'"),
        ("feature age: numbr\nelse 0", "column 14", "Did you mean 'number'"),
        ('target y: "good", "bad"\nelse "god"', "line 2, column 6", "good"),
        ('if x > 1 then "a" else 1', "column 24", "all text"),
        ("1: if x > 1 then 1\n1: else 0", "line 2", "Two rules have the id 1"),
        ("treerules 3\nelse 0", "column 11", "Upgrade"),
        ("tree { else 1 } tree { else 0 }", "column 17", "combine vote"),
        ("if x > 1 share 2 then 1.5 else 0.5", "column 1", "missing blend"),
        ("else 1e999", "column 6", "finite"),
    ],
)
def test_an_error_shows_the_location_and_the_cure(text, location, cure):
    with pytest.raises(tr.TreeRulesError) as caught:
        tr.parse(text, name="m.rules")
    heading, _, caret, problem = str(caught.value).split("\n")
    assert heading.startswith("m.rules, line") and location in heading
    assert caret.strip() == "^"
    assert cure in problem


def test_the_caret_stands_under_wide_characters():
    with pytest.raises(tr.TreeRulesError, match=r"\n  if 纹理 = 1 then 清晰 else 0\n {19}\^\n"):
        tr.parse("if 纹理 = 1 then 清晰 else 0")


def test_a_file_in_another_encoding_is_refused_by_line(tmp_path):
    (tmp_path / "m.rules").write_bytes("# fine\nif größe > 1 then 1 else 0".encode("cp1252"))
    with pytest.raises(tr.TreeRulesError, match=r"m\.rules, line 2: .* Save it as UTF-8"):
        tr.load(tmp_path / "m.rules")


def test_limits():
    with pytest.raises(tr.TreeRulesError, match="blocks within blocks"):
        tr.parse("else {" * MAX_NESTING + "else 1" + "}" * MAX_NESTING)
    with pytest.raises(tr.TreeRulesError, match="1,000 classes"):
        tr.parse("".join(f"if x = {n} then {n}\n" for n in range(MAX_CLASSES)) + "else -1")


def test_the_grammar_has_no_conflicts():
    # Lark settles a shift/reduce conflict silently unless it is strict.
    assert Lark(GRAMMAR.read_text("utf-8"), parser="lalr", lexer=_NoLexer, strict=True).rules


class _NoLexer(Lexer):
    def __init__(self, configuration):
        """The check is of the rules alone."""

    def lex(self, *arguments):
        return iter(())


def mutated(rng, text):
    words = text.replace("\n", " \n ").split(" ")
    spare = [
        *words,
        "{",
        "}",
        "(",
        ")",
        "[",
        "]",
        "inf",
        "-inf",
        "1e999",
        "9" * 5000,
        "0:",
        '"',
        "`",
        "\\",
        "true",
    ]
    spare += [
        "share 1",
        "missing",
        "or",
        "otherwise",
        "\nlink exp\n",
        "\nbase 1\n",
        "\ncombine sum\n",
        "for 0",
    ]
    for _ in range(rng.choice([1, 1, 2, 4])):
        index = rng.randrange(len(words))
        words[index : index + rng.choice([0, 1, 1, 3])] = rng.sample(spare, rng.choice([0, 1, 1]))
    lines = " ".join(words).split("\n")
    if rng.random() < 0.3:
        del lines[rng.randrange(min(len(lines), 12))]
    return "\n".join(lines)


def test_mutated_files_give_a_clear_error_or_a_model_that_works():
    rng, valid, count = random.Random(0), 0, len(seeds(1500))
    texts = [TYPED, *(str(generate.model(kind, seed)) for kind in generate.MAKERS for seed in range(4))]
    for _ in range(count):
        try:
            rules = tr.parse(mutated(rng, rng.choice(texts)))
        except tr.TreeRulesError as error:
            assert "line" in str(error)
            continue
        valid += 1
        assert generate.reread(rules) == rules
        rows = generate.frame(generate.rows(rules, 5)).assign(filler=range(5))
        assert len(rules.predict(rows)) == 5
    assert 0.03 < valid / count < 0.7


@pytest.mark.parametrize(
    "members", ["1,000, 2,500", "1,500", "250,000", "1,000,2,500", "1,5, 2,5", "7, 1,234,567.5", "-12,500"]
)
def test_a_comma_that_may_be_inside_a_number_is_an_error(members):
    with pytest.raises(tr.TreeRulesError, match=r"(?s)line 1.*no thousands separator"):
        tr.parse(f"if x not in {{{members}}} then 1 else 0")


@pytest.mark.parametrize(
    "members", ["1,2,3", "0,1", "200,404", "01,02", "1,2,3,\n4,5,6", "1, 000", "5,10,100"]
)
def test_a_plain_list_needs_no_spaces(members):
    listed = {int(member) for member in members.split(",")}
    rules = tr.parse(f"if x in {{{members}}} then 1 else 0")
    assert set(rules.predict({"x": range(500)}).nonzero()[0]) == listed


@pytest.mark.parametrize(
    "test",
    [
        "x = 1234567890123456789",
        "x != -1234567890123456768",
        "x in {1, 9007199254740993}",
        "x = 1234567890123456789.0",
        "1234567890123456789 <= x",
    ],
)
def test_a_whole_number_that_float64_would_blur_is_an_error(test):
    with pytest.raises(tr.TreeRulesError, match="put it in quotes"):
        tr.parse(f"if {test} then 1 else 0")


@pytest.mark.parametrize("kind", ["number", "float32", "truncated"])
def test_large_numbers_read_back_as_they_are_written(kind):
    rng = random.Random(0)
    for value in [2.0**53, 1e16, *(rng.uniform(8, 11) * 10.0 ** rng.choice([15, 18]) for _ in range(60))]:
        tests = f"if x = {value:.17e} then 1 if x > {value:.17e} then 2 if x in {{1, -{value:.17e}}} then 3"
        rules = tr.parse(f"feature x: {kind} {tests} else 0")
        assert generate.reread(rules) == rules
    assert tr.parse("if x > 1000000000000000000 then 1 else 0") == tr.parse("if x > 1e18 then 1 else 0")


def test_past_the_highest_id_a_new_rule_takes_a_free_one():
    rules = tr.parse("1: if x > 3 then 1  999999998: if x > 2 then 2  if x > 1 then 3  else 0")
    assert [rule.id for rule in rules.lists[0].rules] == [1, 999999998, 999999999, 2]
    assert generate.reread(rules) == rules


def test_boolean_classes_are_not_integers():
    flags, numbers = (tr.parse(f"if x > 1 then {a} else {b}") for a, b in [("true", "false"), (1, 0)])
    assert flags != numbers
    assert len({flags, numbers, generate.reread(flags)}) == 2


def test_a_long_union_is_the_set_of_its_terms():
    values = random.Random(0).sample(range(1000), 301)
    for spelt in (list(map(str, values)), [f'"{value}"' for value in values]):
        union = tr.parse(f"if ({' or '.join(f'x = {value}' for value in spelt)}) then 1 else 0")
        assert union == tr.parse(f"if x in {{{', '.join(spelt)}}} then 1 else 0")
