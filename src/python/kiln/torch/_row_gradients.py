"""The summed gradients of the rows that several batches touched, on their way to one update."""

from typing import Any

import torch
from torch import Tensor

from kiln import _native
from kiln.torch._storage import Storage


def _with_room(array: Tensor, used: int, needed: int) -> Tensor:
    if needed <= len(array):
        return array
    larger = array.new_empty((max(needed, 2 * used), *array.shape[1:]))
    larger[:used] = array[:used]
    return larger


class RowGradients:
    """A kiln_row_gradients that grows."""

    def __init__(self, storage: Storage) -> None:
        self._tables, self._rows = len(storage.tables), storage.total_rows
        self._ids = storage.like.new_empty(0, dtype=torch.int64)
        self._offsets = storage.like.new_zeros(1, dtype=torch.int64)
        self._sums = storage.like.new_empty((0, storage.widest), dtype=torch.float32)
        self.batches = self._reserved = 0

    def fields(self) -> tuple[Any, ...]:
        return self._ids, self._offsets, self._sums, self.batches, self._reserved

    def append(self, handle: object, batch: tuple[Any, ...], gradient: Tensor) -> bool:
        """Returns whether the handle has met bad data."""
        entries = self._reserved + min(len(batch[0]), self._rows)
        self._ids = _with_room(self._ids, self._reserved, entries)
        self._sums = _with_room(self._sums, self._reserved, entries)
        offsets = self.batches * self._tables + 1
        self._offsets = _with_room(self._offsets, offsets, offsets + self._tables)
        self._reserved, alarm = _native.embedding_gradient(handle, batch, gradient, self.fields())
        self.batches += 1
        return alarm

    def move(self, device: torch.device) -> None:
        self._ids, self._offsets, self._sums = (
            array.to(device) for array in (self._ids, self._offsets, self._sums)
        )
