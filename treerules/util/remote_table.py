"""What the readers need to know of a table that stays in a database. `treerules.database` has the rest."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING, Any

from treerules.util.date_format import DateFormat

if TYPE_CHECKING:
    import pyarrow as pa

ROWS_TO_CONVERT_ON = 100_000


class RemoteTable(ABC):
    title: str
    """What messages call it. It is never a query, which may hold a password."""
    header: list[str]
    date_format: DateFormat = None

    @abstractmethod
    def batches(self, columns: Sequence[str]) -> Generator["pa.Table", None, None]:
        """All rows of some columns, in the engine's order. There is at least one batch, if an empty one."""

    @abstractmethod
    def head(self, rows: int, columns: Sequence[str] | None = None) -> "pa.Table":
        """The first rows that the engine comes to."""

    @abstractmethod
    def counted(self, rules: Any, target: str | None) -> Any:
        """The rules with their support on this table, which the engine counts."""


def is_engine_frame(data: Any) -> bool:
    """Whether this is a Spark DataFrame or a DuckDB relation."""
    kind = type(data)
    return kind.__name__ == "DuckDBPyRelation" or (
        kind.__name__ == "DataFrame" and kind.__module__.startswith("pyspark.sql")
    )
