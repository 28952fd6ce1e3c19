"""A step where it stands in a pipeline, and how it is refused."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from treerules.importers.inputs import Input
from treerules.util.errors import ConversionError, OptionError

LIBRARIES = ("sklearn", "category_encoders", "feature_engine")
RECIPE = 'See "When a model is refused" in docs/converting.md.'
_CURES = (
    "Convert the steps after it, and either give the rules its output, or pass its formulas as derive. "
    + RECIPE
)


@dataclass(frozen=True)
class Stage:
    step: Any = None
    path: tuple[str, ...] = ()
    """The names of the steps that hold it, and its own."""
    rows: Callable[[], Any] | None = None
    """Gives the user's data as it reaches the step. Few steps need that, so it is computed on demand."""

    @classmethod
    def before(cls, inputs: list[Input]) -> "Stage":
        """Where a pipeline is given these inputs."""
        origins = [one.origin for one in inputs if one.origin]
        if len(origins) < len(inputs) or not origins:
            return cls()
        return cls(rows=origins[0][0]).after(partial(selected_columns, indices=[i for _, i in origins]))

    @property
    def title(self) -> str:
        return f"pipeline step {'__'.join(self.path)!r} ({full_name(self.step)})"

    def inside(self, name: str, step: Any) -> "Stage":
        return Stage(step, (*self.path, name), self.rows)

    def after(self, change: Callable[[Any], Any]) -> "Stage":
        """With rows that something has changed on the way."""
        rows = self.rows
        if rows is None:
            return self

        def changed() -> Any:
            with warnings.catch_warnings(action="ignore"):
                return change(copy.deepcopy(rows()))

        return replace(self, rows=cache(changed))

    def needs_data(self) -> OptionError:
        return OptionError(
            f"Only running the {self.title if self.path else 'pipeline'} can show whether it maps each "
            "column by itself. Give some rows that the model accepts as data (--data)."
        )

    def impossible(self, reason: str) -> ConversionError:
        return ConversionError(
            f"The {self.title} {reason}, so it is impossible to write as conditions on single columns. "
            + _CURES
        )

    def unsupported(self, reason: str) -> ConversionError:
        return ConversionError(
            f"The {self.title} {reason}. Rules might be able to express it, but it is unsupported. {_CURES}"
        )


def selected_columns(rows: Any, indices: Any) -> Any:
    if hasattr(rows, "iloc"):
        return rows.iloc[:, indices]
    return (rows.tocsr() if hasattr(rows, "tocsr") else rows)[:, indices]


def error_summary(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"


def package_of(thing: Any) -> str:
    return type(thing).__module__.partition(".")[0]


def full_name(thing: Any) -> str:
    return f"{package_of(thing)}.{type(thing).__name__}".removeprefix("builtins.")


def no_tree_model(model: Any) -> str:
    return (
        f"The {full_name(model)} cannot be converted: it is none of the tree models that treerules reads. "
        f"Other trees are only unsupported; a linear, kernel or neural model is impossible as rules. {RECIPE}"
    )
