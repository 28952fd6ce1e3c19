import hashlib
import html
import json
import re
import shutil

import pandas as pd
import pytest
from markdown_it import MarkdownIt

import treerules as tr
from tests import generate
from tests.paths import PENGUINS_CSV

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
COUNTED = tr.parse(
    """
    if income <= 20 then "bad"  [9 rows: "bad"=9]
    if job = "none" and age < 30 then "bad"  [1200 rows: "bad"=700, "good"=500]
    if age > 60 then "good"
    else "good"  [80 rows: "bad"=20, "good"=60]
    """
)
NAME, LEVEL, LABEL = "<img src=x.png>|*a*", "</script><b>`x`|</b>", "<i>R&amp;D</i>_[a](b)_"
MARKED_UP = tr.parse(
    f'note "{LEVEL}"\ntarget `{NAME}y`: "{LABEL}", "no"\nfeature `{NAME}`: text {{"a"}}\n'
    f'if `{NAME}` = "{LEVEL}" then "{LABEL}"\nelse "no"',
    name="<u>.rules",
)
MARKED_UP_ROWS = pd.DataFrame({NAME: [LEVEL, "a"], f"{NAME}y": [LABEL, "no"]})


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS)


@pytest.fixture
def opened(browser, tmp_path):
    """Open a report from disk. It must request nothing but itself, and raise and log nothing."""
    path, requests, complaints = tmp_path / "report.html", [], []
    # With its content policy off, a page cannot hide a request that the policy would have stopped.
    page = browser.new_page(bypass_csp=True, offline=True)
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("console", lambda message: complaints.append(message))

    def show(text):
        path.write_text(text, "utf-8")
        page.goto(path.as_uri())
        return page

    yield show
    page.close()
    assert requests == [path.as_uri()] and not complaints


def visible_rules(page):
    return "".join(page.locator("#rule-table tbody tr:visible td:first-child").all_text_contents())


def test_columns_sort_by_value_with_empty_cells_last(opened):
    page = opened(tr.to_html(COUNTED))
    for heading, order in [("rows", "1423"), ("rows", "2413"), ("confidence", "2413"), ("if", "3124")]:
        page.get_by_role("button", name=re.compile(f"^{heading}")).click()
        assert visible_rules(page) == order


def test_search_keeps_the_rules_with_every_word_and_survives_sorting(opened):
    page = opened(tr.to_html(COUNTED))
    page.fill("#search", "AGE")
    assert visible_rules(page) == "23" and page.inner_text("#shown").startswith("2 of 4")
    page.get_by_role("button", name="if", exact=True).click()
    assert visible_rules(page) == "32"
    page.fill("#search", "bad age")
    assert visible_rules(page) == "2"
    page.fill("#search", "")
    assert visible_rules(page) == "3124"


def test_the_script_runs_under_the_content_policy(browser):
    page = browser.new_page()
    page.set_content(tr.to_html(COUNTED))
    page.fill("#search", "income")
    assert visible_rules(page) == "1"


def test_markup_in_names_shows_as_text(opened):
    page = opened(tr.to_html(MARKED_UP, data=MARKED_UP_ROWS, forbidden=[NAME]))
    assert page.locator("img, u, td b, dd b, li i").count() == 0 and page.locator("script").count() == 1
    assert page.title() == page.inner_text("h1") == f"Rules for {NAME}y"
    assert page.inner_text("td.conditions") == f'`{NAME}` = "{LEVEL}"'
    for part, text in [
        ("#summary", LEVEL),
        ("#findings", NAME),
        ("#evaluation", LABEL),
        ("#importances", NAME),
    ]:
        assert text in page.inner_text(part)
    if shutil.which("dot"):
        assert {NAME, LEVEL, LABEL} <= set(page.locator("svg text").all_text_contents())


def test_a_full_report_fits_the_printed_page(opened):
    page = opened(tr.to_html(tr.fit(PENGUINS_CSV, target="species"), data=PENGUINS_CSV))
    assert page.locator("h2").all_text_contents() == [
        "Findings",
        "Evaluation",
        "Picture",
        "Importances",
        "Rules",
    ]
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 690, "height": 1000})  # A4 within its margins
    assert page.evaluate("document.documentElement.scrollWidth") <= 690
    assert not page.is_visible("#search")


def test_markdown_shows_markup_as_text():
    text = tr.to_markdown(MARKED_UP, data=MARKED_UP_ROWS, forbidden=[NAME])
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text)
    assert not re.search("<(img|b|i|u|a|em|/script)[ >]", page)
    cells = [html.unescape(re.sub("</?code>", "", cell)) for cell in re.findall("<td[^>]*>(.*)</td>", page)]
    assert {f'`{NAME}` = "{LEVEL}"', LABEL, NAME} <= set(cells)


def test_reports_hold_the_hash_of_the_file_and_not_its_folder(cli, tmp_path):
    content = b'\xef\xbb\xbf# signed\r\nif x > 1 then "a"\r\nelse "b"\r\n'
    (tmp_path / "m.rules").write_bytes(content)
    (tmp_path / "d.csv").write_text("x,y\n2,a\n0,a\n")
    for form in ("html", "markdown"):
        text = cli(
            "export", tmp_path / "m.rules", "--to", form, "--data", tmp_path / "d.csv", "--target", "y"
        ).stdout
        assert hashlib.sha256(content).hexdigest() in text and "50.0%" in text
        assert "d.csv" in text and tmp_path.name not in text


@pytest.mark.parametrize("kind", generate.MAKERS)
def test_every_model_has_reports_and_a_frame(kind):
    rules = generate.model(kind, 2)
    data = generate.frame(generate.rows(rules, 30))
    data["y"] = rules.predict(data)
    frame = tr.to_frame(rules)
    assert len(frame) == rules.size.rules
    written = rules.terms or [rule for block in rules.lists for rule in block.leaves()]
    assert frame.rows.tolist() == [rule.support.rows for rule in written]
    for text in (tr.to_html(rules, data=data), tr.to_markdown(rules), rules._repr_html_()):
        assert str(rules.size) in text
    assert json.loads(json.dumps(tr.evaluate(rules, data).to_dict()))["rows"] == 30


def test_frame():
    frame = tr.to_frame(COUNTED)
    assert frame.loc[1].to_dict() == {
        "rule": 2,
        "conditions": 'job = "none" and age < 30',
        "outcome": "bad",
        "rows": 1200,
        "confidence": 700 / 1200,
        "count_bad": 700,
        "count_good": 500,
    }
    assert frame.rows.isna().tolist() == [False, False, True, False]


def test_a_long_report_says_what_it_leaves_out():
    rules = tr.parse("".join(f"if x = {i} then {i}.5\n" for i in range(300)) + "else 0.5")
    assert "the first 200 of 301 rules" in tr.to_markdown(rules)
    assert "the first 50" in rules._repr_html_()
