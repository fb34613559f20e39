"""The operators of a set-associative row cache, on FBGEMM's arrays.

`rows` gives each feature's number of rows, so that too large an id is an error and not another table's key.
Arguments that only FBGEMM needs are taken, so that its calls work unchanged: `max_B`, `total_D`, and
`stochastic_rounding`, since the cache has the tables' type and nothing is rounded.
"""

import math
import numbers

from kiln import _native
from kiln.arrays import Array, Library, site_of
from kiln.arrays.library import DTYPE_CODES

_WAYS = 32


def _counters(library: Library, gather: bool, counters: Array | None) -> Array | None:
    if not gather:
        return None
    if counters is None:
        raise ValueError("gather_cache_stats is set, but uvm_cache_stats is None")
    library.will_write(counters)
    return counters


def _require_ways(library: Library, state: Array, ways: int) -> None:
    shape = library.shape("lxu_cache_state", state)
    if len(shape) > 1 and shape[1:] != (ways,):
        raise ValueError(f"lxu_cache_state has the shape {shape}, but a set has {ways} way(s)")


def lxu_cache_slot(h_in: int, C: int) -> int:
    """The set of a key, among C sets."""
    if C <= 0:
        raise ValueError(f"C is {C}, but must be positive")
    return _native.cache_slot(h_in, C)


def linearize_cache_indices(
    cache_hash_size_cumsum: Array,
    indices: Array,
    offsets: Array,
    B_offsets: Array | None = None,
    max_B: int = -1,
    indices_base_offset: int = 0,
    *,
    rows: Array | None = None,
) -> Array:
    """The int64 key of each id."""
    inputs = cache_hash_size_cumsum, rows, indices, offsets, B_offsets
    return _native.cache_linearize(site_of(indices), *inputs, indices_base_offset, None, None)


def linearize_and_lookup(
    cache_hash_size_cumsum: Array,
    indices: Array,
    offsets: Array,
    lxu_cache_state: Array,
    B_offsets: Array | None = None,
    indices_base_offset: int = 0,
    *,
    rows: Array | None = None,
    uvm_cache_stats: Array | None = None,
) -> Array:
    """linearize_cache_indices and lxu_cache_lookup in one pass."""
    library, _ = site = site_of(indices)
    _require_ways(library, lxu_cache_state, _WAYS)
    inputs = cache_hash_size_cumsum, rows, indices, offsets, B_offsets
    counters = _counters(library, uvm_cache_stats is not None, uvm_cache_stats)
    return _native.cache_linearize(site, *inputs, indices_base_offset, lxu_cache_state, counters)


def linearize_cache_indices_from_row_idx(
    cache_hash_size_cumsum: Array,
    update_table_indices: Array,
    update_row_indices: Array,
    *,
    rows: Array | None = None,
) -> Array:
    """The key of each (feature, id) pair, in the ids' type."""
    inputs = cache_hash_size_cumsum, rows, update_table_indices, update_row_indices
    return _native.cache_linearize_rows(site_of(update_row_indices), *inputs)


def get_unique_indices_with_inverse(
    linear_indices: Array, max_indices: int, compute_count: bool, compute_inverse_indices: bool = False
) -> tuple[Array, Array, Array | None, Array | None]:
    """Returns (unique, length, counts, inverse), where input i is unique[inverse[i]].

    FBGEMM's fourth result is not that inverse, but the order that sorts the input.
    """
    library, like = site = site_of(linear_indices)
    shape, int32 = (math.prod(library.shape("linear_indices", like)),), DTYPE_CODES["int32"]
    outputs = (
        library.empty(like, shape, library.dtype("linear_indices", like)),
        library.empty(like, (1,), int32),
        library.empty(like, shape, int32) if compute_count else None,
        library.empty(like, shape, int32) if compute_inverse_indices else None,
    )
    _native.cache_unique(site, linear_indices, max_indices, outputs)
    return outputs


def get_unique_indices(
    linear_indices: Array, max_indices: int, compute_count: bool = False
) -> tuple[Array, Array, Array | None]:
    """Returns (unique, length, counts): the first length[0] entries are the distinct keys, ascending."""
    return get_unique_indices_with_inverse(linear_indices, max_indices, compute_count)[:3]


def lxu_cache_lookup(
    linear_cache_indices: Array,
    lxu_cache_state: Array,
    invalid_index: int = -1,
    gather_cache_stats: bool = False,
    uvm_cache_stats: Array | None = None,
    num_uniq_cache_indices: None = None,
    lxu_cache_locations_output: Array | None = None,
) -> Array:
    """The int32 location of each key, or -1."""
    if num_uniq_cache_indices is not None:
        raise NotImplementedError(
            "num_uniq_cache_indices is not supported or needed: get_unique_indices pads with the invalid key"
        )
    library, _ = site = site_of(linear_cache_indices)
    _require_ways(library, lxu_cache_state, _WAYS)
    if lxu_cache_locations_output is not None:
        library.will_write(lxu_cache_locations_output)
    counters = _counters(library, gather_cache_stats, uvm_cache_stats)
    return _native.cache_lookup(
        site,
        linear_cache_indices,
        lxu_cache_state,
        invalid_index,
        counters,
        lxu_cache_locations_output,
        False,
    )


