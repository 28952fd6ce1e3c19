"""A model's score, stages and cut-off in a few words, for headers, captions and reports."""

import re

from treerules.language.display import approximate
from treerules.language.literals import write_value
from treerules.model.bounds import number_text
from treerules.model.ruleset import RuleSet

CUTOFF_HEADING = "Cut-off: "
_WEIGHTED_CHOICE = "The label is the class whose probability times its class weight is highest."


def cutoff_words(rules: RuleSet, in_code: bool = False) -> str:
    """Such as `"bad" from a probability of 0.2`; empty without a threshold."""
    if rules.threshold is None:
        return ""
    positive = _class_name(rules, rules.target.index_of(rules.positive), in_code)
    return f"{positive} from a probability of {number_text(rules.threshold)}"


def stage_sentences(rules: RuleSet) -> list[str]:
    """A sentence for each stage that follows the link."""
    kinds = " and ".join(sorted({type(curve).__name__.lower() for _, curve in rules.calibration}))
    steps = ", ".join(
        word if number is None else f"{word} {approximate(number)}" for word, number in rules.transform
    )
    return [
        *[f"The probabilities come from {kinds} calibration."] * bool(kinds),
        *[f"The answer is then transformed: {steps}."] * bool(steps),
        *[_WEIGHTED_CHOICE] * bool(rules.class_weights),
    ]


def header_lines(rules: RuleSet) -> list[str]:
    """What an export says of how scores become labels. It is safe in any comment or docstring."""
    lines = []
    if rules.is_classifier and (rules.terms or rules.score_class != 1):
        lines.append(f"The score is that of {_class_name(rules, rules.score_class, True)}.")
    if rules.is_classifier and (rules.members or len(rules.calibration) > 1):
        lines.append(
            "Any exponential behind a label is spelt out in arithmetic that all engines round alike."
        )
    lines += [_WEIGHTED_CHOICE] * bool(rules.class_weights)
    return lines + [f"{CUTOFF_HEADING}{cutoff_words(rules, True)}."] * (rules.threshold is not None)


def _class_name(rules: RuleSet, index: int, in_code: bool) -> str:
    label = rules.classes[index]
    # Drivers and templating tools look for their own marks even in a comment.
    if in_code and not re.fullmatch(r"[\w .<>=+-]{1,60}", str(label)):
        return f"the {('first', 'second')[index]} class in sorted order"
    return write_value(label)
