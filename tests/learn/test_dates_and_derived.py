"""Learning from dates and derived features, held to pandas' own calendar and arithmetic."""

import numpy as np
import pandas as pd
import pytest

import treerules as tr
from tests.commands import run
from treerules.learn.preparing import prepare

pytestmark = pytest.mark.usefixtures("short_search")

DTI = {"dti": "debt / income"}
LEARNERS = [
    {},
    {"algorithm": "id3"},
    {"algorithm": "c45"},
    {"algorithm": "forest", "n_trees": 5, "max_features": "all"},
    {"algorithm": "scorecard"},
    {"compact": True},
    {"compact": True, "max_depth": 4},
    {"missing": "surrogate"},
]


def orders(rows=800, days=1000, seed=0):
    rng = np.random.default_rng(seed)
    opened = pd.Timestamp("2021-03-01") + pd.to_timedelta(rng.integers(days * 86400, size=rows), "s")
    debt, income = rng.integers(1, 100, rows), rng.integers(50, 200, rows)
    return pd.DataFrame({"opened": opened, "debt": debt, "income": income})


def fit(data, target, **options):
    """A series would pass for the column whose name it has inherited."""
    return tr.fit(data, target.to_numpy() if isinstance(target, pd.Series) else target, **options)


def offered(frame, **options):
    return list(prepare(frame, np.arange(len(frame)) % 2, **options).table.columns)


def agreement(rules, frame, truth):
    """Through the text, which must read back the same."""
    again = tr.parse(str(rules))
    assert str(again) == str(rules)
    return np.mean(again.predict(frame) == np.asarray(truth))


@pytest.mark.parametrize("options", LEARNERS, ids=str)
def test_every_learner_finds_parts_cuts_and_ratios(options):
    seen, unseen = orders(), orders(seed=1)
    for truth, more, words in [
        (lambda f: (f.opened.dt.day_of_week >= 5) | (f.opened.dt.hour < 6), {}, "weekday(opened)"),
        (lambda f: f.opened >= "2022-07-01", {"cut_dates": "opened"}, " 2022-0"),
        (lambda f: f.debt / f.income > 0.4, {"derive": DTI}, "let dti = debt / income"),
    ]:
        rules = fit(seen, truth(seen), **options, **more)
        assert words in str(rules)
        assert agreement(rules, unseen, truth(unseen)) > 0.98


def test_thresholds_are_whole_and_dates_are_round():
    frame = orders()
    text = str(fit(frame, frame.opened.dt.month > 9, algorithm="id3"))
    assert "month(opened) <= 9 " in text and "feature opened: timestamp" in text
    frame = frame[~frame.opened.between("2021-12-20", "2022-01-05")]
    for dates in (frame.opened, frame.opened.dt.date):
        rules = fit(frame.assign(opened=dates), frame.opened.dt.year > 2021, cut_dates=["opened"])
        assert "opened < 2022-01-01 " in str(rules) or "opened >= 2022-01-01 " in str(rules)


def test_which_parts_are_offered():
    def parts(dates, **options):
        return [name for name in offered(pd.DataFrame({"x": 1.5, "t": dates}), **options) if name != "x"]

    two_years = pd.date_range("2022-01-01", "2023-12-31")
    assert parts(two_years) == parts(two_years.strftime("%d%b%Y")) == ["weekday(t)", "month(t)"]
    assert parts(two_years[:600]) == ["weekday(t)"]
    assert parts([*two_years[:300].astype(str), "9999-12-31"]) == ["weekday(t)"]
    assert parts(orders(days=30).opened) == ["weekday(t)", "hour(t)"]
    assert parts(pd.date_range("2020", periods=40, freq="MS")) == ["month(t)"]
    assert parts(pd.date_range("2020", periods=40, freq="W")) == []
    assert parts(two_years, ignore=["month(t)"], cut_dates=["t"]) == ["weekday(t)", "t"]
    assert parts(two_years, features=["month(t)"]) == ["month(t)"]
    assert parts(two_years, ignore=["t"]) == []
    assert parts(two_years[:3].repeat(5).astype(str), text=["t"]) == ["t"]


def test_a_date_that_no_rule_reads_leaves_only_a_note():
    frame = orders()
    rules = fit(frame, frame.debt > 50)
    assert list(rules.schema) == ["debt", "income"] and rules.format_version == 1
    assert "offered weekday(opened), hour(opened) and month(opened)" in rules.notes[0]


def test_dates_may_be_the_classes():
    frame = pd.DataFrame({"x": range(40), "y": ["2024-01-01"] * 20 + ["2024-02-01"] * 20})
    assert fit(frame, "y").classes == ["2024-01-01", "2024-02-01"]


