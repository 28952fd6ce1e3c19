"""The registry of public names. Each loads on first use, so a command pays only for what it needs."""

import sys
from importlib import import_module
from inspect import isfunction, signature
from typing import Any, NamedTuple

from treerules.api.frames import taking_engine_frames
from treerules.util.arguments import checked
from treerules.util.date_format import taking_date_format


class ExportTarget(NamedTuple):
    module: str
    """It has a function `to_<name>` of a RuleSet, which becomes `treerules.to_<name>` and `--to <name>`."""
    extensions: tuple[str, ...]


TARGETS = {
    "text": ExportTarget("targets.text.export", (".rules", ".txt")),
    "sql": ExportTarget("targets.sql.export", (".sql",)),
    "python": ExportTarget("targets.python.export", (".py",)),
    "dot": ExportTarget("audit.report.pictures", (".dot", ".gv")),
    "svg": ExportTarget("audit.report.pictures", (".svg",)),
    "png": ExportTarget("audit.report.pictures", (".png",)),
    "markdown": ExportTarget("audit.report.export", (".md",)),
    "html": ExportTarget("audit.report.export", (".html", ".htm")),
    "csv": ExportTarget("audit.report.spreadsheets", (".csv",)),
    "xlsx": ExportTarget("audit.report.spreadsheets", (".xlsx",)),
}
_TAKING_MODELS = {
    **{f"to_{name}": target.module for name, target in TARGETS.items()},
    "check": "audit.check",
    "compact": "learn.compact",
    "compact_curve": "learn.compact",
    "diff": "audit.diff.compare",
    "evaluate": "audit.metrics.compute",
    "explain": "audit.explain.compute",
    "importances": "audit.importances",
    "save": "targets.text.export",
    "shap_values": "audit.explain.shap",
    "simplify": "api.simplifying",
    "to_frame": "audit.report.export",
    "verify": "audit.verify.run",
}
_MODULES = {
    **_TAKING_MODELS,
    **dict.fromkeys(
        ("ForestClassifier", "ForestRegressor", "TreeClassifier", "TreeRegressor"), "api.estimators"
    ),
    "RuleSet": "model.ruleset",
    "TableFile": "util.table_file",
    "TreeRulesError": "util.errors",
    "TreeRulesWarning": "util.progress",
    "convert": "importers.conversion",
    "fit": "learn.fit",
    "from_sql": "importers.sql.reader",
    "in_database": "database.table",
    "load": "language.parser",
    "parse": "language.parser",
    "splits": "learn.splits",
}


def public(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'treerules' has no attribute {name!r}")
    member = getattr(import_module(f"treerules.{_MODULES[name]}"), name)
    if name in _TAKING_MODELS:
        from treerules.api.models import taking_models

        member = taking_models(member)
    if isfunction(member):
        if "data" in signature(member).parameters:
            member = taking_engine_frames(taking_date_format(member))
        member = checked(member)
        member.__module__ = "treerules"  # where pickle looks for it
    setattr(sys.modules["treerules"], name, member)
    return member


def public_names() -> list[str]:
    return sorted(_MODULES)
