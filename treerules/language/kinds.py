"""The types of columns in a file that declares none, from how they are used."""

from collections.abc import Mapping

from treerules.language import literals
from treerules.language.syntax import Syntax
from treerules.model.derived import DATE_PARTS
from treerules.model.schema import Feature, Kind

_LITERALS = {"NUMBER": Kind.NUMBER, "STRING": Kind.TEXT, "BOOLEAN": Kind.BOOLEAN, "DATE": Kind.TIMESTAMP}
_OF_TESTS = ("and", "or", "not", "or missing", "otherwise", "range")
_DEFAULTS = (Kind.ANY, Kind.TEXT, Kind.NUMBER)  # for a value that is unused, only equated, or ordered


class _Type:
    """The type of some values. Those that meet in a comparison or a function share one."""

    def __init__(self, kind: Kind | None = None, default: Kind = Kind.ANY) -> None:
        self.kind, self.default = kind, default
        self.merged_into: _Type | None = None

    def root(self) -> "_Type":
        root = self
        while root.merged_into:
            root = root.merged_into
        if root is not self:
            self.merged_into = root
        return root


class KindInference:
    """A column's first use decides its type. A conflicting use is reported when the file is read again."""

    def __init__(self) -> None:
        self._columns: dict[str, _Type] = {}
        self._lets: dict[str, _Type] = {}
        self._seen: set[Syntax] = set()

    def features(self, known: Mapping[str, Kind] | None = None) -> dict[str, Feature]:
        """A `known` kind overrides a column's use, and holds too for the columns that it meets."""
        roots, known = {name: own.root() for name, own in self._columns.items()}, known or {}
        shown = {root: known[name] for name, root in roots.items() if name in known}
        return {
            name: Feature(name, known.get(name) or root.kind or shown.get(root, root.default))
            for name, root in roots.items()
        }

    def add_let(self, name: str, value: Syntax) -> None:
        self._lets.setdefault(name, _shared(self._type(value), _Type(default=Kind.NUMBER)))

    def add_test(self, test: Syntax) -> None:
        if test not in self._seen:
            self._seen.add(test)
            _shared(self._type(test), _Type(Kind.BOOLEAN))

    def _type(self, node: Syntax) -> _Type:
        form = node.token.lower() if node.form == "call" else node.form
        if node.form == "name":
            return self._lets.get(node.name) or self._columns.setdefault(node.name, _Type())
        if form in _OF_TESTS:
            for part in node.parts:
                self.add_test(part)
            return _Type(Kind.BOOLEAN)
        if form == "STRING" and literals.is_date(node.token[1:-1]):
            return _Type(default=Kind.TEXT)  # a date only if something else says so
        if form in _LITERALS:
            return _Type(_LITERALS[form])
        parts = [self._type(part) for part in node.parts]
        if form in ("group", "coalesce"):
            return _shared(*parts)
        if form in ("least", "greatest"):
            return _shared(*parts, _Type(default=Kind.NUMBER))
        if form in ("date", *DATE_PARTS):
            _shared(*parts, _Type(Kind.TIMESTAMP))
            return _Type(Kind.TIMESTAMP if form == "date" else Kind.NUMBER)
        if form in ("add", "multiply", "quotient", "negate", "abs", "subtract"):
            _shared(*parts, _Type(None if form == "subtract" else Kind.NUMBER, Kind.NUMBER))
            return _Type(Kind.NUMBER)
        if form[0] in "<>":
            quotes_date = any(
                part.form == "STRING" and literals.is_date(part.token[1:-1]) for part in node.parts
            )
            _shared(*parts, _Type(Kind.TIMESTAMP if quotes_date else None, Kind.NUMBER))
        elif len(parts) > 1:
            _shared(*parts, _Type(Kind.TEXT if form == "like" else None, Kind.TEXT))
        return _Type(Kind.BOOLEAN)


def _shared(*types: _Type) -> _Type:
    first, *others = (own.root() for own in types)
    for other in others:
        if other is not first and (None in (first.kind, other.kind) or first.kind is other.kind):
            first.kind = first.kind or other.kind
            first.default = max(first.default, other.default, key=_DEFAULTS.index)
            other.merged_into = first
    return first
