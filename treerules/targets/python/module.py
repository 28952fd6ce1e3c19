"""What the plain and the vectorised module share."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from treerules.compile.reasons import ReasonPlan
from treerules.language.literals import write_value
from treerules.language.summary import header_lines
from treerules.model.conditions import Levels
from treerules.model.ruleset import RuleSet
from treerules.targets.python.expressions import Instants, literal
from treerules.targets.python.linking import link
from treerules.targets.text.writer import rules_hash
from treerules.util import cell_conventions as cells
from treerules.util.templates import render

_LINE_WIDTH = 88
_PARSERS = {"date": "_parse_date", "timestamp": "_parse_date"}


def render_module(
    template: str,
    rules: RuleSet,
    usage: str,
    probabilities: str,
    instants: Instants,
    plan: ReasonPlan | None,
    **values: Any,
) -> str:
    """`probabilities` is what `predict_proba` returns, if the rules have any."""
    features, ensemble = rules.columns, len(rules.lists) > 1
    kinds = {f.name: "number" if f.kind.is_number else str(f.kind) for f in features}
    spellings = {(f.name, cell): meant for f in features for cell, meant in f.spellings.items()}
    written: dict[Any, str] = {c: str(c).lower() for c in rules.classes if isinstance(c, bool)}
    texts = [*rules.classes, *(reason.text for reason in (plan.reasons if plan else ()))]
    written |= {c: f"'{c}" for c in texts if isinstance(c, str) and re.match(cells.FORMULA, c)}
    cell = "_WRITTEN.get(answer, answer)" if written else "answer"
    if rules.answers_missing and not rules.is_classifier:
        cell = "None if math.isnan(answer) else answer"
    kept = _kept_categories(rules)
    reason = "have no class counts" if rules.is_classifier else "predict a number"
    refusal = f'raise ValueError("These rules {reason}, so there are no probabilities.")'
    source = render(
        f"python/{template}.py.j2",
        literal=literal,
        listed=listed,
        cells=cells,
        answer="label" if rules.is_classifier else "value",
        has_dates=any(feature.kind.is_temporal for feature in features),
        instants=sorted(instants.items()),
        because=entries(rules.reasons),
        scorecard=bool(rules.terms),
        in_each_tree=" in each tree" * ensemble,
        probabilities=f"return {probabilities}" if rules.has_probabilities else refusal,
        spellings=entries(spellings),
        respelt="_SPELLINGS.get((column, value), value)" if spellings else "value",
        missing_words=map(literal, cells.MISSING_WORDS),
        kept=entries(kept),
        skip_spaces=all(level == "?" for level in kept.values()),
        parsers=[f'"{kind}": {_PARSERS.get(kind, f"_parse_{kind}")}' for kind in sorted(set(kinds.values()))],
        written=entries(written),
        cell=cell,
        reason_names=list(map(literal, plan.names)) if plan else (),
        **values,
    )
    imports, source = link(source)
    constants = [listed("CLASSES = (", map(literal, rules.classes), ")")] * rules.is_classifier
    header = render(
        "python/header.py.j2",
        # Escaped as a string is, since it stands in the docstring, where Python 3.13 takes no lone surrogate.
        target=write_value((rules.target.name or "a target").encode(errors="replace").decode())[1:-1],
        size=("a scorecard of " if rules.terms else f"{len(rules.lists):,} trees, " * ensemble)
        + str(rules.size),
        remarks=header_lines(rules),
        usage=usage,
        sha256=rules_hash(rules),
        imports=imports,
        constants=[*constants, listed("COLUMNS = {", entries(kinds), "}")],
    )
    return f"{header}\n\n{source}"


def _kept_categories(rules: RuleSet) -> dict[tuple[str, str], str]:
    """By column and CSV cell, the categories that the script would lose by tidying, or read as missing."""
    tests = (test for test in rules.tests if isinstance(test, Levels))
    named = {(test.feature, level) for test in tests for level in test.values}
    untidy = {(name, level): level for name, level in sorted(named) if cells.tidy(level) != level}
    tidied = {(name, cells.tidy(level)): level for name, level in untidy if cells.tidy(level)}
    marks = {(f.name, "?"): "?" for f in rules.columns if (f.name, "?") in named or "?" in (f.levels or ())}
    return {key: level for key, level in tidied.items() if key not in named} | untidy | marks


def entries(mapping: Mapping[Any, Any]) -> list[str]:
    return [f"{literal(key)}: {literal(value)}" for key, value in mapping.items()]


def function(signature: str, *lines: str) -> str:
    return "\n    ".join([f"def {signature}:", *lines])


def listed(start: str, items: Iterable[str], end: str, indent: int = 0) -> str:
    """Items between brackets: on one line if they fit, else filling indented lines."""
    parts = list(items)
    lone_tuple = len(parts) == 1 and f" {start}".endswith(" (")
    line = f"{start}{', '.join(parts)}{',' * lone_tuple}{end}"
    if indent + len(line) <= _LINE_WIDTH:
        return line
    lines = [""]
    for part in parts:
        if lines[-1] and indent + 4 + len(lines[-1]) + len(part) >= _LINE_WIDTH:
            lines.append("")
        lines[-1] += f"{part}, "
    margin = "\n" + " " * indent
    return start + "".join(f"{margin}    {line.rstrip()}" for line in lines) + margin + end
