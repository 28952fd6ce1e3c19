import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

import treerules as tr
from tests import generate, reference
from tests.paths import DATA
from tests.seeds import seeds

pytestmark = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz's dot is not installed")

SVG = "{http://www.w3.org/2000/svg}"
TEXTBOOK = DATA / "textbook"
TREE = tr.parse(
    """
    target status: "bad", "good"
    feature age: number
    feature job: text {"a", "b", "c"}
    if (age <= 30 or missing) and job = "a" then "bad"  [327 rows: "bad"=248, "good"=79]
    if (age <= 30 or missing) and (job != "a" or missing) then "good"  [73 rows: "good"=73]
    if 30 < age <= 50 then "good"  [90 rows: "good"=90]
    else "bad"  [10 rows: "bad"=10]
    """
)


def drawn(rules, **options):
    """The visible text of each box and edge label by its name, and of the heading under None."""
    graph = ElementTree.fromstring(tr.to_svg(rules, **options)).find(f"{SVG}g")

    def words(group):
        return " ".join(" ".join(text.text for text in group.findall(f"{SVG}text")).split())

    nodes = (group for group in graph.iter(f"{SVG}g") if group.get("class") == "node")
    return {None: words(graph)} | {group.find(f"{SVG}title").text: words(group) for group in nodes}


def lit_rules(dot):
    return {int(id) for id in re.findall(r"penwidth=2\.2,(?:(?!>>\]).)*?>rule (\d+)<", dot, re.DOTALL)}


def test_a_tree_shows_conditions_routes_figures_and_a_legend():
    texts = drawn(TREE)
    assert texts[None] == "status 4 rules · 500 rows █ bad █ good"
    assert {text for name, text in texts.items() if name and name.startswith("to_")} == {
        "≤ 30 or missing",
        "> 30 and ≤ 50",
        "> 50",
        "a",
        "b, c or missing, unseen",
    }
    assert {"age 500 rows", "job 400 rows", "bad 76% of 327 rule 1"} <= set(texts.values())
    widths = [float(width) for width in re.findall(r"from_n0 -> \w+ \[penwidth=([\d.]+)", tr.to_dot(TREE))]
    assert len(widths) == 3 and widths[0] > widths[1] > widths[2]


def test_overlapping_rules_are_drawn_as_a_list():
    texts = drawn(tr.parse('if a > 1 and (b = "x" or missing) then 1\nif c is missing then 0\nelse 1'))
    assert "the first that holds decides" in texts.pop(None)
    assert sorted(texts.values()) == [
        "0 rule 2",
        "1 rule 1",
        "1 rule 3",
        "if a > 1 and b = x or missing",
        "if c is missing",
    ]


def test_watermelon_tree_is_multiway_and_in_the_chosen_font():
    rules = tr.fit(TEXTBOOK / "watermelon_2.csv", target="好瓜", algorithm="id3", ignore=["编号"])
    texts, dot = drawn(rules), tr.to_dot(rules)
    assert texts["n0"] == "纹理 17 rows"
    assert {"清晰", "稍糊", "模糊"} <= {
        texts[name].split()[0] for name in re.findall(r"from_n0 -> (\w+)", dot)
    }
    fonts = re.findall(r'font-family="([^"]*)"', tr.to_svg(rules, font="Noto Sans CJK JP"))
    assert set(fonts) == {"Noto Sans CJK JP"}


@pytest.mark.parametrize(
    "name",
    ["a<b>", "R&D", "<=50K", "&lt;", "\\N", "C:\\", '"]]>', "x and y", "a:b", "年齢", "größe", "{{ x }}"],
)
def test_names_show_as_they_are(name):
    quoted = name.replace("\\", "\\\\").replace('"', '\\"')
    head = f'target `{quoted}`: "{quoted}", "no"\nif `{quoted}` = "{quoted}" then "{quoted}"\n'
    texts = drawn(tr.parse(head + 'else "no"'))
    assert texts["n0"] == texts["to_n1"] == name and texts["n1"] == f"{name} rule 1"
    assert texts[None].startswith(name) and f"█ {name}" in texts[None]
    assert drawn(tr.parse(head + 'if z > 0 then "no"\nelse "no"'))["n0"] == f"if {name} = {name}"


def test_levels_that_could_mislead_are_quoted():
    texts = drawn(tr.parse('if c in {"Paris, TX", "", "\\u0001"} then 1\nelse 0'))
    assert texts["to_n1"] == '"", "\\u0001", "Paris, TX"'


