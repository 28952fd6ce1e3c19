"""The columns of the matrix: a call of a public function, its command, and a check of what either gives."""

import hashlib
import io
import json
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import duckdb
import numpy as np
import pandas as pd
from pytest import approx

import treerules as tr
from tests import reference
from tests.feature_matrix.kinds import LOANS, ROWS, in_sqlite
from tests.feature_matrix.routes import (
    CONSTANT,
    DATA,
    EVENT,
    RULE_FILE,
    TARGET,
    as_frame,
    as_plain,
    as_rules,
    as_text,
)
from treerules.targets.sql.dialects import DIALECTS


class Column(NamedTuple):
    function: str | None
    command: str | None
    options: dict
    check: Callable
    status: int
    """The command's exit status."""


COLUMNS = {}


def column(function, command=None, status=0, **options):
    def register(check):
        COLUMNS[check.__name__] = Column(function, command, options, check, status)
        return check

    return register


def values(cells):
    return [None if pd.isna(cell) else cell for cell in cells]


def assert_answers(kind, cells):
    assert values(cells) == (kind.answers if kind.rules.classes else approx(kind.answers))


def assert_shares(kind, frame):
    assert frame.filter(like="probability_").to_numpy() == approx(kind.probabilities, abs=1e-9)


def assert_names_the_rules(kind, text):
    """Rules that were converted on the way have notes of their own, and so another hash."""
    digest = hashlib.sha256(Path(kind.rule_file).read_bytes()).hexdigest()
    assert re.search(digest if kind.file == kind.rule_file else "[0-9a-f]{64}", text)


def accuracy(kind):
    return (LOANS[kind.target] == np.array(kind.answers, object)).mean()


def module(source):
    names = {}
    exec(as_text(source), names)
    return names


# Learning


@column("fit", "fit", data=DATA)
def fit(kind, result):
    assert_answers(kind, as_rules(result).predict(LOANS))


@column("splits", "splits --json", data=DATA, target=TARGET, features=["job"])
def splits(kind, result):
    def impurity(outcomes):
        shares = outcomes.value_counts(normalize=True)
        return -(shares * np.log2(shares)).sum() if kind.rules.classes else outcomes.var(ddof=0)

    def gain(groups):
        parts = (len(part) * impurity(part) for _, part in LOANS[kind.target].groupby(groups))
        return impurity(LOANS[kind.target]) - sum(parts) / len(LOANS)

    found = as_plain(result)["columns"][0]["gain"] if isinstance(result, bytes) else result.gain.iloc[0]
    splits = [LOANS.job] if kind.rules.classes else [LOANS.job == job for job in set(LOANS.job)]
    assert found == approx(max(map(gain, splits)))


# Predictions


@column("predict", "predict", data=DATA)
def predict(kind, result):
    assert_answers(kind, as_frame(result).prediction)


@column("predict_proba", data=DATA)
def predict_proba(kind, result):
    assert result == approx(kind.probabilities, abs=1e-9)


@column(None, "predict", data=DATA, probabilities=True, keep=["id"])
def predict_probabilities(kind, result):
    assert as_frame(result).id.tolist() == LOANS.id.tolist()
    assert_shares(kind, as_frame(result))


@column(None, "predict", data=DATA, rule=True)
def predict_rule(kind, result):
    fired = in_sqlite(tr.to_sql(kind.rules, "sqlite", "loans", rule=True)).filter(like="rule")
    assert as_frame(result).filter(like="rule").apply(values).equals(fired.apply(values))


@column("predict", "predict", data=DATA, reasons=2, toward=EVENT)
def predict_reasons(kind, result):
    found, rules = as_frame(result), kind.rules
    assert_answers(kind, found.prediction)
    if kind.probabilities is None and rules.classes:  # the rule that fired, if it gives the event
        assert found.reason_1.notna().tolist() == [answer == kind.event for answer in kind.answers]
    elif rules.terms:
        sign = 1 if rules.classes[rules.score_class] == kind.event else -1
        fired = [[reference.fire(rules, block, row)[1][0] for block in rules.lists] for row in ROWS]
        assert found.reason_1.notna().tolist() == [any(sign * add > 0 for add in own) for own in fired]
    else:
        parts = tr.shap_values(rules, LOANS, toward=kind.event).drop(columns="base")
        largest = [parts.at[row, name] if name else 0 for row, name in enumerate(values(found.reason_1))]
        assert largest == approx(parts.max(axis=1).clip(lower=0).tolist(), abs=1e-6)


