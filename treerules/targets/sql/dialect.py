"""Everything in which one engine's SQL may differ from another's. `dialects.py` fills it in for each.

Most fields are patterns for `str.format`, in which `{0}` stands for the operand.
"""

from collections.abc import Callable
from typing import NamedTuple

from treerules.model.patterns import Pattern
from treerules.targets.sql import literals, matching
from treerules.targets.sql.arrays import Arrays
from treerules.targets.sql.calendars import Calendar

# Adding a tiny number to 1 would lose its digits.
LOG_ONE_PLUS = "CASE WHEN {0} < 1e-5 THEN {0} * (1 - {0} / 2) ELSE LN(1 + {0}) END"


class Dialect(NamedTuple):
    title: str

    # Spelling
    text: Callable[[str], str]
    calendar: Calendar
    number: Callable[[float], str] = literals.exponent_number
    booleans: tuple[str, str] = ("FALSE", "TRUE")
    quotes: str = '""'
    names_take_escapes: bool = False
    names_ignore_case: bool = True
    names_ignore_width: bool = False
    name_bytes: int | None = None
    name_characters: int | None = None
    fits_names: Callable[[str], bool] = lambda character: True
    names_end_in_spaces: bool = True
    upper_case_tables: bool = False
    substituted_name: str | None = None
    """How to name a column through a string, where the engine would replace `${x}` in a plain name."""
    greatest: str = "GREATEST"
    least: str = "LEAST"
    log_one_plus: str = LOG_ONE_PLUS
    all_but: str | None = None
    """Every column of a step, except some."""
    replacing_view: str = "CREATE OR REPLACE VIEW {0} AS"
    nests_with: bool = True
    """Whether a WITH may stand in a subquery."""
    arrays: Arrays | None = None
    """Set where the engine can loop over arrays, which SHAP values need."""

    # Comparing
    holds_nan: bool = True
    holds_infinity: bool = True
    holds_subnormals: bool = True
    column: str = "{0}"
    """A numeric column as it is compared, which is the value that a client reads from it."""
    flag_column: str = "{0}"
    compare: Callable[[str, str, float], str | None] | None = None
    """Spells `column operator value` where the plain comparison would not be the client's."""
    column_for_many_trees: str | None = None
    """Replaces `column` and `compare`, and gives NULL for NaN. It costs more, and each test costs less."""
    threshold: str = "{0}"
    as_double: str = "CAST({0} AS DOUBLE)"
    is_nan: str | None = None
    not_nan: str | None = None
    """Set where NaN passes `x > t`."""
    any_is_nan: str | None = None
    """For a column whose type is not known."""
    exact_text: str = "{0}"
    text_unless_boolean: str | None = None
    """As `exact_text`, but an error for a BOOLEAN column, whose cast would give `true` and never `yes`."""
    category: Callable[[str], str] | None = None
    """What `exact_text` is compared with, if that is not plain `text`."""
    flags: tuple[str, str] = ("NOT {0}", "{0}")

    # Computing derived features
    double_column: str | None = None
    """A numeric column as the double that a client reads from it, if `column` is not that."""
    text_column: str | None = None
    """Replaces `exact_text`, where that is text only when it is compared with text."""
    integer_as_double: str | None = None
    """If `as_double` is not that."""
    without_nan: str = "{0}"
    least_skips_null: bool = True
    truth: str = "({0})"
    """A comparison as a boolean value."""
    matched_text: str = "{0}"
    """From `exact_text` to text in which `like` tells case apart, and counts characters and not bytes."""
    like: Callable[[Pattern, Callable[[str], str]], str] = matching.like

    # The shape of the query, chosen by measuring
    prepares_inputs: bool = False
    """Whether a first step applies `column` and `exact_text`, so that the comparisons need not."""
    array: str | None = None
    """Element `{1}`, counted from 1, of the list `{0}`. Without it, values are found by binary search."""
    fence: str = ""
    """Ends a step, so that the engine does not copy its expressions into each place that uses them.
    A filter on a kept column still passes it. `{0}` is a NULL for each of the step's columns."""
    past_fence: str = "{0}"
    """An output such that a filter on it stays outside the fence, where it would copy the walks."""
    lateral: str | None = None
    """Joins a step to each row as a VALUES list. Without it, steps are the parts of a WITH."""
    uncompiled: str | None = None
    """A last item that keeps such a list whole, and away from the engine's compiler."""
    uncompiled_label: str = "{0}"
    """A label as a subquery that the compiler leaves alone, and that runs only for the rows that need it."""
    binding: str | None = None
    """The bare expression `{0}` with the named inputs `{1}`, where an expression can name values."""
    row_by_row: bool = False
    """Whether looking a value up costs about as much as walking a tree."""
    pinned: str = "{0}"
    """Reads a value so that it stays in its own step, where the engine would merge steps until too deep."""
    quick_sum_terms: int | None = None
    """Set where planning a sum takes time quadratic in its terms."""

    # For ensembles and large models only. `query.py` turns these on and off for the model at hand.
    joins_inputs: bool = False
    """Whether the inputs are prepared in a `lateral` step, so that not every tree prepares them."""
    has_many_trees: bool = False
    """Whether `column` is now `column_for_many_trees`, in a fenced first step."""
    at_least_in_ensembles: str | None = None
    """`{0} >= {1}` and not NaN, in one test. It is faster, but turns `> 2.5` into many digits."""
    position_when_large: str | None = None
    """Replaces a long IN: the position of `{0}` in the list `{1}`, from 1, or else NULL."""
    number_when_large: Callable[[float], str] | None = None
    threshold_when_large: str | None = None
    zero_when_large: str | None = None
    """Added in each step of a sum."""
    slow_to_compile: bool = False
    """Whether the whole model must stand in lists that end in `uncompiled`."""

    # Limits, with room left for what surrounds an expression
    case_depth: int = 100
    sum_terms: int = 200
    columns: int = 10_000
    steps: int = 200
    max_bytes: int | None = None
    max_bytes_setting: str = "query length"
    view_characters: int | None = None
    list_operands: int | None = None
    """The most names and constants in one select list."""
