"""Universal Binary JSON, as far as XGBoost writes it."""

import io
from typing import Any

import numpy as np

_NUMBERS = {
    b"i": ">i1",
    b"U": ">u1",
    b"I": ">i2",
    b"u": ">u2",
    b"l": ">i4",
    b"m": ">u4",
    b"L": ">i8",
    b"M": ">u8",
    b"d": ">f4",
    b"D": ">f8",
}
_CONSTANTS = {b"T": True, b"F": False, b"Z": None}


def loads(content: bytes) -> Any:
    """The same values that the JSON form of the document gives."""
    stream = io.BytesIO(content)

    def take(size: int) -> bytes:
        if not 0 <= size <= len(content) - stream.tell():
            raise ValueError("it is cut short")
        return stream.read(size)

    def numbers(marker: bytes, count: int) -> list[Any]:
        dtype = np.dtype(_NUMBERS[marker])
        values = np.frombuffer(take(count * dtype.itemsize), dtype)
        # JSON holds a float32 in its shortest digits.
        return (values.astype(str).astype(float) if marker == b"d" else values).tolist()

    def text(length_marker: bytes) -> str:
        return take(numbers(length_marker, 1)[0]).decode()

    def array() -> list[Any]:
        marker = take(1)
        if marker == b"$":
            element, _ = take(1), take(1)
            return numbers(element, value(take(1)))
        if marker == b"#":
            return [value(take(1)) for _ in range(value(take(1)))]
        items = []
        while marker != b"]":
            items.append(value(marker))
            marker = take(1)
        return items

    def value(marker: bytes) -> Any:
        if marker == b"{":
            return {text(first): value(take(1)) for first in iter(lambda: take(1), b"}")}
        if marker == b"[":
            return array()
        if marker == b"S":
            return text(take(1))
        return _CONSTANTS[marker] if marker in _CONSTANTS else numbers(marker, 1)[0]

    return value(take(1))
