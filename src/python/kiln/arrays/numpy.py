"""NumPy's arrays. Their bf16 and FP8 types come from the package ml_dtypes."""

import functools
import importlib
from typing import Any

import numpy as np

from kiln import _native
from kiln.arrays.library import DTYPE_CODES, DTYPE_NAMES, ON_HOST, UNSUPPORTED, Array, Library, View


@functools.cache
def _code_of(dtype: np.dtype[Any]) -> int:
    return DTYPE_CODES.get(dtype.name, UNSUPPORTED) if dtype.isnative else UNSUPPORTED


@functools.cache
def numpy_dtype(code: int) -> np.dtype[Any]:
    name = DTYPE_NAMES[code]
    scalar: type[np.generic] = getattr(
        np if hasattr(np, name) else importlib.import_module("ml_dtypes"), name
    )
    return np.dtype(scalar)


class NumPy(Library):
    def view(self, array: object) -> View | None:
        if not isinstance(array, np.ndarray):
            return None
        if type(array) is not np.ndarray and hasattr(array, "mask"):
            raise TypeError("Kiln would ignore the mask of a masked array; pass its .filled() or .data")
        return _native.view_of_buffer(array, _code_of(array.dtype))

    def place(self, like: Array) -> tuple[int, int, bool]:
        return ON_HOST, 0, False

    def empty(self, like: Array, shape: tuple[int, ...], dtype: int) -> Array:
        return np.empty(shape, numpy_dtype(dtype))

    def empty_like(self, array: Array) -> Array:
        return np.empty_like(array, subok=False)

    def contiguous(self, array: Array) -> Array:
        return array.copy()

    def will_write(self, array: Array) -> None:
        if isinstance(array, np.ndarray) and not array.flags.writeable:
            raise ValueError("an array that the call would write is read-only")


LIBRARY = NumPy()
