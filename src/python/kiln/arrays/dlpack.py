"""Any other library's arrays, through DLPack and the array API standard."""

from typing import Any

from kiln import _native
from kiln.arrays.library import DTYPE_NAMES, ON_HOST, Array, Library, View

_CPU, _CUDA, _CUDA_HOST, _ROCM, _ROCM_HOST = 1, 2, 3, 10, 11
_DEFAULT_STREAM_NAMES = {_CUDA: 1, _ROCM: 0}  # as __dlpack__ calls them


class DLPack(Library):
    """DLPack cannot name a library's current stream, so calls use the default one and wait for it."""

    def __init__(self, kind: type) -> None:
        self._kind = kind

    def _stream_name(self, array: Array) -> int | None:
        return _DEFAULT_STREAM_NAMES.get(array.__dlpack_device__()[0])

    def _export(self, array: Array) -> tuple[View, bool]:
        self.place(array)  # Refuses other devices.
        options: dict[str, Any] = {"stream": self._stream_name(array)}
        try:
            capsule = array.__dlpack__(**options, max_version=(1, 1), copy=False)
        except TypeError:  # The exporter is older than DLPack 1.0.
            capsule = array.__dlpack__(**options)
        return _native.view_of_capsule(capsule)

    def view(self, array: object) -> View | None:
        return self._export(array)[0] if isinstance(array, self._kind) else None

    def place(self, like: Array) -> tuple[int, int, bool]:
        kind, index = like.__dlpack_device__()
        if kind in (_CUDA, _ROCM):
            return index, 0, True
        if kind in (_CPU, _CUDA_HOST, _ROCM_HOST):
            return ON_HOST, 0, False
        raise ValueError(
            f"an array is on DLPack's device type {kind}, which is neither a CPU nor a CUDA or ROCm GPU"
        )

    def empty(self, like: Array, shape: tuple[int, ...], dtype: int) -> Array:
        if not hasattr(like, "__array_namespace__"):
            raise TypeError(
                f"{type(like)} has no __array_namespace__ to make a result with; pass the output in"
            )
        namespace = like.__array_namespace__()
        return namespace.empty(shape, dtype=getattr(namespace, DTYPE_NAMES[dtype]), device=like.device)

    def empty_like(self, array: Array) -> Array:
        _, dtype, _, shape, _ = self._export(array)[0]
        return self.empty(array, shape, dtype)

    def will_write(self, array: Array) -> None:
        if isinstance(array, self._kind) and self._export(array)[1]:
            raise ValueError("an array that the call would write is read-only")
