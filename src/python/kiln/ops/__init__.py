"""Operators under the names and argument order of PyTorch and FBGEMM.

They take arrays of NumPy, PyTorch or any library with DLPack, run on the arrays' device and current stream,
and return arrays of the same kind. The binary operators come from the library's registry; dir() lists them.
"""

from typing import TYPE_CHECKING

from kiln.ops import _binary
from kiln.ops._cache import (
    direct_mapped_lxu_cache_lookup,
    get_unique_indices,
    get_unique_indices_with_inverse,
    lfu_cache_populate,
    linearize_and_lookup,
    linearize_cache_indices,
    linearize_cache_indices_from_row_idx,
    lru_cache_populate,
    lxu_cache_flush,
    lxu_cache_lookup,
    lxu_cache_slot,
)
from kiln.ops._gemm import f8f8bf16_rowwise_batched, quantize_fp8_row
from kiln.ops._primitives import (
    asynchronous_batched_complete_cumsum,
    asynchronous_complete_cumsum,
    asynchronous_exclusive_cumsum,
    asynchronous_inclusive_cumsum,
    sort_pairs,
)

__all__ = [
    "asynchronous_batched_complete_cumsum",
    "asynchronous_complete_cumsum",
    "asynchronous_exclusive_cumsum",
    "asynchronous_inclusive_cumsum",
    "direct_mapped_lxu_cache_lookup",
    "f8f8bf16_rowwise_batched",
    "get_unique_indices",
    "get_unique_indices_with_inverse",
    "lfu_cache_populate",
    "linearize_and_lookup",
    "linearize_cache_indices",
    "linearize_cache_indices_from_row_idx",
    "lru_cache_populate",
    "lxu_cache_flush",
    "lxu_cache_lookup",
    "lxu_cache_slot",
    "quantize_fp8_row",
    "sort_pairs",
]

globals().update(_binary.FUNCTIONS)
__all__ += _binary.FUNCTIONS

if TYPE_CHECKING:

    def __getattr__(name: str) -> _binary.Function: ...
