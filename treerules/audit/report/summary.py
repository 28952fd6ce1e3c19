"""What a model is and how it decides, in the sentences that open a report or a workbook."""

import re
from pathlib import PurePath

from treerules.compile.outline import outline
from treerules.language.display import approximate, counted, plain, share
from treerules.language.phrases import write_definition
from treerules.language.summary import cutoff_words, stage_sentences
from treerules.model.links import Link
from treerules.model.rules import Combine
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Label

_MOST_CLASSES_NAMED = 30
_NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?"
_HELD_OUT = re.compile(r"(Held-out|Out-of-bag) (weighted )?")
_MEASURE = re.compile(
    rf"(accuracy|AUC|recall|R²|R2|RMSE|mean absolute error):? ({_NUMBER})(?: \(baseline ({_NUMBER})\))?"
)


def title_of(rules: RuleSet, target: str | None = None) -> str:
    name = rules.target.name or target
    return f"Rules for {plain(name)}" if name else "Rules"


def file_name(rules: RuleSet) -> str:
    """Without its folder, since what names it is handed on. Empty for rules that came from no file."""
    return PurePath(rules.source.name).name.removesuffix("<rules>") if rules.source else ""


def facts(rules: RuleSet) -> list[tuple[str, str]]:
    classes = [plain(label) for label in rules.classes[:_MOST_CLASSES_NAMED]]
    if len(classes) < len(rules.classes):
        classes.append(f"and {len(rules.classes) - len(classes):,} more")
    columns = [plain(feature.name) for feature in rules.columns]
    found = [
        ("Predicts", ", ".join(classes) or "a number"),
        ("How", how_it_decides(rules)),
        ("Cut-off", cutoff_words(rules)),
        ("Size", str(rules.size)),
        (f"Reads {counted(len(columns), 'column')}", ", ".join(columns)),
        *(("Let", write_definition(feature, rules.schema)) for feature in rules.definitions),
        *(("Note", note) for note in rules.notes),
    ]
    return [(name, text) for name, text in found if text]


def scored_classes(rules: RuleSet) -> list[Label | None]:
    """For each list, the one class that its numbers speak for, if there is one."""
    found: list[Label | None] = []
    for model in rules.innermost:
        lone = model.classes[model.score_class] if model.score_count < len(model.classes) else None
        found += [model.classes[index] for index in model.tree_class] or [lone] * len(model.lists)
    return found


def held_out_scores(rules: RuleSet) -> list[tuple[str, str, str]]:
    """The name, value and baseline of each score on held-out rows that a learner left in the notes."""
    found = []
    for note in rules.notes:
        if opening := _HELD_OUT.match(note):
            for name, *numbers in _MEASURE.findall(note):
                as_share = name in ("accuracy", "recall")
                value, baseline = (share(float(n)) if n and as_share else n for n in numbers)
                remark = f"baseline {baseline}" if baseline else ""
                found.append((opening[0] + name.replace("R2", "R²"), value, remark))
    return found


def how_it_decides(rules: RuleSet) -> str:
    trees = counted(len(rules.lists), "tree")
    if rules.combine is Combine.VOTE:
        return " ".join([f"{trees.capitalize()} vote, each with one of its rules.", *stage_sentences(rules)])
    if rules.members:
        weighted = "weighted " * (len({member.weight for member in rules.members}) > 1)
        models = counted(len(rules.members), "model")
        text = f"The {weighted}{rules.pooling} of {models}, with {trees} in all."
    elif rules.terms:
        text = (
            f"A scorecard: each rule that holds adds its points to a base of {approximate(sum(rules.base))}."
        )
    elif rules.combine is Combine.SUM:
        base = f" to a base of {', '.join(map(approximate, rules.base))}" if len(rules.base) == 1 else ""
        text = f"One rule from each of {trees} adds its score{base}."
    elif len(rules.lists) > 1:
        text = f"The answers of {trees} are averaged."
    elif outline(rules).is_list:
        text = "A list: the first rule that holds decides."
    else:
        text = "A tree: every row meets one rule."
    if rules.score_count < len(rules.classes):
        text += f" The score is that of {plain(rules.classes[rules.score_class])}."
        text += f" It wins above {approximate(rules.boundary)}." * bool(rules.boundary)
    if rules.link is not Link.IDENTITY:
        text += (
            f" The {rules.link} link turns scores into {'probabilities' if rules.classes else 'the answer'}."
        )
    text = " ".join([text, *stage_sentences(rules)])
    return text + (" A row with a missing value is shared among the branches." if rules.blend else "")