def assert_reasons(kind, found):
    wanted = kind.rules.predict(LOANS, reasons=2, toward=kind.event)
    assert [values(found[name]) for name in wanted.columns[1:]] == [
        values(wanted.reason_1),
        values(wanted.reason_2),
    ]


# Exports


@column("to_text", "export --to text")
def text(kind, result):
    assert as_rules(result) == kind.rules


@column("to_text", "export --to text", flat=True)
def flat_text(kind, result):
    assert_answers(kind, as_rules(result).predict(LOANS))


@column("save", path="saved.rules", flat=False)
def save_nested(kind, result):
    assert_answers(kind, tr.load("saved.rules").predict(LOANS))


@column("to_sql", "export --to sql", dialect="sqlite", table="loans", keep=["id"])
def sql(kind, result):
    assert_answers(kind, in_sqlite(as_text(result)).set_index("id").prediction)


@column("to_sql", "export --to sql", dialect="sqlite", table="loans", probabilities=True)
def sql_probabilities(kind, result):
    assert_shares(kind, in_sqlite(as_text(result)))


@column("to_sql", "export --to sql", dialect="sqlite", expression="prediction")
def sql_expression(kind, result):
    assert_answers(kind, in_sqlite(f"SELECT {as_text(result)}\n AS answer FROM loans").answer)


@column("to_sql", "export --to sql", table="LOANS", keep=["id"], reasons=2, toward=EVENT)
def sql_reasons(kind, result):
    assert_reasons(kind, duckdb.sql(as_text(result)).df().sort_values("id"))


@column("to_sql", dialect="sqlite", table="loans", reasons=2, toward=EVENT)
def sqlite_reasons(kind, result):
    assert_reasons(kind, in_sqlite(result))


@column("to_sql", "export --to sql", dialect="sqlite", table="loans", keep="*")
def sql_keeping_all(kind, result):
    assert list(in_sqlite(as_text(result))) == [*LOANS, "prediction"]


@column("to_sql")
def sql_in_every_dialect(kind, result):
    """The engines themselves run these in tests/targets."""
    for dialect in DIALECTS:
        assert_names_the_rules(kind, tr.to_sql(kind.rules, dialect, keep="id", view="scored", rule=True))


@column("to_python", "export --to python")
def python(kind, result):
    assert_answers(kind, map(module(result)["predict"], ROWS))


@column("to_python", "export --to python", numpy=True)
def python_numpy(kind, result):
    assert_answers(kind, module(result)["predict"](LOANS))


@column("to_python", "export --to python", reasons=2, toward=EVENT)
def python_reasons(kind, result):
    found = [[*own, None, None][:2] for own in map(module(result)["reasons"], ROWS)]
    assert_reasons(kind, pd.DataFrame(found, columns=["reason_1", "reason_2"]))


@column("to_dot", "export --to dot", data=DATA, target=TARGET)
def picture(kind, result):
    assert "digraph" in as_text(result)
    assert_names_the_rules(kind, as_text(result))


@column("to_dot", "export --to dot", data=DATA, row=6)
def picture_of_a_row(kind, result):
    assert "row 6" in as_text(result)


@column("to_dot", "export --to dot", data=DATA, target="status", positive="bad")
def picture_of_events(kind, result):
    assert "bad" in as_text(result)


@column("to_svg", "export --to svg")
def svg(kind, result):
    words = "".join(ElementTree.fromstring(result).itertext())
    assert any(feature.name in words for feature in kind.rules.used_features)


@column("to_png", "export --to png", max_depth=0)
def png(kind, result):
    assert result.startswith(b"\x89PNG")


