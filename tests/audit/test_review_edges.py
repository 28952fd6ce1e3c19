"""Missing numbers in explanations, and what a report makes of its data."""

import json

import pytest

import treerules as tr
from tests.audit.test_risk_metrics import book
from treerules.audit.explain.lines import explanation_bytes


@pytest.mark.parametrize("text", ["{}", "combine sum tree {{ {} }} tree {{ else 1.0 }}"])
def test_a_missing_number_is_null_in_json(text):
    rules = tr.parse(text.format("if x > 0 then missing else 2.5"))
    lines = b"".join(map(bytes, explanation_bytes(rules, {"x": [1, 0]}, 5, True)))
    assert json.loads(lines)[0]["prediction"] is None and b'"nan"' not in lines
    explained = tr.explain(rules, {"x": [1, 0]})
    assert "nan" not in "".join(map(str, [explained, *explained]))


def test_a_forbidden_column_may_be_known_only_to_the_data(tmp_path):
    book().to_csv(tmp_path / "book.csv", index=False)
    rules = tr.parse('if debt > 30 then "refer" else "approve"')
    for data in book(), tmp_path / "book.csv":
        assert tr.to_markdown(rules, data=data, forbidden=["region", "debt"]).count("is forbidden") == 1
        with pytest.raises(tr.TreeRulesError, match="no column 'regoin' to forbid"):
            tr.to_markdown(rules, data=data, forbidden=["regoin"])


def test_a_report_on_a_cutoff_leads_with_what_it_catches():
    rules = tr.parse(
        'target status: "bad", "good"\nthreshold 0.0911229610149 for "bad"\n'
        'if debt > 45 then "bad" else "good"'
    )
    page = tr.to_html(rules, data=book())
    summary = page[page.index('id="summary"') : page.index('id="findings"')]
    assert "Recall" in summary and "Accuracy" not in summary and "<b>9.112%</b>" in page
