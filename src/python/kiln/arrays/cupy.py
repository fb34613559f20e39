"""CuPy's arrays, on its current stream."""

import cupy

from kiln.arrays.library import DTYPE_CODES, UNSUPPORTED, Array, Library, View
from kiln.arrays.numpy import numpy_dtype


class CuPy(Library):
    def view(self, array: Array) -> View | None:
        if not isinstance(array, cupy.ndarray):
            return None
        if any(stride % array.itemsize for stride in array.strides):
            raise ValueError("an array's strides are not whole elements")
        strides = tuple(stride // array.itemsize for stride in array.strides)
        return (
            array.data.ptr,
            DTYPE_CODES.get(array.dtype.name, UNSUPPORTED),
            array.device.id,
            array.shape,
            strides,
        )

    def place(self, like: Array) -> tuple[int, int, bool]:
        return like.device.id, cupy.cuda.get_current_stream(like.device.id).ptr, False

    def empty(self, like: Array, shape: tuple[int, ...], dtype: int) -> Array:
        with like.device:
            return cupy.empty(shape, numpy_dtype(dtype))

    def empty_like(self, array: Array) -> Array:
        with array.device:
            return cupy.empty_like(array)

    def contiguous(self, array: Array) -> Array:
        return array.copy()

    def will_write(self, array: Array) -> None:
        """Every CuPy array is writable."""

    def may_wait(self, like: Array) -> bool:
        return not cupy.cuda.get_current_stream(like.device.id).is_capturing()


LIBRARY = CuPy()