def test_ambiguous_dates_are_left_out_until_a_format_settles_them(tmp_path):
    frame = orders(2000)
    frame = frame[frame.opened.dt.day <= 12]
    truth = frame.opened.dt.day_of_week >= 5
    frame = frame.assign(opened=frame.opened.dt.strftime("%m/%d/%Y"), y=truth)
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    for data in (frame, path):
        with pytest.warns(tr.TreeRulesWarning, match="Left out column opened.*--date-format.*%m/%d/%Y"):
            assert "opened" not in fit(data, "y").schema
        for needing in ({"cut_dates": "opened"}, {"derive": {"y2": "year(opened)"}}):
            with pytest.raises(tr.TreeRulesError, match="--date-format"):
                fit(data, "y", **needing)
        rules = fit(data, "y", date_format="%m/%d/%Y")
        assert (rules.predict(data, date_format={"opened": "%m/%d/%Y"}) == truth).all()
        assert tr.evaluate(rules, data, date_format="%m/%d/%Y").accuracy == 1
        with pytest.raises(tr.TreeRulesError, match="--date-format"):
            rules.predict(data)
    assert str(fit(tr.TableFile(path, date_format="%m/%d/%Y"), "y")) == str(rules)


def test_the_command_line(tmp_path):
    frame = orders().assign(opened=lambda f: f.opened.dt.strftime("%b %d, %Y"))
    frame.assign(y=frame.debt.clip(upper=90) / frame.income > 0.4).to_csv(
        path := tmp_path / "t.csv", index=False
    )
    options = ["--date-format", "opened=%b %d, %Y", "--derive", "dti = least(debt, 90) / income"]
    assert "let dti = least(debt, 90) / income" in run("fit", path, "-t", "y", *options)
    shown = run("splits", path, "-t", "y", *options, "--cut-dates", "opened", "--where", "dti > 0.1")
    assert "weekday(opened)" in shown and "before 202" in shown and "dti" in shown


def test_splits_equal_those_of_columns_made_by_hand():
    frame = orders()
    y, late = frame.opened.dt.hour + frame.debt > 60, frame.opened >= "2022"
    made = pd.DataFrame({"hour(opened)": frame.opened.dt.hour, "dti": frame.debt / frame.income})
    found = tr.splits(frame, y, derive=DTI, where="opened >= 2022-01-01")
    pd.testing.assert_frame_equal(found.loc[list(made)], tr.splits(made[late], y[late]), check_names=False)


