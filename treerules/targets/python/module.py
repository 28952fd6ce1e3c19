"""What the plain and the vectorised module share."""

import re
from collections.abc import Iterable
from typing import Any

from treerules.compile.outputs import output_plan
from treerules.language.literals import write_value
from treerules.model.conditions import Levels, simple_parts
from treerules.model.rules import Combine
from treerules.model.ruleset import RuleSet
from treerules.targets.python.expressions import literal
from treerules.targets.text.writer import rules_hash
from treerules.util import cell_conventions as cells
from treerules.util.templates import render

_LINE_WIDTH = 88


def render_module(template: str, rules: RuleSet, **values: Any) -> str:
    kinds = {
        feature.name: "number" if feature.kind.is_number else feature.kind for feature in rules.used_features
    }
    trees = f"{len(rules.lists):,} trees, " if len(rules.lists) > 1 else ""
    return render(
        f"python/{template}.py.j2",
        literal=literal,
        listed=listed,
        cells=cells,
        # Escaped as a string is, since it stands in the docstring, where Python 3.13 takes no lone surrogate.
        target=write_value((rules.target.name or "a target").encode(errors="replace").decode())[1:-1],
        sha256=rules_hash(rules),
        size=f"{trees}{rules.size}",
        columns=[f"{literal(name)}: {literal(str(kind))}" for name, kind in kinds.items()],
        kinds=set(kinds.values()),
        classes=[literal(label) for label in rules.classes],
        text_labels=any(isinstance(label, str) for label in rules.classes),
        formulas=[literal(c) for c in rules.classes if isinstance(c, str) and re.match(cells.FORMULA, c)],
        missing_words=list(map(literal, cells.MISSING_WORDS)),
        boolean_labels=any(isinstance(label, bool) for label in rules.classes),
        spellings=_spellings(rules),
        with_question_mark=_with_question_mark(rules),
        respelt=[
            f"{literal((feature.name, cell))}: {literal(meant)}"
            for feature in rules.used_features
            for cell, meant in feature.spellings.items()
        ],
        scored=rules.combine is not Combine.FIRST,
        ensemble=len(rules.lists) > 1,
        has_probabilities=rules.is_classifier and rules.has_probabilities,
        base=list(map(literal, output_plan(rules).base)),
        **values,
    )


def _spellings(rules: RuleSet) -> list[str]:
    """Entries that lead from a CSV cell to a category which tidying the cell would miss."""
    tests = (test for test in rules.tests if isinstance(test, Levels))
    named = sorted({(test.feature, level) for test in tests for level in test.values})
    untidy = {(name, level): level for name, level in named if cells.tidy(level) != level}
    tidied = {(name, cells.tidy(level)): level for name, level in untidy if cells.tidy(level)}
    entries = {key: tidied[key] for key in sorted(tidied.keys() - set(named))} | untidy
    return [f"{literal(key)}: {literal(level)}" for key, level in entries.items()]


def _with_question_mark(rules: RuleSet) -> list[str]:
    """The columns in which `?` is a category. In other text it is missing."""
    tests = (test for test in simple_parts(rules.conditions()) if isinstance(test, Levels))
    named = {test.feature for test in tests if "?" in test.values}
    return [literal(f.name) for f in rules.used_features if f.name in named or "?" in (f.levels or ())]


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
