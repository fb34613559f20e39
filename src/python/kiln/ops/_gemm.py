"""The FP8 rowwise batched matrix product, and its quantiser."""

import math

from kiln import _native
from kiln.arrays import Array, Library, site_of
from kiln.arrays.library import DTYPE_CODES


def _require_shape(library: Library, name: str, array: Array, shape: tuple[int, ...]) -> None:
    """Takes what has the elements in the same order: other dimensions of 1, or a flat array."""
    actual = library.shape(name, array)
    if actual != shape and [n for n in actual if n != 1] not in (
        [n for n in shape if n != 1],
        [math.prod(shape)],
    ):
        raise ValueError(f"{name} has the shape {tuple(actual)}, but needs {shape}")


def f8f8bf16_rowwise_batched(
    XQ: Array,
    WQ: Array,
    x_scale: Array,
    w_scale: Array,
    bias: Array | None = None,
    use_fast_accum: bool = False,
    output: Array | None = None,
) -> Array:
    """XQ [B, M, K] times WQ [B, N, K] transposed, scaled by [B, M] and [B, N], plus bias [B, N], in bf16."""
    library, _ = site = site_of(XQ)
    x, w = library.shape("XQ", XQ), library.shape("WQ", WQ)
    if len(x) != 3 or len(w) != 3 or x[0] != w[0] or x[2] != w[2]:
        raise ValueError(f"XQ and WQ must be [B, M, K] and [B, N, K], but are {x} and {w}")
    (batches, m, k), n = x, w[1]
    _require_shape(library, "x_scale", x_scale, (batches, m))
    _require_shape(library, "w_scale", w_scale, (batches, n))
    if bias is not None:
        _require_shape(library, "bias", bias, (batches, n))
    if output is not None:
        _require_shape(library, "output", output, (batches, m, n))
        library.will_write(output)
    operands = XQ, WQ, x_scale, w_scale, bias
    return _native.fp8_gemm(site, (batches, m, n, k), *operands, output, use_fast_accum)


def quantize_fp8_row(a: Array, scale_ub: Array | None = None, *, format: str = "e4m3") -> tuple[Array, Array]:
    """Returns (q, scale), where each row of `a` is about q * scale. Magnitudes above `scale_ub` saturate."""
    formats = {"e4m3": "float8_e4m3fn", "e5m2": "float8_e5m2"}
    if format not in formats:
        raise ValueError(f"format is {format!r}, but must be one of {list(formats)}")
    return _native.fp8_quantize_rows(site_of(a), a, scale_ub, DTYPE_CODES[formats[format]])
