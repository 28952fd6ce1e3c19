"""The declarations at the top of a rule file, and what is inferred where they are absent."""

from dataclasses import dataclass, field, replace
from typing import Any

from lark import Token

from treerules.language import literals
from treerules.language.messages import TokenError, at
from treerules.language.stage_reader import WrittenCalibrator, calibration_of, read_curve, read_steps
from treerules.language.tokens import read_class, read_number, read_text, read_word
from treerules.model.links import Link
from treerules.model.members import Pooling
from treerules.model.rules import Combine
from treerules.model.ruleset import FORMAT_VERSION
from treerules.model.schema import Feature, Kind, Target
from treerules.model.stages import TransformStep
from treerules.model.validation import DEEP_MODELS, SCORED_MODELS
from treerules.util.errors import RuleError
from treerules.util.limits import MAX_CATEGORIES, MAX_CLASSES, MAX_MODEL_NESTING


@dataclass
class Header:
    """Takes the parser's declarations, one method each."""

    target: Target | None = None
    features: dict[str, Feature] = field(default_factory=dict)
    combine: Combine = Combine.FIRST
    link: Link = Link.IDENTITY
    scale: float = 1.0
    threshold: float | None = None
    notes: list[str] = field(default_factory=list)
    class_indices: dict[str, int] = field(default_factory=dict)
    """By label as it is written, since Python holds 1 and True equal."""
    keywords: dict[str, Token] = field(default_factory=dict)
    arguments: dict[str, Any] = field(default_factory=dict)
    """Those of the declarations that name classes, which wait until the classes are known."""
    boundary: float = 0.0
    calibrators: list[WrittenCalibrator] = field(default_factory=list)
    transform: tuple[TransformStep, ...] = ()
    pooling: Pooling | None = None
    outer: tuple["Header", ...] = ()
    """Within a `model`, the declarations of those around it, the file's first."""

    def read_version(self, keyword: Token, number: Token) -> None:
        self._once(keyword)
        if number not in map(str, range(1, FORMAT_VERSION + 1)):
            raise TokenError(
                number,
                f"This release reads formats up to {FORMAT_VERSION}. Upgrade treerules to open the file.",
            )

    def read_target(self, keyword: Token, name: Token | None, values: Token | list[Token]) -> None:
        self._once(keyword)
        if isinstance(values, Token) and values.lower() != "number":
            raise TokenError(values, 'Write `number`, or list the classes, as in "no", "yes".')
        with at(keyword):
            self.set_target(name and literals.read_name(name), [] if isinstance(values, Token) else values)

    def set_target(self, name: str | None, labels: list[Token]) -> None:
        classes: set[Any] = set()
        for token in labels:
            with at(token):
                label = literals.read_value(token)
                if isinstance(label, float) or type(label) is not type(literals.read_value(labels[0])):
                    raise RuleError("The classes must be all text, all integers or all booleans.")
                classes.add(label)
                if len(classes) > MAX_CLASSES:
                    raise RuleError(
                        f"The limit is {MAX_CLASSES:,} classes. To predict a number, write decimals."
                    )
        self.target = Target(name, tuple(sorted(classes)))
        self.class_indices = {literals.write_value(label): i for i, label in enumerate(self.target.classes)}

    def read_feature(
        self,
        keyword: Token,
        name: Token,
        word: Token,
        whole: Token | None,
        values: list[Token] | None,
        spellings: list[tuple[Token, Token]] | None,
        because: Token | None,
    ) -> None:
        kind, levels = read_word(word, Kind), None
        with at(name):
            plain = literals.read_name(name)
            if plain in self.features:
                raise RuleError("This feature is declared twice: keep one.")
            if values is not None:
                if kind is not Kind.TEXT or any(value.type != "STRING" for value in values):
                    raise RuleError("Only a text feature lists categories, each in quotes.")
                if len(values) > MAX_CATEGORIES:
                    raise RuleError(f"The limit is {MAX_CATEGORIES:,} categories in a feature.")
                levels = tuple(str(literals.read_value(value)) for value in values)
            if spellings and kind is not Kind.TEXT:
                raise RuleError("Only a text feature has other spellings.")
            if whole and kind not in (Kind.NUMBER, Kind.FLOAT32):
                raise RuleError("Only a feature of type number or float32 is `whole`.")
            feature = Feature(plain, kind, levels, whole=bool(whole), reason=read_text(because))
            self.features[plain] = feature.respelt(_spellings(spellings or [], levels or ()))

    def read_combine(self, keyword: Token, word: Token) -> None:
        self._once(keyword)
        self.combine = read_word(word, Combine)
        if self.outer and self.combine not in (Combine.MEAN, Combine.SUM):
            raise TokenError(word, SCORED_MODELS)

    def read_pooling(self, keyword: Token, word: Token) -> None:
        self._once(keyword)
        self.combine, self.pooling = Combine.MEAN, read_word(word, Pooling)

    def read_calibrate(self, keyword: Token, label: Token | None, kind: Token, *numbers: Token) -> None:
        self.keywords.setdefault(keyword.type, keyword)
        self.calibrators.append(WrittenCalibrator(keyword, label, read_curve(kind, numbers)))

    def read_transform(self, keyword: Token, *steps: tuple[Token, Token | None]) -> None:
        self._once(keyword)
        self.transform = tuple(read_steps(steps))

    def read_boundary(self, keyword: Token, number: Token) -> None:
        self._once(keyword)
        self.boundary = read_number(number)

    def enter_model(self, keyword: Token) -> None:
        """Set the declarations so far aside, and start on those of a model within."""
        if "COMBINE" in self.keywords and self.pooling is None:
            raise TokenError(
                self.keywords["COMBINE"], "For models, write `combine models by mean` or `by vote`."
            )
        if len(self.outer) == MAX_MODEL_NESTING:
            raise TokenError(keyword, DEEP_MODELS)
        inner = Header(self.target, self.features, Combine.SUM, class_indices=self.class_indices)
        vars(self).update(vars(inner), outer=(*self.outer, replace(self)))

    def leave_model(self) -> "Header":
        """The declarations of the model that ends."""
        inner = replace(self)
        vars(self).update(vars(self.outer[-1]))
        return inner

    def read_link(self, keyword: Token, word: Token, scale: Token | None) -> None:
        self._once(keyword)
        self.link = read_word(word, Link)
        self.scale = read_number(scale) if scale else 1.0
        if self.scale <= 0:
            raise TokenError(scale or word, "The scale must be above zero.")

    def read_base(self, keyword: Token, argument: Token | list[Token] | None) -> None:
        self._once(keyword)
        self.arguments[keyword.type] = argument

    read_ties = read_score = read_class_weight = read_base

    def read_threshold(self, keyword: Token, number: Token, label: Token | None) -> None:
        self.read_base(keyword, label)
        self.threshold = read_number(number)

    def read_blend(self, keyword: Token, word: Token) -> None:
        self._once(keyword)
        if word.lower() != "blend":
            raise TokenError(word, "The one mode is `missing blend`.")

    def read_note(self, keyword: Token, text: Token) -> None:
        with at(text):
            self.notes.append(str(literals.read_value(text)))

    @property
    def blend(self) -> bool:
        return "MISSING" in self.keywords

    def class_named_by(self, keyword: str) -> int | None:
        token = self.arguments.get(keyword)
        return None if token is None else read_class(token, self.class_indices)

    def settings(self) -> dict[str, Any]:
        """The declarations as fields of a RuleSet."""
        assert self.target is not None
        scored, positive = map(self.class_named_by, ("SCORE", "THRESHOLD"))
        scored = 1 if scored is None else scored
        return {
            "target": self.target,
            "combine": self.combine,
            "base": self.numbers("BASE"),
            "class_weights": self.numbers("CLASS_WEIGHT"),
            "link": self.link,
            "scale": self.scale,
            "ties": self.ties(),
            "blend": self.blend,
            "notes": tuple(self.notes),
            "score_class": scored,
            "threshold": self.threshold,
            "positive": None if positive is None else self.target.classes[positive],
            "boundary": self.boundary,
            "calibration": calibration_of(self.calibrators, self.class_indices, scored),
            "transform": self.transform,
            "pooling": self.pooling or Pooling.MEAN,
        }

    def ties(self) -> tuple[int, ...]:
        first = [read_class(token, self.class_indices) for token in self.arguments.get("TIES", ())]
        return tuple(dict.fromkeys([*first, *range(len(self.class_indices))]))

    def numbers(self, keyword: str) -> tuple[float, ...]:
        """Those of a declaration that has one number, or one for each class."""
        token = self.arguments.get(keyword)
        if token is None:
            return ()
        with at(token):
            if token.type == "NUMBER":
                return (literals.read_finite(token),)
            return literals.read_entries(token[1:-1], self.class_indices)

    def _once(self, keyword: Token) -> None:
        if keyword.type in self.keywords:
            raise TokenError(keyword, f"`{keyword}` is declared twice: keep one.")
        self.keywords[keyword.type] = keyword


def _spellings(pairs: list[tuple[Token, Token]], levels: tuple[str, ...]) -> dict[str, str | None]:
    spellings: dict[str, str | None] = {}
    meant = {literals.read_value(token) for _, token in pairs if token.type == "STRING"}.union(levels)
    for cell, category in pairs:
        text = str(literals.read_value(cell))
        if text in spellings or text in meant:
            raise TokenError(cell, "This text is a category itself, or is listed twice. Keep one meaning.")
        spellings[text] = str(literals.read_value(category)) if category.type == "STRING" else None
    return spellings
