"""Real tables through every step, and the files of released formats."""

import shutil
import subprocess
import xml.etree.ElementTree as ElementTree

import numpy as np
import pandas as pd
import pytest

import treerules as tr
from tests import generate
from tests.agreement import assert_exports_agree
from tests.paths import DATA, ROOT
from tests.python_exports import oldest_python

TABLES = [ROOT / "examples" / "penguins.csv", DATA / "credit.csv", DATA / "soybean.csv"]


@pytest.mark.parametrize("path", TABLES, ids=lambda path: path.stem)
@pytest.mark.parametrize("algorithm", ["cart", "id3", "c45"])
def test_every_export_agrees_on_a_real_table(path, algorithm):
    frame = pd.read_csv(path)[:700]
    rules = tr.fit(frame, frame.columns[-1], algorithm=algorithm)
    assert_exports_agree(rules, pd.concat([frame, generate.frame(generate.rows(rules, 300))]))


def test_c45_with_the_root_feature_blanked():
    frame = pd.read_csv(DATA / "credit.csv")
    rules = tr.fit(frame[:200], "Status", algorithm="c45")
    blanked = frame[200:220].assign(**{rules.lists[0].rules[0].conditions[0].feature: None})
    for version in (rules, tr.simplify(rules)):
        assert_exports_agree(version, blanked)
        np.testing.assert_allclose(version.predict_proba(blanked), rules.predict_proba(blanked), atol=1e-12)


@pytest.mark.parametrize(
    "options", [{"prune": "none"}, {"algorithm": "id3"}, {"algorithm": "c45"}, {"compact": True}]
)
def test_a_stump_at_its_own_threshold(options):
    rules = tr.fit({"x": [2.0, 4.0] * 10}, ["low", "high"] * 10, **options)
    cut = next(cut for test in rules.conditions() for cut in test.cuts)
    rows = pd.DataFrame({"x": [cut, np.nextafter(cut, 9)]})
    assert rules.predict(rows).tolist() == ["low", "high"]
    assert_exports_agree(rules, rows)


@pytest.mark.parametrize("labels", ["aaabbb", "aaaaaa"])
def test_one_column_of_six_rows_exports_to_every_format(labels):
    frame = pd.DataFrame({"only": range(6), "y": list(labels)})
    rules = tr.fit(frame, "y", prune="none")
    assert_exports_agree(rules, frame)
    assert tr.to_dot(rules).lstrip().startswith("digraph")
    assert len(tr.to_frame(rules)) == len(set(labels))
    assert "100%" in tr.to_markdown(rules, data=frame)
    assert "100%" in tr.to_html(rules, data=frame)
    if shutil.which("dot"):
        assert ElementTree.fromstring(tr.to_svg(rules)).tag.endswith("svg")


@pytest.mark.parametrize(
    "path", sorted(DATA.glob("formats/*/*.rules")), ids=lambda path: "-".join(path.parts[-2:])
)
def test_files_of_released_formats_still_open_and_answer_alike(path):
    rules, answers = tr.load(path), pd.read_csv(path.with_name("answers.csv"))
    assert rules.predict(answers).tolist() == pytest.approx(answers[path.stem].tolist())
    if f"{path.stem} probability" in answers:
        assert rules.predict_proba(answers)[:, -1] == pytest.approx(answers[f"{path.stem} probability"])


@pytest.mark.parametrize("path", sorted(DATA.glob("formats/1/*.rules")), ids=lambda path: path.stem)
def test_the_exported_script_runs_on_python_3_8(path, tmp_path):
    oldest = oldest_python()
    rules = tr.load(path)
    (tmp_path / "model.py").write_text(tr.to_python(rules), "utf-8")
    with (tmp_path / "out.csv").open("w") as out:
        subprocess.run([oldest, "-I", "-S", tmp_path / "model.py", TABLES[0]], stdout=out, check=True)
    found = pd.read_csv(tmp_path / "out.csv").prediction.tolist()
    assert found == pytest.approx(rules.predict(TABLES[0]).tolist())
