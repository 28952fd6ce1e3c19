"""Pictures of a model, through Graphviz."""

from collections.abc import Callable, Mapping
from inspect import signature
from typing import Any, ParamSpec, TypeVar

from treerules.model.ruleset import RuleSet
from treerules.targets.graphviz.picture import Highlight, Picture
from treerules.targets.graphviz.scorecard import ScorecardPicture, scored_row
from treerules.targets.text.writer import rules_hash
from treerules.util.errors import ExportError, OptionError
from treerules.util.progress import log

MAX_BOXES = 4_000
_PNG_DPI = 144

P = ParamSpec("P")
T = TypeVar("T")


def _picture(
    model: RuleSet,
    *,
    max_depth: int | None = None,
    tree: int | None = None,
    data: Any = None,
    row: Mapping[str, Any] | int | None = None,
    font: str | None = None,
    target: str | None = None,
) -> tuple[Picture | ScorecardPicture, str | None]:
    """`max_depth` limits the levels of a tree or the rules of a list; without it, a large model is folded to
    fit a page. `tree` picks one of an ensemble, from 1. `row` highlights a path: it is a mapping of values,
    or the number of a row of `data`, from 1. `data` without `row` replaces the stored figures with its own.
    """
    sha256 = rules_hash(model)  # before any recount, which makes other rules
    if max_depth is not None and max_depth < 0:
        raise OptionError(f"The depth cannot be {max_depth}: use 0 or more.")
    if model.terms and tree not in (None, 1):
        raise OptionError("A scorecard has no trees, and is drawn whole. Drop the choice of a tree.")
    if tree is not None and not 1 <= tree <= len(model.lists):
        raise OptionError(f"There is no tree {tree}: choose from 1 to {len(model.lists):,}.")
    tree_index, highlight = (tree or 1) - 1, None
    if row is not None:
        from treerules.runtime.rows import one_row, rules_reached

        table = one_row(model, data, row)
        title = "the given row" if hasattr(row, "keys") else f"row {row:,}"
        highlight = Highlight(title, table.row(0), list(rules_reached(model, table, tree_index)))
        highlight = scored_row(model, table, highlight) if model.terms else highlight
    elif data is not None:
        from treerules.runtime.counting import counted_on

        model = counted_on(model, data, target)
    picture = picture_of(model, tree_index, max_depth, highlight, sha256)
    if picture.folded and max_depth is None:
        log.info(f"To fit a page, the picture folds {picture.folded:,} rules away. --max-depth changes that.")
    return picture, font


def picture_of(
    rules: RuleSet,
    tree_index: int = 0,
    max_depth: int | None = None,
    row: Highlight | None = None,
    sha256: str = "",
) -> Picture | ScorecardPicture:
    if rules.terms:
        return ScorecardPicture(rules, max_depth, row, sha256)
    return Picture(rules, tree_index, max_depth, row, sha256)


def drawn(picture: Picture | ScorecardPicture, form: str, font: str | None = None) -> bytes:
    import graphviz

    if len(picture.boxes) > MAX_BOXES:
        raise ExportError(
            f"This picture has {len(picture.boxes):,} boxes, and the limit is {MAX_BOXES:,}. "
            "Lower the depth, or export to dot and lay it out yourself."
        )
    source = picture.dot(font, _PNG_DPI if form == "png" else None)
    try:
        return graphviz.pipe("dot", form, source.encode(), quiet=True)
    except graphviz.ExecutableNotFound:
        raise ExportError(
            f"{form.upper()} needs Graphviz's `dot` program, which is not on PATH. Install Graphviz "
            "(apt install graphviz, brew install graphviz, winget install graphviz), or export to dot."
        ) from None
    except graphviz.CalledProcessError as error:
        raise ExportError(f"Graphviz failed: {error.stderr.decode(errors='replace').strip()}") from None


def _exporter(form: str, arrange: Callable[P, Any], write: Callable[..., T]) -> Callable[P, T]:
    def export(*values: P.args, **named: P.kwargs) -> T:
        return write(*arrange(*values, **named))

    export.__name__ = export.__qualname__ = f"to_{form}"
    export.__doc__ = f"A picture of the rules, as {form.upper()}.\n\n    {arrange.__doc__}"
    export.__signature__ = signature(arrange).replace(return_annotation=Any)  # type: ignore[attr-defined]
    return export


to_dot = _exporter("dot", _picture, lambda picture, font: picture.dot(font))
to_svg = _exporter("svg", _picture, lambda picture, font: drawn(picture, "svg", font).decode())
to_png = _exporter("png", _picture, lambda picture, font: drawn(picture, "png", font))
