"""Arrays and loops over them within one row's expression, for the engines that can compute SHAP values."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple


class Arrays(NamedTuple):
    """In a pattern, `{name}` is a fresh name, and `{body}` is what is computed with it."""

    first: int
    """The index of an array's first element."""
    listed: str
    constants: str
    """`{0}` has numbers between commas, and `{1}` is their type. A string plans faster than a list."""
    types: tuple[str, str]
    """For whole numbers, and for doubles."""
    let: str
    each: str
    """An array of `{body}` for each index of `{arrays}`, whose elements are then named by `field`."""
    field: Callable[[str, int], str]
    summable: str
    """An array in the form that `total` reads."""
    total: str
    """The sum of `{count}` elements, after the first `{skipped}`."""
    ascending: str
    uncompiled: str = "{0}"
    """A long array of expressions, kept from a compiler that would run out of memory on it."""


DUCKDB = Arrays(
    1,
    "[{0}]",
    "'[{0}]'::{1}[]",
    ("BIGINT", "DOUBLE"),
    "list_transform([{value}], lambda {name}:\n{body})[1]",
    "list_transform(list_zip({arrays}),\nlambda {name}: {body})",
    lambda name, index: f"{name}[{index + 1}]",
    "{0}",
    # A slice would copy the whole list.
    "list_sum(list_transform(range({count}), lambda {name}: {0}[{skipped} + {name} + 1]))",
    "list_sort({0})",
)

POSTGRES = Arrays(
    1,
    "ARRAY[{0}]",
    "'{{{0}}}'::{1}[]",
    ("int", "float8"),
    "(SELECT\n{body}\nFROM (SELECT {value} AS {name} OFFSET 0) AS {name}_row)",
    "ARRAY(SELECT {body}\nFROM unnest({arrays}) AS {name} ({fields}))",
    lambda name, index: f"{name}_{index + 1}",
    "ARRAY(SELECT sum(x) OVER (ROWS UNBOUNDED PRECEDING) FROM unnest(0::float8 || {0}) AS x)",
    "({0}[{skipped} + {count} + 1] - {0}[{skipped} + 1])",
    "ARRAY(SELECT x FROM unnest({0}) AS x ORDER BY x)",
)

SPARK = Arrays(
    0,
    "array({0})",
    "from_json('[{0}]', 'array<{1}>')",
    ("int", "double"),
    "transform(array({value}), {name} ->\n{body})[0]",
    "transform(arrays_zip({arrays}),\n{name} -> {body})",
    lambda name, index: f"{name}.`{index}`",
    "{0}",
    "aggregate(slice({0}, {skipped} + 1, {count}), 0e0, (a, b) -> a + b)",
    "sort_array({0})",
    "map_filter(map(0, {0}), (k, v) -> TRUE)[0]",  # Spark has no generated code for this function
)


class ArrayWriter:
    def __init__(self, spelling: Arrays, prefix: str) -> None:
        self.spelling, self.prefix = spelling, prefix
        self.bound: list[tuple[str, str]] = []

    def indices(self, values: Sequence[int]) -> str:
        """From indices that count from 0."""
        return self.integers([value + self.spelling.first for value in values])

    def integers(self, values: Sequence[int]) -> str:
        return self.spelling.constants.format(",".join(map(str, values)), self.spelling.types[0])

    def doubles(self, values: Sequence[float]) -> str:
        return self.spelling.constants.format(",".join(map(repr, values)), self.spelling.types[1])

    def listed(self, values: Sequence[str]) -> str:
        return self.spelling.listed.format(",\n  ".join(values))

    def each(self, name: str, arrays: Mapping[str, str], body: str) -> str:
        """`body` has the key of an array in braces where it reads its element, and no other braces."""
        fields = [self.spelling.field(self.prefix + name, index) for index in range(len(arrays))]
        for key, field in zip(arrays, fields, strict=True):
            body = body.replace(f"{{{key}}}", field)
        return self.spelling.each.format(
            name=self.prefix + name, arrays=",\n".join(arrays.values()), fields=", ".join(fields), body=body
        )

    def total(self, array: str) -> str:
        """For a body of `each` that has the keys `skipped` and `count`."""
        return self.spelling.total.format(array, name=f"{self.prefix}i", skipped="{skipped}", count="{count}")

    def let(self, name: str, value: str, summed: bool = False) -> str:
        """Name a value until the next `closed`. If it is `summed`, only `total` may read it."""
        self.bound.append((self.prefix + name, self.spelling.summable.format(value) if summed else value))
        return self.prefix + name

    def closed(self, body: str) -> str:
        while self.bound:
            name, value = self.bound.pop()
            body = self.spelling.let.format(name=name, value=value, body=body)
        return body
