"""RuleSet to the text of a rule file."""

from collections.abc import Iterator
from dataclasses import replace
from hashlib import sha256
from itertools import count
from typing import Any

from rich.cells import cell_len

from treerules.language.literals import (
    write_entries,
    write_id,
    write_name,
    write_support,
    write_term_support,
    write_value,
)
from treerules.language.phrases import write_condition, write_conditions, write_definition
from treerules.model.bounds import number_text
from treerules.model.links import Link
from treerules.model.rules import Block, Combine, Rule
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Feature
from treerules.model.scorecard import NO_RULE, counted_rows
from treerules.model.whole_bounds import exact_bounds, swapped
from treerules.targets.text.stages import stage_lines
from treerules.util.allocation import bulk_allocation
from treerules.util.templates import render

_CONDITIONS_WIDTH = 72
_DEEPEST_INDENT = 40  # so that a file's size stays linear in its depth


def write_text(rules: RuleSet) -> str:
    with bulk_allocation():
        return _Writer(rules).text()


def with_figures(rules: RuleSet, counted: RuleSet) -> str:
    """The text that `rules` were read from, with the support of `counted`, and all else as it was."""
    if rules.source is None:
        return write_text(counted)
    text, writer, copied = rules.source.text, _Writer(counted), 0
    parts: list[str] = []
    for (_, rule), position in zip(counted.walk(), rules.source.positions, strict=True):
        if support := writer.support(rule):
            gap = "  " if position.support_start == position.support_end else ""
            parts += text[copied : position.support_start], gap, support
            copied = position.support_end
    return "".join([*parts, text[copied:]])


def rules_hash(rules: RuleSet) -> str:
    """The SHA-256 of the rule file as it was read, or else as it would be saved."""

    def make() -> str:
        text = rules.source.text if rules.source else write_text(rules)
        return sha256(text.encode(errors="surrogatepass")).hexdigest()

    return rules.cached("hash", make)


