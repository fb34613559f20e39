"""Finds the library that an array belongs to. None is imported until Kiln is given one of its arrays."""

import importlib
from typing import TypeAlias

from kiln.arrays.library import Array, Library, View

__all__ = ["Array", "Library", "Site", "View", "library_of", "site_of"]

# Where a call runs: a library, and one of its arrays that gives the device and the stream.
Site: TypeAlias = tuple[Library, Array]

_OWN_ADAPTERS = {("torch", "Tensor"): "torch", ("numpy", "ndarray"): "numpy", ("cupy", "ndarray"): "cupy"}
_by_type: dict[type, Library | None] = {}


def _adapt(kind: type) -> Library | None:
    for base in kind.__mro__:
        if name := _OWN_ADAPTERS.get((base.__module__.partition(".")[0], base.__name__)):
            library: Library = importlib.import_module(f"kiln.arrays.{name}").LIBRARY
            return library
    if hasattr(kind, "__dlpack__"):
        from kiln.arrays.dlpack import DLPack

        return DLPack(kind)
    return None


def library_of(value: object) -> Library | None:
    """None if the value is not an array."""
    try:
        return _by_type[type(value)]
    except KeyError:
        return _by_type.setdefault(type(value), _adapt(type(value)))


def site_of(array: Array) -> Site:
    library = library_of(array)
    if library is None:
        raise TypeError(
            f"expected an array of NumPy, PyTorch or a library with DLPack, but got a {type(array)}"
        )
    return library, array
