"""What a name in a query stands for: a table's column, or an expression of an inner query."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from sqlglot import exp
from sqlglot.dialects.dialect import NormalizationStrategy

from treerules.importers.sql.engines import SourceEngine


class Definition(NamedTuple):
    name: str
    node: Any


class FromItem(NamedTuple):
    """An item of FROM."""

    alias: str
    defined: dict[str, Any]
    """By lower-case name, the node that gives each output: an Alias, a Column or an entry of VALUES."""
    inner: Any = None
    """The SELECT whose other columns pass through by a `*`."""
    is_open: bool = False
    """Whether it may have columns that the text does not name."""


class Scopes:
    def __init__(self, statement: Any, engine: SourceEngine) -> None:
        self.statement, self.engine = statement, engine
        self._sources: dict[int, list[FromItem]] = {}
        self._origins: dict[int, Definition | tuple[str, str]] = {}
        self._spellings: dict[str, str] = {}
        self._homes: dict[int, tuple[Any, int]] = {}
        """For each column, its SELECT and the index of the item that holds it."""
        pending: list[tuple[Any, Any, int]] = [(statement, None, 0)]
        while pending:
            node, select, item = pending.pop()
            if isinstance(node, exp.Column):
                self._homes[id(node)] = select, item
            for child in node.iter_expressions():
                if isinstance(node, exp.Select):
                    pending.append((child, node, child.index if child.arg_key == "expressions" else 0))
                else:
                    pending.append((child, select, item))

    def resolve(self, column: Any) -> Definition | str:
        """An expression, or else the name that the rules give the table's column."""
        found = self._origin(column)
        if isinstance(found, Definition):
            return found
        alias, name = found
        return f"{alias}.{name}" if len(self._tables_by_column[name.lower()]) > 1 and alias else name

    def is_column(self, name: str) -> bool:
        """Whether the query reads a table's column of this name."""
        return name.lower() in self._tables_by_column

    @cached_property
    def _tables_by_column(self) -> dict[str, set[str]]:
        tables: dict[str, set[str]] = {}
        for column in self.statement.find_all(exp.Column):
            if not isinstance(found := self._origin(column), Definition):
                used = found[0] and not column.find_ancestor(exp.Join) if column.table else False
                tables.setdefault(found[1].lower(), set()).update([found[0]] * bool(used))
        return tables

    @cached_property
    def _bindings(self) -> dict[str, Any]:
        """ClickHouse lets a tuple's items name values."""
        aliases = (node for node in self.statement.find_all(exp.Alias) if isinstance(node.parent, exp.Tuple))
        return {alias.alias.lower(): alias for alias in aliases}

    def _origin(self, column: Any) -> Definition | tuple[str, str]:
        """An expression, or else the alias of the column's table and the column's name."""
        if id(column) not in self._origins:
            self._origins[id(column)] = self._find_origin(column)
        return self._origins[id(column)]

    def _find_origin(self, column: Any) -> Definition | tuple[str, str]:
        (select, item), key, table = self._homes[id(column)], column.name.lower(), column.table.lower()
        found = self._bindings.get(key)
        while select is not None and found is None:
            sources = [s for s in self._sources_of(select) if not table or s.alias == table]
            own = (source.defined[key] for source in sources if key in source.defined)
            found = next((node for node in own if not _holds(node, column)), None)
            if found is None and not table and self.engine.reads_sibling_aliases:
                earlier = (node for node in select.expressions[:item] if isinstance(node, exp.Alias))
                # Only in ClickHouse does an alias hide a column, as `x + 1 AS x` may well mean to.
                found = next((node for node in earlier if node.alias.lower() == key), None)
                if found and self.engine.name != "clickhouse" and key in _names_in(found):
                    found = None
            open_ones = [source for source in sources if source.is_open]
            if found is not None or len(open_ones) != 1 or open_ones[0].inner is None:
                break
            select, item, table = open_ones[0].inner, 0, ""
        if found is None:
            return column.table, self._spelt(column.this)
        value = found.unalias()
        return (
            self._origin(value)
            if isinstance(value, exp.Column)
            else Definition(self._spelt(column.this), value)
        )

    def _spelt(self, identifier: Any) -> str:
        """The engine's own name where it folds case; else the first spelling that was met."""
        dialect = self.engine.sqlglot
        folding = (NormalizationStrategy.LOWERCASE, NormalizationStrategy.UPPERCASE)
        if self.engine.name == "clickhouse" or (
            self.engine.name and dialect.normalization_strategy in folding
        ):
            return dialect.normalize_identifier(identifier.copy()).name
        return self._spellings.setdefault(identifier.name.lower(), identifier.name)

    def _sources_of(self, select: Any) -> list[FromItem]:
        if id(select) not in self._sources:
            joins = select.args.get("joins") or []
            items = [node for node in (select.args.get("from_"), *joins) if node]
            # Where an outer join finds no row, an inner expression is NULL whatever it says.
            pads_all = any(join.side in ("RIGHT", "FULL") for join in joins)
            self._sources[id(select)] = [
                _from_item(item.this, is_opaque=pads_all or item.args.get("side") == "LEFT") for item in items
            ]
        return self._sources[id(select)]


def _from_item(item: Any, is_opaque: bool) -> FromItem:
    alias, names, query = item.alias_or_name.lower(), item.alias_column_names, item
    if isinstance(item, exp.Table) and not item.db and (cte := _cte(item)):
        names, query = names or cte.alias_column_names, cte
    while isinstance(query, exp.Subquery | exp.Lateral | exp.CTE) or _is_fence(query):
        query = query.this
    if isinstance(query, exp.Values) and len(query.expressions) == 1 and not is_opaque:
        return FromItem(
            alias, dict(zip(map(str.lower, names), query.expressions[0].expressions, strict=False))
        )
    if is_opaque or not isinstance(query, exp.Select):
        return FromItem(alias, {}, is_open=True)
    outputs = [node for node in query.expressions if not node.is_star]
    defined = {node.alias_or_name.lower(): node for node in outputs}
    if names:
        if len(outputs) < len(query.expressions):
            return FromItem(alias, {}, is_open=True)
        defined = dict(zip(map(str.lower, names), outputs, strict=False))
    for star in (star for node in query.expressions if node.is_star for star in node.find_all(exp.Star)):
        changed = [*(star.args.get("replace") or ()), *(star.args.get("rename") or ())]
        defined |= {node.alias.lower(): node for node in changed}
    return FromItem(alias, defined, query, is_open=len(outputs) < len(query.expressions))


def _cte(table: Any) -> Any:
    """The nearest WITH item of its name that it can see."""
    node = table
    while node.parent:
        node, child = node.parent, node
        clause = node if isinstance(node, exp.With) else node.args.get("with_")
        if clause and clause is not child:
            visible = clause.expressions[: child.index] if clause is node else clause.expressions
            for cte in visible:
                if cte.alias.lower() == table.name.lower():
                    return cte
    return None


def _is_fence(query: Any) -> bool:
    """`UNION ALL SELECT ... WHERE 0`, which adds no row."""
    where = query.expression.args.get("where") if isinstance(query, exp.Union) else None
    return bool(where and where.this == exp.Literal.number(0))


def _holds(node: Any, column: Any) -> bool:
    """A lateral list may name a value after the column that it is made from."""
    return isinstance(node.parent, exp.Tuple) and column.find_ancestor(exp.Values) is node.parent.parent


def _names_in(node: Any) -> Iterator[str]:
    return (column.name.lower() for column in node.find_all(exp.Column))