class _Writer:
    def __init__(self, rules: RuleSet) -> None:
        self.rules = rules
        self.labels = [write_value(label) for label in rules.classes]
        self.positions: dict[Any, int] = {label: index for index, label in enumerate(rules.classes)}
        self.totals = {block.rules[0].id: counted_rows(block) for block in rules.lists if rules.terms}
        has_whole = any(feature.whole for feature in rules.features)
        self.footnotes = exact_bounds(rules.conditions(), rules.schema) if has_whole else {}
        self.shown = {exact: shown for shown, exact in self.footnotes.items()}
        self.schema = {f.name: replace(f, whole=False) if f.whole else f for f in rules.features}
        """In it, no bound is rounded but by a footnote."""

    def text(self) -> str:
        rules = self.rules
        return render(
            "rules.j2",
            version=rules.format_version,
            notes=map(write_value, rules.notes),
            target=None if rules.target.name is None else write_name(rules.target.name),
            classes=self.labels,
            features=(_declaration(f) + _because(f) for f in rules.features if not f.is_derived),
            definitions=(
                write_definition(f, rules.schema) + _because(f)
                for f in rules.features
                if f.is_derived and not f.inline
            ),
            model=self._model(rules, count(1)),
            footnotes=[
                [write_condition(test, self.schema) for test in pair]
                for pair in sorted(self.footnotes.items())
            ],
        )

    def _model(self, rules: RuleSet, numbers: Iterator[int], name: str = "") -> dict[str, Any]:
        """What the template needs of the whole model, or of the one within it that has a `name`."""
        labels, terms = self.labels, () if name else rules.terms
        as_trees = bool((len(rules.lists) > 1 and not terms) or rules.tree_class or name)
        scored = rules.combine is not Combine.FIRST
        names_score = rules.is_classifier and (terms or rules.score_class != 1)
        threshold = None if rules.threshold is None else number_text(rules.threshold)
        if threshold and not (names_score and rules.positive == rules.classes[rules.score_class]):
            threshold += f" for {labels[self.positions[rules.positive]]}"
        combine = f"models by {rules.pooling}" if rules.members else rules.combine
        blocks = [Block(terms)] if terms else () if rules.members else rules.lists
        return {
            "name": name,
            "combine": combine if scored and not terms else None,
            "score": labels[rules.score_class] if names_score else None,
            "threshold": threshold,
            "base": self._scores(rules.base) if rules.base else None,
            "link": rules.link if rules.link is not Link.IDENTITY or rules.scale != 1 else None,
            "scale": number_text(rules.scale) if rules.scale != 1 else None,
            "stages": stage_lines(rules, labels),
            "ties": [labels[index] for index in rules.tie_order]
            if rules.ties or (scored and not (terms or threshold or name))
            else [],
            "blend": rules.blend,
            "as_trees": as_trees,
            "lists": [
                (
                    next(numbers),
                    labels[rules.tree_class[index]] if rules.tree_class else None,
                    "\n".join(self._lines(block, as_trees)),
                )
                for index, block in enumerate(blocks)
            ],
            "models": [
                (
                    None if member.weight == 1 else number_text(member.weight),
                    self._model(model, numbers, f"{name}.{number}".lstrip(".")),
                )
                for number, member, model in zip(count(1), rules.members, rules.models)
            ],
        }

    def _lines(self, block: Block, indented: bool) -> Iterator[str]:
        flat = not indented and block.is_flat
        return self._aligned(block) if flat else self._nested(block, int(indented))

    def _aligned(self, block: Block) -> Iterator[str]:
        """A flat list, with its outcomes and its support each in a column."""
        id_width = max(len(write_id(rule.id)) for rule in block.rules)
        heads = [self._wrapped(rule) for rule in block.rules]
        outcomes = ["add " * bool(self.rules.terms) + self._outcome(rule) for rule in block.rules]
        head_width = max(
            (width for head in heads if (width := _width(head[-1])) <= _CONDITIONS_WIDTH), default=0
        )
        outcome_width = max(map(_width, outcomes))
        for rule, head, outcome in zip(block.rules, heads, outcomes, strict=True):
            verb = "then" if rule.conditions else "    "
            head[-1] = f"{_padded(head[-1], head_width)}  {verb} {_padded(outcome, outcome_width)}"
            if len(block.rules) == 1 and not rule.conditions:
                head[-1] = f"else{self._share(rule)} {outcome}"
            head[-1] = f"{head[-1]}{_because(rule)}  {self.support(rule)}".rstrip()
            yield f"{write_id(rule.id):>{id_width}}: {head[0]}"
            yield from (f"{'':{id_width}}  {line}" for line in head[1:])

    def _wrapped(self, rule: Rule) -> list[str]:
        parts = self._conditions(rule)
        lines = [f"if {parts[0]}" if parts else "else"]
        for part in parts[1:]:
            if _width(lines[-1]) + _width(part) + len(" and ") <= _CONDITIONS_WIDTH:
                lines[-1] += f" and {part}"
            else:
                lines.append(f"   and {part}")
        lines[-1] += self._share(rule)
        return lines

    def _nested(self, block: Block, margin: int) -> Iterator[str]:
        def indent(depth: int) -> str:
            return "  " * min(margin + depth, _DEEPEST_INDENT)

        open_blocks = 0
        for depth, rule in block.walk():
            while open_blocks > depth:
                open_blocks -= 1
                yield indent(open_blocks) + "}"
            if rule.conditions:
                head = f"if {' and '.join(self._conditions(rule))}"
                head = f"{head}{self._share(rule)} then"
            else:
                head = f"else{self._share(rule)}"
            if isinstance(rule.outcome, Block):
                open_blocks += 1
                yield f"{indent(depth)}{head} {{"
            else:
                answer = f"{self._outcome(rule)}{_because(rule)}  {self.support(rule)}".rstrip()
                yield f"{indent(depth)}{write_id(rule.id)}: {head} {answer}"
        for depth in reversed(range(open_blocks)):
            yield indent(depth) + "}"

    def _conditions(self, rule: Rule) -> list[str]:
        shown = [swapped(test, self.shown) for test in rule.conditions] if self.shown else rule.conditions
        return write_conditions(shown, self.schema)

    def _share(self, rule: Rule) -> str:
        return "" if rule.share is None else f" share {number_text(rule.share)}"

    def _outcome(self, rule: Rule) -> str:
        assert not isinstance(rule.outcome, Block)
        return self._scores(rule.outcome) if isinstance(rule.outcome, tuple) else write_value(rule.outcome)

    def _scores(self, scores: tuple[float, ...]) -> str:
        if len(scores) == len(self.labels):
            return f"({write_entries(self.labels, scores)})"
        return write_value(scores[0])

    def support(self, rule: Rule) -> str:
        """The counts in brackets. A scorecard's default is not written, and has none."""
        if rule.support is None or (self.totals and rule.id == NO_RULE):
            return ""
        if self.totals:
            return write_term_support(rule.support, self.totals[rule.id], self.labels)
        predicted = self.positions.get(rule.outcome) if self.rules.has_labels else None
        return write_support(rule.support, self.labels, predicted)


def _declaration(feature: Feature) -> str:
    text = f"{write_name(feature.name)}: {feature.kind}{' whole' * feature.whole}"
    if feature.levels is not None:
        text += f" {{{', '.join(map(write_value, feature.levels))}}}"
    pairs = feature.spellings.items()
    spellings = (
        f"{write_value(cell)} as {'missing' if meant is None else write_value(meant)}"
        for cell, meant in pairs
    )
    return f"{text} reading {', '.join(spellings)}" if pairs else text


def _because(owner: Rule | Feature) -> str:
    return "" if owner.reason is None else f" because {write_value(owner.reason)}"


def _width(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def _padded(text: str, width: int) -> str:
    return text + " " * (width - _width(text))
