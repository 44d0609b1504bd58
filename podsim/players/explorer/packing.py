"""Arrays and rows as a page holds them. `unpack` in data.js reads them."""

import json
import zlib
from base64 import b64encode
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

Packed = dict[str, str | bool]


def pack(values: ArrayLike, dtype: str, steps: bool = False) -> Packed:
    """Compressed. With `steps`, each value is kept as its difference from the last, which often repeats."""
    flat = np.ravel(values)
    if steps:
        flat = np.diff(flat, prepend=0)
    stored = np.ascontiguousarray(flat, np.dtype(dtype).newbyteorder("<"))
    return {"$type": dtype, "steps": steps, "data": _compressed(stored.data)}


def pack_joined(arrays: Sequence[ArrayLike], dtype: str, steps: bool = False) -> Packed:
    """Any number of arrays, end to end."""
    return pack(np.concatenate([np.empty(0, np.int64), *arrays]), dtype, steps)


def pack_rows(rows: Sequence[Mapping[str, Any]]) -> Packed:
    """Compressed JSON, for lists that grow with the number of operations."""
    return {"$type": "json", "data": _compressed(json.dumps(rows, separators=(",", ":")).encode())}


def _compressed(data: bytes | memoryview) -> str:
    return b64encode(zlib.compress(data, 3)).decode()


def size_of(packed: Packed) -> int:
    """The bytes that it adds to a page."""
    return len(str(packed["data"]))
