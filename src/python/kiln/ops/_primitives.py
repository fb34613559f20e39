"""Prefix sums of int32 or int64, and a stable sort."""

from kiln import _native
from kiln.arrays import Array, site_of
from kiln.arrays.library import DTYPE_CODES

_INCLUSIVE, _EXCLUSIVE, _COMPLETE = range(3)


def _cumsum(kind: int, values: Array) -> Array:
    return _native.cumsum(site_of(values), kind, values)


def asynchronous_inclusive_cumsum(t_in: Array) -> Array:
    """[a, b, c] gives [a, a+b, a+b+c]. Any shape is summed as one flat array, and kept."""
    return _cumsum(_INCLUSIVE, t_in)


def asynchronous_exclusive_cumsum(t_in: Array) -> Array:
    """[a, b, c] gives [0, a, a+b]. Any shape is summed as one flat array, and kept."""
    return _cumsum(_EXCLUSIVE, t_in)


def asynchronous_complete_cumsum(t_in: Array) -> Array:
    """[a, b, c] gives [0, a, a+b, a+b+c], which turns lengths into offsets. A matrix is summed row by row."""
    return _cumsum(_COMPLETE, t_in)


def asynchronous_batched_complete_cumsum(values: Array) -> Array:
    """The complete sums of each row of a matrix."""
    return _cumsum(_COMPLETE, values)


def sort_pairs(
    keys: Array, values: Array, begin_bit: int = 0, end_bit: int | None = None
) -> tuple[Array, Array]:
    """Sorts by the bits [begin_bit, end_bit) of the integer keys. Pairs that tie keep their order."""
    library, _ = site = site_of(keys)
    shapes = library.shape("keys", keys), library.shape("values", values)
    if len(shapes[0]) != 1 or shapes[0] != shapes[1]:
        raise ValueError(f"keys and values must be vectors of one length, but have the shapes {shapes}")
    if end_bit is None:
        end_bit = 32 if library.dtype("keys", keys) == DTYPE_CODES["int32"] else 64
    return _native.sort_pairs(site, keys, values, begin_bit, end_bit)
