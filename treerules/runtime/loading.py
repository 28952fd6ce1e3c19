"""Reading columns where they lie: a kernel gets each one's address, stride and type, and no copy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from treerules.model.table import STORED_TYPES
from treerules.util.jit import step

BLOCK_ROWS = 256
_TYPE_CODES = {dtype: code for code, dtype in enumerate(STORED_TYPES)}


def addresses(columns: Sequence[NDArray[Any]], rows: int) -> NDArray[np.int64]:
    """What `load_column` reads. The caller keeps the columns alive."""
    assert all(values.shape == (rows,) for values in columns)  # the kernel cannot check
    found = [(values.ctypes.data, values.strides[0], _TYPE_CODES[values.dtype]) for values in columns]
    return np.array(found, np.int64).reshape(-1, 3)


def _load_as(context: Any, address: Any, example: Any) -> Any:
    """The value at an address, of the type of `example`."""

    def generate(target: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[0], target.get_value_type(example).as_pointer())
        return builder.load(pointer, align=1)

    return example(types.int64, example), generate


_load: Any = intrinsic(_load_as)


@step
def load_column(columns: Any, feature: int, first_row: int, count: int, values: Any) -> None:
    stride, code = columns[feature, 1], columns[feature, 2]
    address = columns[feature, 0] + first_row * stride
    for row in range(count):
        at = address + row * stride
        if code == 0:
            values[row] = _load(at, np.float64(0))
        elif code == 1:
            values[row] = _load(at, np.float32(0))
        elif code == 2:
            values[row] = _load(at, np.int64(0))
        else:
            values[row] = _load(at, np.int32(0))