@column("to_markdown", "export --to markdown", data=DATA, target=TARGET, forbidden=["debt"])
def markdown(kind, result):
    assert_names_the_rules(kind, as_text(result))
    assert "forbidden" in as_text(result)
    assert not kind.rules.classes or f"{accuracy(kind):.1%}".replace(".0%", "") in as_text(result)


@column("to_html", "export --to html", data=DATA, target="status", positive="bad", amount="balance", by="job")
def html(kind, result):
    assert_names_the_rules(kind, as_text(result))
    assert all(job in as_text(result) for job in LOANS.job)


@column("to_frame")
def frame(kind, result):
    assert len(result) == kind.rules.size.rules


@column("to_csv", "export --to csv")
def decision_table(kind, result):
    assert (as_frame(result).rule != "base").sum() == kind.rules.size.rules


@column("to_xlsx", "export --to xlsx")
def workbook(kind, result):
    with zipfile.ZipFile(io.BytesIO(result)) as book:
        assert (
            book.read("xl/worksheets/sheet1.xml").count(b"<row ") == len(as_frame(tr.to_csv(kind.rules))) + 1
        )


# Other rules from these


@column("convert", "convert", data=DATA)
def convert(kind, result):
    assert_answers(kind, as_rules(result).predict(LOANS))


@column("convert", "convert", threshold=0.3, positive="bad")
def cut_off(kind, result):
    flagged = as_rules(result).predict(LOANS) == "bad"
    assert flagged.tolist() == (kind.probabilities[:, 0] >= 0.3).tolist()


@column("simplify", "simplify")
def simplify(kind, result):
    assert_answers(kind, as_rules(result).predict(LOANS))
    assert as_rules(result).size.conditions <= kind.rules.size.conditions


@column("simplify", "simplify", data=DATA, target=TARGET)
def simplify_and_recount(kind, result):
    assert_answers(kind, as_rules(result).predict(LOANS))


def assert_imitates(kind, rules):
    """Better than the best constant does."""
    pairs = pd.DataFrame({"old": kind.answers, "new": rules.predict(LOANS)}).dropna(subset="old")
    assert rules.size.conditions <= 3
    if rules.classes:
        assert (pairs.old == pairs.new).mean() >= pairs.old.value_counts(normalize=True).max()
    else:
        assert ((pairs.old - pairs.new) ** 2).mean() < pairs.old.var(ddof=0)


@column("compact", "compact", data=DATA, max_conditions=3)
def compact(kind, result):
    assert_imitates(kind, as_rules(result))


@column("compact", data=DATA, max_conditions=3, algorithm="scorecard")
def compact_to_scorecard(kind, result):
    assert result.terms
    assert_imitates(kind, result)


@column("compact_curve", "compact --curve", data=DATA, target=TARGET, sizes=[2])
def curve(kind, result):
    (point,) = as_frame(result).itertuples()
    assert point.conditions <= point.max_conditions == 2


# Audits


@column("evaluate", "evaluate --json", data=DATA, target=TARGET)
def evaluate(kind, result):
    found = as_plain(result)
    if kind.rules.classes:
        assert found["accuracy"] == approx(accuracy(kind))
    else:
        assert found["mae"] == approx((LOANS.loss - kind.answers).abs().mean())


@column(
    "evaluate",
    "evaluate --json",
    data=DATA,
    target="status",
    positive="bad",
    amount="balance",
    by="opened",
    period="quarter",
)
def evaluate_risk(kind, result):
    found, bad = as_plain(result), (LOANS.status == "bad").to_numpy()
    assert (found["events"], found["event_amount"]) == (bad.sum(), LOANS.balance[bad].sum())
    assert [group["rows"] for group in found["groups"]] == LOANS.groupby(
        LOANS.opened.dt.quarter
    ).size().tolist()
    if kind.probabilities is not None and kind.target == "status":
        gaps = np.subtract.outer(kind.probabilities[bad, 0], kind.probabilities[~bad, 0]).round(12)
        assert found["auc"] == approx((np.sign(gaps).mean() + 1) / 2, abs=found["ranking_error"] + 1e-9)


