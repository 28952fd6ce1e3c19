"""The module that scores whole columns with NumPy. It walks the same steps as the evaluator."""

from typing import Any

from treerules.core.program import program
from treerules.core.ruleset import Combine, RuleSet
from treerules.emit.python.expressions import literal
from treerules.emit.python.module import render_module

_LONGEST_STRIDE = 8  # steps that all rows take before those that have stopped are set aside
_NUMBERS_PER_LINE = {int: 12, float: 4}


def write_vectorised(rules: RuleSet) -> str:
    steps, leaves, codes = program(rules)
    positions: dict[Any, int] = {label: place for place, label in enumerate(rules.classes)}
    labelled = rules.combine is Combine.FIRST and rules.is_classifier
    arrays = {name: values.tolist() for name, values in steps._asdict().items()}
    arrays["ids"] = [rule.id for rule in leaves]
    arrays["scores"] = [score for rule in leaves for score in rules.scores_of(rule)]
    arrays["labels"] = [positions[rule.outcome] for rule in leaves] if labelled else []
    arrays["feeds"] = list(rules.feeds or [0] * len(rules.lists))
    return render_module(
        "vectorised",
        rules,
        arrays={name: _text(values) for name, values in arrays.items()},
        codes={
            literal(name): [f"{literal(level)}: {code}" for level, code in known.items()]
            for name, known in codes.items()
        },
        width=len(rules.scores_of(leaves[0])),
        stride=min(_height(arrays["children"]), _LONGEST_STRIDE),
        blends=len(steps.forks) > 0,
    )


def _height(children: list[int]) -> int:
    """The steps of the longest walk, at least one. A step's children come before it, or are itself."""
    heights: list[int] = []
    for step, pair in enumerate(zip(children[::2], children[1::2], strict=True)):
        heights.append(0 if step in pair else 1 + max(heights[pair[0]], heights[pair[1]]))
    return max(1, *heights)


def _text(values: list[Any]) -> str:
    """Numbers in a string, which loads many times faster than a list of literals compiles."""
    words = list(map(repr, values))
    if sum(map(len, words)) + len(words) < 50:
        return f'"{" ".join(words)}"'
    step = _NUMBERS_PER_LINE[type(values[0])]
    return '"""\n' + "\n".join(" ".join(words[at : at + step]) for at in range(0, len(words), step)) + '\n"""'
