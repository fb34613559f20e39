"""What Kiln needs of an array library."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

Array: TypeAlias = Any

# The first element's address, the element type, the GPU, the shape, and the strides in elements.
View: TypeAlias = tuple[int, int, int, tuple[int, ...], tuple[int, ...]]

# In the order of kiln_dtype, under the names that the libraries share.
DTYPE_NAMES = (
    "float32",
    "float16",
    "bfloat16",
    "float64",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "float8_e4m3fn",
    "float8_e5m2",
)
DTYPE_CODES = {name: code for code, name in enumerate(DTYPE_NAMES)}
UNSUPPORTED = -1
ON_HOST = -1


class Library(ABC):
    @abstractmethod
    def view(self, array: object) -> View | None:
        """None if it is not one of this library's arrays."""

    @abstractmethod
    def place(self, like: Array) -> tuple[int, int, bool]:
        """The array's GPU, the stream to use, and whether calls must wait since the library uses another."""

    @abstractmethod
    def empty(self, like: Array, shape: tuple[int, ...], dtype: int) -> Array:
        """A new contiguous array on the same device."""

    @abstractmethod
    def empty_like(self, array: Array) -> Array:
        """A new array of the same shape and type, and if possible the same order in memory."""

    def shape(self, name: str, array: object) -> tuple[int, ...]:
        return tuple(self._required_view(name, array)[3])

    def dtype(self, name: str, array: object) -> int:
        return self._required_view(name, array)[1]

    def _required_view(self, name: str, array: object) -> View:
        view = self.view(array)
        if view is None:
            raise TypeError(f"{name} is a {type(array)}, which is not the kind of the call's other arrays")
        return view

    def contiguous(self, array: Array) -> Array:
        """A contiguous copy, if the library can make one. Otherwise the array is refused."""
        return array

    @abstractmethod
    def will_write(self, array: Array) -> None:
        """Refuses an array that may not be changed."""

    def may_wait(self, like: Array) -> bool:
        """False while the current stream is captured in a graph."""
        return True

    def differentiable(self, a: object, b: object) -> Callable[..., Array] | None:
        """How to run a binary operator so that its gradient is recorded, if either operand asks for one."""
        return None