@column("evaluate", "evaluate", data=DATA, target="", baseline=DATA, max_psi=0.001)
def no_drift_from_itself(kind, result):
    assert "PSI" in str(as_text(result))
    assert not getattr(result, "alerts", ())


@column("evaluate", data=DATA, target=TARGET, recount=True)
def recount(kind, result):
    counted = tr.parse(result.recounted)
    assert_answers(kind, counted.predict(LOANS))
    if not (counted.terms or counted.blend):
        assert sum(rule.support.rows for rule in counted.lists[0].leaves()) == len(LOANS)


@column("explain", "explain --json", data=DATA)
def explain(kind, result):
    rows = json.loads(result) if isinstance(result, bytes) else [one.to_dict(change=False) for one in result]
    assert_answers(kind, [row["prediction"] for row in rows])


@column("explain", "explain --json", data=DATA, row=6, vary=["income", "debt"])
def smallest_change(kind, result):
    found = as_plain(result)
    changed = ROWS[5] | {edit["feature"]: edit["new"] for edit in found["change"]["edits"]}
    assert found["prediction"] == approx(kind.answers[5])
    assert found["change"]["prediction"] == kind.rules.predict(changed)[0] != found["prediction"]


@column("shap_values", "explain --shap", data=DATA, toward=EVENT)
def shap(kind, result):
    rules = kind.rules
    if not rules.classes:
        scores = kind.answers
    elif kind.probabilities is None:
        scores = [float(answer == kind.event) for answer in kind.answers]
    else:
        scores = kind.probabilities[:, rules.classes.index(kind.event)]
        scores = np.log(scores / (1 - scores)) if rules.link == "logistic" else scores
    assert as_frame(result).sum(axis=1).tolist() == approx(list(scores), abs=1e-9)


def assert_importances(kind, result):
    shares = as_plain(result)
    assert sum(shares.values()) == approx(1)
    assert {name for name in shares if shares[name]} <= {feature.name for feature in kind.rules.used_features}


@column("importances", "importances --json")
def stored_importances(kind, result):
    assert_importances(kind, result)


@column("importances", "importances --json", data=DATA, target=TARGET)
def importances(kind, result):
    assert_importances(kind, result)
    assert as_plain(result) == approx(tr.importances(kind.rules, LOANS, kind.target).to_dict())


@column("check", "check --json", status=1, forbidden=["debt"])
def check(kind, result):
    assert "forbidden" in {finding["kind"] for finding in as_plain(result)}


@column("check", "check --json", status=1, monotone={"debt": -1}, positive=EVENT)
def monotone(kind, result):
    """The risk rises with debt in every model, so each gives two rows that show it."""
    (pair,) = (finding["rows"] for finding in as_plain(result) if finding["kind"] == "monotone")
    rows, rules = [ROWS[0] | row for row in pair], kind.rules
    if kind.probabilities is not None:
        low, high = rules.predict_proba(rows)[:, rules.classes.index(kind.event)]
    else:
        low, high = rules.predict(rows) == kind.event if rules.classes else rules.predict(rows)
    assert (pair[0]["debt"] < pair[1]["debt"], low < high) == (True, True)


@column("diff", "diff --json", new=RULE_FILE)
def no_difference(kind, result):
    assert (as_plain(result)["same"], as_plain(result)["proved"]) == (True, True)


@column("diff", "diff --json", 1, new=CONSTANT, data=DATA, target="status", positive="bad")
def difference(kind, result):
    constant = tr.load(kind.constant_file).predict(LOANS)
    moves = np.array([old != new for old, new in zip(kind.answers, constant, strict=True)])
    moved = [swap for swap in as_plain(result)["swaps"] if swap["moves"]]
    assert sum(swap["rows"] for swap in moved) == moves.sum()
    assert sum(swap["events"] for swap in moved) == (LOANS.status[moves] == "bad").sum()


@column("verify", "verify --json", data=DATA, max_rows=50)
def verify(kind, result):
    assert (as_plain(result)["ok"], as_plain(result)["data_rows"]) == (True, len(LOANS))