@pytest.mark.parametrize("kind", [kind for kind in generate.MAKERS if kind != "scorecard"])
def test_every_model_draws_and_lights_the_rules_that_a_row_reaches(kind):
    for seed in seeds(6):
        rules = generate.model(kind, seed)
        rows = generate.rows(rules, 5)
        for number, row in enumerate(rows, 1):
            rule, _ = reference.fire(rules, rules.lists[-1], row)
            dot = tr.to_dot(rules, row=row, tree=len(rules.lists), max_depth=1)
            assert lit_rules(dot) == {rule.id} if rule else len(lit_rules(dot)) > 1
            by_number = tr.to_dot(
                rules, data=generate.frame(rows), row=number, tree=len(rules.lists), max_depth=1
            )
            assert lit_rules(by_number) == lit_rules(dot)
        if seed < 2:
            shown = " ".join(drawn(rules, max_depth=99).values())
            assert all(f"rule {rule.id}" in shown for rule in rules.lists[0].leaves())


def test_a_depth_limit_folds_rules_and_keeps_their_figures():
    assert "bad 62% of 400 2 rules folded" in drawn(TREE, max_depth=1).values()


def test_data_replaces_the_stored_figures():
    data = {"age": [20, 20, 60], "job": ["a"] * 3, "status": ["bad", "good", "bad"]}
    assert "bad 50% of 2 rule 1" in drawn(TREE, data=data).values()


@pytest.mark.parametrize(
    "text",
    [
        "".join(f"if x{i % 7} > {i} then {{\n" for i in range(1500)) + "else 1" + "}\nelse 0" * 1500,
        "".join(f'if shop = "s{i}" then {i % 20}\n' for i in range(3000)) + "else 0",
        "".join(f"if x > {i} and y < {i} then {i}.5\n" for i in range(3000)) + "else 0.5",
    ],
    ids=["deep", "wide", "long"],
)
def test_huge_models_fold_to_a_page(text):
    rules = tr.parse(text)
    texts = drawn(rules)
    assert len(texts) < 100 and "folded" in texts[None]
    if rules.size.rules > 2000 and not rules.classes:
        with pytest.raises(tr.TreeRulesError, match="the limit is 4,000"):
            tr.to_svg(rules, max_depth=9999)


def fills(dot):
    """The sum of each rule's red, green and blue."""
    boxes = re.findall(r'fillcolor="#(\w+)"(?:(?!>>\]).)*?>rule (\w+)<', dot, re.DOTALL)
    return {rule: sum(bytes.fromhex(colour)) for colour, rule in boxes}


def test_positive_shades_by_the_stored_event_rate():
    texts = drawn(TREE, positive="bad")
    assert {"age 51.6% bad of 500", "bad 75.8% bad of 327 rule 1", "good 0% bad of 73 rule 2"} <= set(
        texts.values()
    )
    shades = fills(tr.to_dot(TREE, positive="bad"))
    assert shades["4"] < shades["1"] < shades["2"] == shades["3"]


def test_positive_shades_a_policy_and_a_scorecard_by_the_outcomes_of_a_table():
    options = {"data": {"x": [2, 2, 0, 0, 0], "y": ["bad", "ok", "bad", "ok", "ok"]}, "target": "y"}
    policy = tr.parse('if x > 1 then "decline"\nelse "approve"')
    texts = drawn(policy, positive="bad", **options).values()
    assert {"decline 50.0% bad of 2 rule 1", "approve 33.3% bad of 3 rule 2"} <= set(texts)
    card = tr.parse('target y: "bad", "ok"\nscore for "bad"\nlink logistic\nif x > 1 then add 2')
    assert drawn(card, positive="bad", **options)["scorecard"].endswith("2 (40.0%) 50.0%")
    with pytest.raises(tr.TreeRulesError, match="Give --data"):
        tr.to_dot(policy, positive="bad")


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("88.50000000000001", "≤ 88.5"),
        ("88.49999999999997", "< 88.5"),
        ("1.0000000180025095e-35", "≤ 0"),
        ("-1.0000000180025095e-35", "< 0"),
        ("0.12345678901", "≤ 0.12345678901"),
        ("1234567890123456", "≤ 1234567890123456"),
    ],
)
def test_a_threshold_loses_its_noise_and_keeps_its_side(written, shown):
    assert drawn(tr.parse(f"if x <= {written} then 1\nelse 0"))["to_n1"] == shown


def test_a_lone_default_and_png():
    assert drawn(tr.parse("else 2.5"))["n0"] == "2.5 rule 1"
    assert tr.to_png(TREE).startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tree": 2}, "choose from 1 to 1"),
        ({"max_depth": -1}, "0 or more"),
        ({"row": 1}, "Give the data"),
        ({"font": 'a"b'}, "name of a font"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(tr.TreeRulesError, match=message):
        tr.to_dot(TREE, **options)


def test_without_dot_pictures_say_what_to_install_and_the_report_goes_on(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(tr.TreeRulesError, match="Install Graphviz"):
        tr.to_png(TREE)
    assert "needs Graphviz" in tr.to_html(TREE)
    assert "<details open>" in TREE._repr_html_()


def test_dot_loads_no_heavy_library():
    script = (
        "import sys, treerules as tr; tr.to_dot(tr.parse('if x > 1 then 1 else 0'));"
        "print(*{'numpy', 'pandas', 'numba'} & set(sys.modules))"
    )
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.strip() == b""
    )
