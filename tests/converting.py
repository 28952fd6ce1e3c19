"""Tables to fit foreign models on, and the comparison of converted rules with their source."""

import warnings
from contextlib import suppress

import numpy as np
import pandas as pd

import treerules as tr
from tests.agreement import assert_exports_agree
from treerules.logic.probes import probe_rows

NUMBERS = ["tenths", "income", "signed", "gappy"]
TEXTS = ["job", "shop"]
CODES = ["grade"]


def table(seed=0, rows=300):
    """Mixed columns with gaps, and a signal that depends on each of them and on the gaps."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "tenths": rng.integers(1, 10, rows) / 10,
            "job": rng.choice(
                ["fixed", "Paris, TX", "", "it's", "rare", "rarer"], rows, p=[0.3, 0.3, 0.2, 0.14, 0.04, 0.02]
            ),
            "income": rng.lognormal(10, 1, rows).round(2),
            "signed": rng.integers(-3, 4, rows).astype(float),
            "grade": rng.choice([10, 5, 7], rows),
            "gappy": rng.normal(size=rows),
            "shop": rng.choice([f"shop {n}" for n in (9, 3, 7, 1, 5)], rows),
            "owner": rng.random(rows) < 0.4,
        }
    )
    frame.loc[rng.random(rows) < 0.2, "gappy"] = np.nan
    frame.loc[rng.random(rows) < 0.15, "job"] = np.nan
    parts = [
        3 * frame.tenths,
        np.log(frame.income) / 2,
        frame.signed == 0,
        frame.signed / 4,
        frame.gappy.fillna(2) / 2,
        frame.job.isin(["", "rare"]) - 1.0 * frame.job.isna(),
        frame.shop.isin(["shop 3", "shop 9"]),
        frame.grade == 7,
        frame.owner,
    ]
    signal = sum(part.to_numpy(float) for part in parts) + rng.normal(scale=0.3, size=rows)
    return frame, signal - signal.min() + 0.1


def targets(signal, task):
    if task == "number":
        return signal
    if task == "share":
        return signal / signal.max()
    classes = {"binary": 2, "multi": 3}[task]
    return np.searchsorted(np.quantile(signal, np.arange(1, classes) / classes), signal)


def as_categories(frame):
    """With pandas categories, in an order that is not alphabetical."""
    listed = [name for name in TEXTS + CODES if name in frame]
    return frame.astype({name: pd.CategoricalDtype(frame[name].dropna().unique()) for name in listed})


def hard_rows(rules, frame, most=400):
    """Real rows; rows that reach each split at its edges, also moved to their float32 neighbours; gaps."""
    real = pd.DataFrame({name: np.asarray(frame[name]) for name in frame})
    probes = probe_rows(rules, most)
    edges = real.sample(probes.rows, replace=True, random_state=0).reset_index(drop=True)
    for feature in rules.used_features:
        cells = [probes.columns[feature.name].value(row) for row in range(probes.rows)]
        edges[feature.name] = pd.Series(cells, dtype=float if feature.kind.has_cuts else "str")
    floats = [name for name in real if real[name].dtype.kind == "f"]
    single = edges[floats].clip(-1e30, 1e30).astype(np.float32)
    edges[floats] = edges[floats].clip(-1e30, 1e30)
    moved = [single, np.nextafter(single, np.float32(np.inf)), np.nextafter(single, np.float32(-np.inf))]
    blanks = [real.head(5).assign(**{name: np.nan}) for name in real]
    rows = pd.concat(
        [real, edges, *(edges.assign(**m.astype(float))[::3] for m in moved), *blanks], ignore_index=True
    )
    numeric = [name for name in real if real[name].dtype.kind in "biuf"]
    return rows.astype({name: float if name in numeric else "str" for name in real})


def accepted(rows, frame, predict):
    """The rows, with a real value wherever the source raises on a missing value or an unseen category."""
    with suppress(ValueError, TypeError):
        predict(rows.copy())
        return rows
    rows = rows.copy()
    usual = rows.head(len(frame)).dropna().head(1)
    for name in rows:
        # An imputer's own word for missing is no unseen category.
        unseen = rows[name].notna() & ~rows[name].isin([*frame[name].dropna(), "missing_value"])
        for odd in (rows[name].isna(), unseen):
            if odd.any():
                try:
                    predict(usual.assign(**{name: rows[name][odd].iloc[:1].set_axis(usual.index)}))
                except (ValueError, TypeError):
                    rows.loc[odd, name] = usual[name].iloc[0]
    return rows


def like(frame):
    """What gives rows the category dtypes of the training frame."""
    dtypes = {name: frame[name].dtype for name in frame if frame[name].dtype == "category"}
    return lambda rows: rows.assign(
        **{
            name: pd.Categorical.from_codes(d.categories.get_indexer(rows[name]), dtype=d)
            for name, d in dtypes.items()
        }
    )


def assert_converts(model, frame, *, rules=None, prepare=None, exports=True, tolerance=1e-9, **options):
    """The rules answer as the model does on every hard row that it accepts, and so do their exports."""
    rules = rules or tr.convert(model, **options)
    prepare = prepare or like(frame)
    with warnings.catch_warnings(action="ignore"):
        rows = accepted(hard_rows(rules, frame), frame, lambda some: model.predict(prepare(some)))
        theirs = np.asarray(model.predict(prepare(rows)))
        shares = model.predict_proba(prepare(rows)) if hasattr(model, "predict_proba") else None
    if shares is not None:
        assert rules.classes == list(model.classes_)
        np.testing.assert_allclose(rules.predict_proba(rows), shares, rtol=0, atol=tolerance)
        ranked = np.sort(shares, axis=1)
        decided = ranked[:, -1] - ranked[:, -2] > tolerance if tolerance > 1e-9 else slice(None)
        assert rules.predict(rows)[decided].tolist() == theirs[decided].tolist()
    else:
        ours = rules.predict_proba(rows) if rules.is_classifier else rules.predict(rows)
        ours = ours[:, 1] if ours.ndim > theirs.ndim else ours
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance * np.abs(theirs).max())
    assert tr.parse(tr.to_text(rules)) == rules
    if exports:
        flags = [feature.name for feature in rules.features if feature.kind == "boolean"]
        assert_exports_agree(rules, rows.astype(dict.fromkeys(flags, "boolean")))
    return rules
