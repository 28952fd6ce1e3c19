"""What a dialect means by the constructs on which engines differ."""

import re
from typing import NamedTuple

from sqlglot import Dialect

from treerules.targets.sql.dialects import stated_dialect
from treerules.util.errors import OptionError, suggestion

_OTHER_NAMES = {
    "postgresql": "postgres",
    "mariadb": "mysql",
    "chdb": "clickhouse",
    "pyspark": "spark",
    "mssql": "tsql",
    "sqlserver": "tsql",
}
_LIKE_MYSQL = ("mysql", "singlestore", "doris", "starrocks")
_LIKE_HIVE = ("hive", "spark", "spark2", "databricks")
_LIKE_POSTGRES = ("postgres", "redshift", "materialize", "risingwave")


class SourceEngine(NamedTuple):
    name: str
    """sqlglot's; empty if the user gave none."""
    is_export: bool
    """Whether treerules wrote the text."""

    @property
    def sqlglot(self) -> Dialect:
        return Dialect.get_or_raise(self.name)

    @property
    def collation_ignores_case(self) -> bool:
        """By default. A column may have another collation."""
        return self.name in ("mysql", "singlestore", "tsql", "fabric", "teradata")

    @property
    def like_ignores_case(self) -> bool:
        return self.collation_ignores_case or self.name == "sqlite"

    @property
    def like_escape(self) -> str | None:
        escapes = self.name in (*_LIKE_MYSQL, *_LIKE_HIVE, *_LIKE_POSTGRES, "bigquery", "clickhouse")
        return "\\" if escapes else None

    @property
    def like_has_classes(self) -> bool:
        return self.name in ("tsql", "fabric")

    @property
    def divides_by_zero(self) -> bool:
        """Whether that gives infinity or NaN. Elsewhere it is NULL or an error."""
        return self.name in ("duckdb", "clickhouse")

    @property
    def has_decimal_literals(self) -> bool:
        """Whether 0.07 is a decimal, and not a float."""
        return self.name not in ("sqlite", "clickhouse", "bigquery")

    @property
    def nan_is_greatest(self) -> bool:
        return self.name != "clickhouse"

    @property
    def reads_sibling_aliases(self) -> bool:
        """Whether an item of a SELECT may use the name of an earlier one."""
        return self.name in ("duckdb", "clickhouse", "snowflake", "redshift", "teradata", *_LIKE_HIVE[1:])

    @property
    def sunday(self) -> int | None:
        """Its number in DAYOFWEEK, where no setting changes that."""
        if self.name in (*_LIKE_POSTGRES, "duckdb"):
            return 0
        return 1 if self.name in (*_LIKE_MYSQL, *_LIKE_HIVE, "bigquery") else None

    @property
    def counts_midnights(self) -> bool:
        """Whether DATEDIFF in days ignores the time of day."""
        others = ("duckdb", "tsql", "fabric", "snowflake", "redshift", "bigquery", "clickhouse")
        return self.name in (*_LIKE_MYSQL, *others)


def engine_of(text: str, dialect: str | None) -> SourceEngine:
    is_export = bool(re.search(r"(--|/\*) Rules: sha256 [0-9a-f]{64}", text))
    return engine_named(dialect or stated_dialect(text) or "", is_export)


def engine_named(dialect: str, is_export: bool) -> SourceEngine:
    name = _OTHER_NAMES.get(dialect.lower(), dialect.lower())
    try:
        Dialect.get_or_raise(name)
    except ValueError:
        known = sorted(filter(None, Dialect.classes))
        hint = suggestion(name, known) or f" The dialects are {', '.join(known)}."
        raise OptionError(f"There is no SQL dialect {dialect!r}.{hint}") from None
    return SourceEngine(name, is_export)
