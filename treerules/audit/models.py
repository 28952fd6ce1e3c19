"""What `verify` and `diff` are given: rules, a fitted model, or a file of either."""

import os
from typing import TYPE_CHECKING, Any, NamedTuple

from treerules.core.ruleset import RuleSet
from treerules.core.table_file import TableFile
from treerules.exports import as_rules
from treerules.language.display import counted

if TYPE_CHECKING:
    from treerules.importers.native import NativeAnswers

_MODEL_FILE_STARTS = (b"{", b"[", b"PK", b"\x80", b"tree\nversion=", b"tree\r\nversion=")


class Model(NamedTuple):
    rules: RuleSet
    is_converted: bool = False
    native: "NativeAnswers | None" = None
    """What a fitted model itself answers for the data."""
    notes: tuple[str, ...] = ()


def open_models(given: list[Any], data: Any, allow_pickle: bool) -> tuple[list[Model], Any]:
    """The models, and the data in a form that can still be read."""
    from treerules.language.parser import load

    given = [load(model) if _is_rule_file(model) else model for model in given]
    path = data.path if isinstance(data, TableFile) else data
    is_stream = isinstance(path, str | os.PathLike) and not os.path.isfile(path)
    if is_stream and not all(isinstance(model, RuleSet | Model) for model in given):
        from treerules.tables.reading import read

        data = read(data)
    return [_opened(model, data, allow_pickle) for model in given], data


def _opened(model: Any, data: Any, allow_pickle: bool) -> Model:
    if isinstance(model, RuleSet | Model):
        return Model(model) if isinstance(model, RuleSet) else model
    from treerules.importers import files, pipelines
    from treerules.importers.native import native_answers

    with files.opened(model, allow_pickle, None) as fitted:
        rules = as_rules(fitted, data)
        if pipelines.rules_of(fitted) is not None:
            return Model(rules)
        native = None if data is None else native_answers(fitted, data, rules)
    notes = []
    if native is None:
        cause = "no data was given" if data is None else "no installed library runs its file"
        notes.append(f"The model's own answers were not compared, since {cause}. Its rules stand in for it.")
    elif refused := int((~native.answered).sum()):
        notes.append(
            f"The model refuses {counted(refused, 'row')} of the data. There its rules stand in for it."
        )
    return Model(rules, True, native, tuple(notes))


def _is_rule_file(model: Any) -> bool:
    """Told by its first bytes. A stream cannot be read twice, and is taken for rules."""
    if not isinstance(model, str | os.PathLike):
        return False
    if os.fspath(model).endswith(".rules") or not (os.path.isfile(model) and os.access(model, os.R_OK)):
        return True
    with open(model, "rb") as file:
        start = file.read(4096).removeprefix(b"\xef\xbb\xbf").lstrip()
    return not start.startswith(_MODEL_FILE_STARTS) and b"\0" not in start