def test_derived_features_outlive_their_ignored_inputs():
    frame = orders().assign(closed=lambda f: f.opened + pd.to_timedelta(f.debt, "D"))
    derive = {"age": "closed - opened", "rate": "age / income"}
    options = {"derive": derive, "ignore": ["debt", "income", "opened", "closed", "age"]}
    assert offered(frame, **options) == ["rate"]
    assert offered(frame, derive=derive, features=["debt"]) == ["debt", "age", "rate"]
    rules = fit(frame, truth := frame.debt / frame.income > 0.4, **options)
    assert agreement(rules, frame.drop(columns="debt"), truth) == 1
    unused = fit(frame, frame.debt > 50, derive={"twice": "2 * income"})
    assert "let twice" in str(unused) and [feature.name for feature in unused.columns] == ["debt"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"derive": {"a": "y + 1", "b": "a * 2"}}, "derived from the target"),
        ({"derive": {"debt": "income * 2"}}, "name is taken"),
        ({"derive": {"a": "dept * 2"}}, "No feature is named 'dept'"),
        ({"cut_dates": "debt"}, "no date"),
        ({"cut_dates": "opened", "ignore": "opened"}, "left out"),
        ({"derive": DTI, "first": "let dti = income / debt\nif dti > 9 then 1 else 0"}, "means one thing"),
        ({"first": "let a = y * 2\nif a > 9 then 1 else 0"}, "which is the target"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(tr.TreeRulesError, match=message):
        fit(orders().assign(y=lambda f: f.debt % 2), "y", **options)


@pytest.mark.parametrize(
    "options", [{"prune": "none"}, {"compact": True}, {"algorithm": "scorecard"}], ids=str
)
def test_monotone_holds_through_derived_features(options):
    frame, rng = orders(), np.random.default_rng(0)
    dti = frame.debt / frame.income
    y = np.sin(6 * dti) + dti + (frame.opened.dt.day_of_week > 4) + rng.normal(0, 0.1, len(frame))
    derive = {**DTI, "gap": "abs(income - 100)"}
    rules = fit(frame, y, derive=derive, monotone={"income": -1, "opened": 1}, **options)
    assert "dti" in [feature.name for feature in rules.used_features]
    assert any(note.startswith("Left out gap") for note in rules.notes)
    for changed in (
        frame.assign(income=frame.income + 7),
        frame.assign(opened=frame.opened - pd.Timedelta("3D")),
    ):
        assert (rules.predict(changed) <= rules.predict(frame) + 1e-9).all()


@pytest.mark.parametrize("kind", ["date", "timestamp"])
@pytest.mark.parametrize("midnights", [False, True])
@pytest.mark.parametrize("options", [{}, {"compact": True}], ids=str)
def test_first_rules_with_lets_and_dates(kind, midnights, options):
    frame = orders()
    frame = frame.assign(opened=frame.opened.dt.floor("D")) if midnights else frame
    first = f"""feature Opened: {kind}
        feature debt: number
        feature income: number
        let room = income - debt
        old: if Opened < 2021-06-01 or room < 0 then true because "Too early"
        if weekday(Opened) = 1 then true
        else false"""
    taken = (frame.opened < "2021-06-01") | (frame.income < frame.debt) | (frame.opened.dt.day_of_week == 0)
    truth = taken | (frame.opened >= "2023-06-01") | (frame.opened.dt.day_of_week == 6)
    rules = fit(frame, truth, first=first, cut_dates="opened", derive=DTI, **options)
    assert agreement(rules, frame, truth) > 0.99 and rules.reasons == {"old": "Too early"}
    assert (
        agreement(tr.compact(rules, frame, truth, first=first.replace("Opened", "opened")), frame, truth)
        > 0.99
    )


def test_a_scorecard_below_given_terms():
    frame = orders()
    y = (
        3.0 * (frame.opened >= "2022-01-01")
        + 2 * (frame.opened >= "2023-01-01")
        + (frame.opened.dt.hour > 11)
    )
    first = "target y: number\nbase 0\nif opened >= 2022-01-01 then add 3"
    rules = fit(frame, y, algorithm="scorecard", task="regression", first=first, cut_dates="opened")
    assert np.abs(tr.parse(str(rules)).predict(frame) - y).mean() < 0.05


@pytest.mark.parametrize("algorithm", ["list", "scorecard"])
def test_compacting_a_policy(algorithm):
    frame = orders()
    policy = tr.parse(
        "let dti = debt / income\nif dti > 0.9 then true\nif opened >= 2023-01-01 12:00 then true\n"
        "if weekday(opened) > 5 then true\nelse false"
    )
    short = tr.compact(policy, frame, algorithm=algorithm)
    assert agreement(short, frame, policy.predict(frame)) > 0.98
    assert len(tr.compact_curve(policy, frame, sizes=[1, 3], monotone={"income": -1})) == 2


def test_a_validation_table_has_raw_columns():
    seen, unseen = orders(), orders(seed=1)
    seen, unseen = (
        f.assign(y=(f.opened >= "2022-07-01") & (f.debt / f.income > 0.3)) for f in (seen, unseen)
    )
    for validation in (unseen, (unseen.drop(columns="y"), unseen.y)):
        rules = fit(seen, "y", derive=DTI, cut_dates="opened", prune="reduced_error", validation=validation)
        assert agreement(rules, unseen, unseen.y) > 0.98


def test_estimators():
    frame = orders()
    truth = (frame.opened.dt.day_of_week >= 5) & (frame.debt / frame.income > 0.3)
    frame = frame.assign(opened=frame.opened.dt.strftime("%Y|%d|%m"))
    model = tr.TreeClassifier(derive=DTI, date_format="%Y|%d|%m").fit(frame, truth)
    assert model.score(frame, truth) == 1
    opened, debt, income = model.feature_importances_
    assert debt == income > 0 and opened + debt + income == pytest.approx(1)


def test_cut_dates_says_that_serial_numbers_are_dates(tmp_path):
    frame = orders().assign(opened=lambda f: f.opened.dt.floor("D"), y=lambda f: f.opened >= "2022-07-01")
    serials = frame.assign(opened=(frame.opened - pd.Timestamp("1899-12-30")).dt.days)
    serials.to_csv(path := tmp_path / "t.csv", index=False)
    expected = str(fit(frame, "y", cut_dates="opened"))
    assert str(fit(path, "y", cut_dates="opened")) == expected
    assert str(fit(serials, "y", cut_dates="opened", date_format={"opened": "excel"})) == expected
    assert fit(path, "y").schema["opened"].kind.is_number


@pytest.mark.parametrize("options", [*LEARNERS[:6], {"missing": "halt"}], ids=str)
def test_missing_constant_and_far_dates_keep_the_training_counts(options):
    frame, rng = orders(300), np.random.default_rng(0)
    far = rng.choice(
        np.array(["0001-01-01", "1969-12-31T23:59", "9999-12-31T23:59:59.999999"], "M8[us]"), 300
    )
    frame = frame.assign(
        opened=frame.opened.mask(rng.random(300) < 0.2), far=far, same=frame.opened[0], never=pd.NaT
    )
    truth = frame.opened.isna() | (far > np.datetime64("2000")) | (frame.opened >= "2023")
    rules = fit(frame, truth, cut_dates=["opened", "far", "same"], ignore=["debt", "income"], **options)
    blends = options.get("algorithm") == "c45"  # and so cannot test for missing
    assert agreement(rules, frame, truth) > (0.85 if blends else 0.97)
    if not options:
        counts = [rule.support.rows for rule in rules.lists[0].rules]
        assert counts == [rule.rows for rule in tr.evaluate(rules, frame.assign(y=truth), target="y").rules]
