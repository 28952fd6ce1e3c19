"""Decision trees as if-then rules, with exports that give the same answer on every row."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from treerules.core.arguments import public

if TYPE_CHECKING:
    from treerules.audit.check import check as check
    from treerules.audit.diff import diff as diff
    from treerules.audit.evaluate import evaluate as evaluate
    from treerules.audit.explain import explain as explain
    from treerules.audit.importances import importances as importances
    from treerules.audit.verify import verify as verify
    from treerules.core.errors import TreeRulesError as TreeRulesError
    from treerules.core.progress import TreeRulesWarning as TreeRulesWarning
    from treerules.core.ruleset import RuleSet as RuleSet
    from treerules.core.table_file import TableFile as TableFile
    from treerules.exports.pictures import to_dot as to_dot
    from treerules.exports.pictures import to_png as to_png
    from treerules.exports.pictures import to_svg as to_svg
    from treerules.exports.python import to_python as to_python
    from treerules.exports.reports import to_frame as to_frame
    from treerules.exports.reports import to_html as to_html
    from treerules.exports.reports import to_markdown as to_markdown
    from treerules.exports.sql import to_sql as to_sql
    from treerules.exports.text import save as save
    from treerules.exports.text import to_text as to_text
    from treerules.importers.conversion import convert as convert
    from treerules.language.parser import load as load
    from treerules.language.parser import parse as parse
    from treerules.learn.estimators import ForestClassifier as ForestClassifier
    from treerules.learn.estimators import ForestRegressor as ForestRegressor
    from treerules.learn.estimators import TreeClassifier as TreeClassifier
    from treerules.learn.estimators import TreeRegressor as TreeRegressor
    from treerules.learn.fit import fit as fit
    from treerules.learn.splits import splits as splits
    from treerules.passes.compact import compact as compact
    from treerules.passes.compact import compact_curve as compact_curve
    from treerules.passes.simplify import simplify as simplify

__version__ = "0.1.0"

# Loaded on first use, so that a command pays only for the libraries it needs.
_NAMES_BY_MODULE = {
    "audit.check": ["check"],
    "audit.diff": ["diff"],
    "audit.evaluate": ["evaluate"],
    "audit.explain": ["explain"],
    "audit.importances": ["importances"],
    "audit.verify": ["verify"],
    "core.errors": ["TreeRulesError"],
    "core.progress": ["TreeRulesWarning"],
    "core.ruleset": ["RuleSet"],
    "core.table_file": ["TableFile"],
    "exports.pictures": ["to_dot", "to_png", "to_svg"],
    "exports.python": ["to_python"],
    "exports.reports": ["to_frame", "to_html", "to_markdown"],
    "exports.sql": ["to_sql"],
    "exports.text": ["save", "to_text"],
    "importers.conversion": ["convert"],
    "language.parser": ["load", "parse"],
    "learn.estimators": ["ForestClassifier", "ForestRegressor", "TreeClassifier", "TreeRegressor"],
    "learn.fit": ["fit"],
    "learn.splits": ["splits"],
    "passes.compact": ["compact", "compact_curve"],
    "passes.simplify": ["simplify"],
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'treerules' has no attribute {name!r}")
    globals()[name] = public(getattr(import_module(f"treerules.{_MODULES[name]}"), name))
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(_MODULES)
