"""Letting a function of rules take any model."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from inspect import Parameter, signature
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, overload

from treerules.audit.models import Model
from treerules.language.display import counted
from treerules.model.ruleset import RuleSet
from treerules.tables.header import is_stream
from treerules.util.remote_table import ROWS_TO_CONVERT_ON, RemoteTable

P = ParamSpec("P")
R = TypeVar("R", covariant=True)

_MODEL_FILE_STARTS = (b"{", b"[", b"<", b"PK", b"\x80", b"booster[", b"tree\nversion=", b"tree\r\nversion=")
_SQL_NOT_RUN = "The SQL was read as rules, which stand in for it."


class TakesModels(Protocol[P, R]):
    @overload
    def __call__(self, model: Any, /, *args: P.args, **kwargs: P.kwargs) -> R: ...

    @overload
    def __call__(self, *args: Any, **kwargs: Any) -> R: ...


def taking_models(function: Callable[Concatenate[Any, P], R]) -> TakesModels[P, R]:
    """The function, taking any model or its file where it takes a `RuleSet` or a `Model`.

    It gains the arguments that this needs, `data` and `allow_pickle`. An argument `rules` is called `model`
    too, so that every public function has the same name for it.
    """
    own = signature(function).parameters
    converted, opened = ([name for name in own if own[name].annotation is kind] for kind in (RuleSet, Model))
    parameters = {
        name: part.replace(name=_public(name), annotation=Any) if name in converted + opened else part
        for name, part in own.items()
    }
    for name, default, kind in (("data", None, Any), ("allow_pickle", False, bool)):
        parameters.setdefault(name, Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=kind))
    form = signature(function).replace(parameters=list(parameters.values()))

    @wraps(function)
    def call(*values: Any, **named: Any) -> R:
        given = form.bind(*values, **{_public(name): value for name, value in named.items()}).arguments
        data, allow_pickle = given.get("data"), given.get("allow_pickle", False)
        if converted:
            given["model"], given["data"] = open_rules(
                given["model"], data, given.get("target"), allow_pickle
            )
        else:
            models, given["data"] = open_models([given[name] for name in opened], data, allow_pickle)
            given.update(zip(opened, models, strict=True))
        return function(**{name: given[_public(name)] for name in own if _public(name) in given})  # type: ignore[call-arg]

    call.__signature__ = form  # type: ignore[attr-defined]
    return call


def _public(name: str) -> str:
    return "model" if name == "rules" else name


def open_rules(model: Any, data: Any, target: Any, allow_pickle: bool) -> tuple[RuleSet, Any]:
    """The rules of any model or its file, and the data in a form that can still be read."""
    (model,), data = _with_text_read([model], data)
    if isinstance(model, RuleSet):
        return model, data
    from treerules.importers import files

    with files.opened(model, allow_pickle, None) as fitted:
        return as_rules(fitted, data, target), data


def open_models(given: list[Any], data: Any, allow_pickle: bool) -> tuple[list[Model], Any]:
    """As `open_rules`, but each fitted model keeps its own answers for the data."""
    models, data = _with_text_read(given, data)
    return [
        Model(model, notes=(_SQL_NOT_RUN,)) if _is_sql_file(path) else _opened(model, data, allow_pickle)
        for path, model in zip(given, models, strict=True)
    ], data


def as_rules(model: Any, data: Any = None, target: Any = None) -> RuleSet:
    """The rules of a fitted model, which is converted for the types of `data` and checked on its rows.

    `target` may name a column of `data` that holds the true answers, and so is none of the model's.
    """
    from treerules.importers.conversion import convert
    from treerules.importers.pipelines import rules_of
    from treerules.tables.frames import is_row

    data = None if is_row(data) else data
    if not (isinstance(target, str) and target) or rules_of(model) is not None:
        return convert(model, data=data)
    rules = convert(model, data=data, target=target)
    # The same rules, and so the same hash, as the functions without a target give.
    return replace(rules, target=replace(rules.target, name=None))


def _with_text_read(given: list[Any], data: Any) -> tuple[list[Any], Any]:
    """The models, with rule files and SQL files as rules. A pipe of data is read now if a model needs it."""
    from treerules.language.parser import load

    given = [load(model) if is_rule_file(model) else model for model in given]
    if is_stream(data) and not all(isinstance(model, RuleSet | Model) for model in given):
        from treerules.tables.reading import read

        data = read(data)
    return [as_rules(model, data) if _is_sql_file(model) else model for model in given], data


def _opened(model: Any, data: Any, allow_pickle: bool) -> Model:
    if isinstance(model, RuleSet | Model):
        return Model(model) if isinstance(model, RuleSet) else model
    from treerules.importers import files, pipelines
    from treerules.importers.native import answers_on, native_answers, traced_for

    with files.opened(model, allow_pickle, None) as fitted:
        is_remote = isinstance(data, RemoteTable)
        data = data.head(ROWS_TO_CONVERT_ON) if is_remote else data
        rules = as_rules(fitted, data)
        if pipelines.rules_of(fitted) is not None:
            return Model(rules)
        if is_remote:  # it may give its rows in another order each time
            traced = traced_for(fitted, data, rules)
            if answers_on(traced, data[:1], rules) is not None:
                note = "On the rows of a database, the model's rules stand in for it."
                return Model(rules, True, None, (note,), lambda rows: answers_on(traced, rows, rules))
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


def _is_sql_file(model: Any) -> bool:
    return isinstance(model, str | os.PathLike) and os.fspath(model).lower().endswith(".sql")


def is_rule_file(model: Any) -> bool:
    """Told by its first bytes. A pipe cannot be read twice, and is taken for rules."""
    if not isinstance(model, str | os.PathLike) or _is_sql_file(model):
        return False
    path = os.path.expanduser(model)
    if path.endswith(".rules") or not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return True
    with open(path, "rb") as file:
        start = file.read(4096).removeprefix(b"\xef\xbb\xbf").lstrip()
    return not start.startswith(_MODEL_FILE_STARTS) and b"\0" not in start
