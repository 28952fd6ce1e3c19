"""Results as plain data, and as JSON."""

import json
from collections.abc import Container
from typing import Any


def as_data(value: Any, omit: Container[str] = ()) -> Any:
    """Named tuples and dataclasses as dicts at any depth, without the fields named in `omit`."""
    if value is None or isinstance(value, (float, str, int)):
        return value
    if isinstance(value, dict):
        return {key: as_data(part, omit) for key, part in value.items()}
    if fields := getattr(value, "_fields", None) or getattr(value, "__dataclass_fields__", None):
        return {name: as_data(getattr(value, name), omit) for name in fields if name not in omit}
    return type(value)(as_data(part, omit) for part in value) if isinstance(value, list | tuple) else value


def json_text(data: Any, indent: int | None = None) -> str:
    """Strict JSON. Infinities, NaN and any value that JSON has no type for are strings, such as "-inf"."""
    try:
        return json.dumps(data, ensure_ascii=False, allow_nan=False, indent=indent, default=str)
    except ValueError:
        named = json.loads(json.dumps(data, default=str), parse_constant=lambda word: str(float(word)))
        return json_text(named, indent)