def direct_mapped_lxu_cache_lookup(
    linear_cache_indices: Array,
    lxu_cache_state: Array,
    invalid_index: int = -1,
    gather_cache_stats: bool = False,
    uvm_cache_stats: Array | None = None,
) -> Array:
    """The same for a cache with one way in each set."""
    library, _ = site = site_of(linear_cache_indices)
    _require_ways(library, lxu_cache_state, 1)
    counters = _counters(library, gather_cache_stats, uvm_cache_stats)
    return _native.cache_lookup(
        site, linear_cache_indices, lxu_cache_state, invalid_index, counters, None, True
    )


def _will_move_rows(library: Library, state: Array, *written: Array) -> None:
    _require_ways(library, state, _WAYS)
    for array in (state, *written):
        library.will_write(array)


def lru_cache_populate(
    weights: Array,
    hash_size_cumsum: Array,
    total_cache_hash_size: int,
    cache_index_table_map: Array | None,
    weights_offsets: Array,
    D_offsets: Array,
    linear_cache_indices: Array,
    lxu_cache_state: Array,
    lxu_cache_weights: Array,
    time_stamp: int | Array,
    lru_state: Array,
    stochastic_rounding: bool = False,
    gather_cache_stats: bool = False,
    uvm_cache_stats: Array | None = None,
    lock_cache_line: bool = False,
    lxu_cache_locking_counter: Array | None = None,
) -> None:
    """Loads the keys' rows in place of the oldest. An int64 array as `time_stamp` is advanced first."""
    if lock_cache_line:
        raise NotImplementedError(
            "lock_cache_line is not supported; kiln.torch's cached tables prefetch without locks"
        )
    library, like = site = site_of(linear_cache_indices)
    _will_move_rows(library, lxu_cache_state, weights, lxu_cache_weights, lru_state, time_stamp)
    clock: Array = time_stamp
    if isinstance(time_stamp, numbers.Integral):
        clock = library.empty(like, (1,), DTYPE_CODES["int64"])
        clock[...] = int(time_stamp) - 1
    elif clock is None:
        raise TypeError("time_stamp is None")
    cache = (
        weights,
        hash_size_cumsum,
        total_cache_hash_size,
        weights_offsets,
        D_offsets,
        lxu_cache_state,
        lxu_cache_weights,
    )
    counters = _counters(library, gather_cache_stats, uvm_cache_stats)
    _native.cache_populate(site, cache, linear_cache_indices, lru_state, clock, counters)


def lfu_cache_populate(
    weights: Array,
    cache_hash_size_cumsum: Array,
    total_cache_hash_size: int,
    cache_index_table_map: Array | None,
    weights_offsets: Array,
    D_offsets: Array,
    linear_cache_indices: Array,
    lxu_cache_state: Array,
    lxu_cache_weights: Array,
    lfu_state: Array,
    stochastic_rounding: bool = False,
    *,
    uvm_cache_stats: Array | None = None,
) -> None:
    """Counts the keys, and loads their rows in place of less used ones."""
    library, _ = site = site_of(linear_cache_indices)
    _will_move_rows(library, lxu_cache_state, weights, lxu_cache_weights, lfu_state)
    cache = (
        weights,
        cache_hash_size_cumsum,
        total_cache_hash_size,
        weights_offsets,
        D_offsets,
        lxu_cache_state,
        lxu_cache_weights,
    )
    counters = _counters(library, uvm_cache_stats is not None, uvm_cache_stats)
    _native.cache_populate(site, cache, linear_cache_indices, lfu_state, None, counters)


def lxu_cache_flush(
    uvm_weights: Array,
    cache_hash_size_cumsum: Array,
    cache_index_table_map: Array,
    weights_offsets: Array,
    D_offsets: Array,
    total_D: int,
    lxu_cache_state: Array,
    lxu_cache_weights: Array,
    stochastic_rounding: bool = False,
) -> None:
    """Writes every cached row back. Of `cache_index_table_map`, only the length is used."""
    library, _ = site = site_of(lxu_cache_state)
    _will_move_rows(library, lxu_cache_state, uvm_weights)
    total_rows = len(cache_index_table_map)
    cache = (
        uvm_weights,
        cache_hash_size_cumsum,
        total_rows,
        weights_offsets,
        D_offsets,
        lxu_cache_state,
        lxu_cache_weights,
    )
    _native.cache_flush(site, cache)
