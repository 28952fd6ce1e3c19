"""The options that say how to read a table, which every command that takes one shares."""

from collections.abc import Callable
from functools import partial, wraps
from inspect import Parameter, signature
from typing import Annotated, Any

import typer

from treerules.cli.lists import Listed, has_column
from treerules.util.table_file import TableFile

TableAt = Callable[[str], TableFile]
"""The type of a command's `table_at`, which joins a path to the options given."""

_OPTIONS: dict[str, Any] = {
    "encoding": Annotated[str | None, typer.Option(help="The table's encoding. By default it is detected.")],
    "sep": Annotated[str | None, typer.Option(help="The table's separator. By default it is detected.")],
    "decimal": Annotated[
        str | None, typer.Option(help="The table's decimal mark. By default it is detected.")
    ],
    "names": Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="The column names of a table without a header.")
    ],
    "missing_values": Annotated[
        list[str] | None,
        typer.Option(
            metavar="CELLS", help="The cells that are missing. By default the table must show them."
        ),
    ],
    "number": Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN", help="Learn from these columns as numbers, though they look like codes."
        ),
    ],
}


def with_table_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command with these options in place of its `table_at` parameter, if it has one."""
    parameters = dict(signature(command).parameters)
    if parameters.pop("table_at", None) is None:
        return command

    @wraps(command)
    def run(**arguments: Any) -> None:
        form = {name: arguments.pop(name) for name in _OPTIONS}
        number = form.pop("number")
        for name in ("names", "missing_values"):
            form[name] = form[name] and Listed(form[name], lambda entry: False)

        def table_at(path: str) -> TableFile:
            table = TableFile(path, **form)
            return table._replace(number=number and Listed(number, partial(has_column, table)))

        command(**arguments, table_at=table_at)

    for name, annotation in _OPTIONS.items():
        parameters[name] = Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
    run.__signature__ = signature(command).replace(parameters=list(parameters.values()))  # type: ignore[attr-defined]
    run.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
    return run
