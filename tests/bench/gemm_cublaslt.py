"""cuBLASLt's batched FP8 product through ctypes; the constants are those of cublasLt.h."""

import ctypes
import functools
from collections.abc import Callable
from ctypes import byref, c_float, c_int, c_int8, c_int32, c_int64, c_size_t, c_uint64, c_void_p

import torch

F32, BF16, E4M3, COMPUTE_F32 = 0, 14, 28, 68
TRANSPOSE_A, A_SCALE, B_SCALE, FAST_SUMS, A_SCALE_MODE, B_SCALE_MODE = (3, 17, 18, 25, 31, 32)
SCALE_PER_ROW = 3
BATCH_COUNT, BATCH_STRIDE = 5, 6
WORKSPACE_LIMIT, WORKSPACE_BYTES = 1, 32 << 20
CANDIDATES = 4


class Heuristic(ctypes.Structure):
    _fields_ = (("algorithm", c_uint64 * 8), ("workspace", c_size_t), ("rest", c_int * 6))


@functools.cache
def library() -> ctypes.CDLL:
    return ctypes.CDLL(f"libcublasLt.so.{str(torch.version.cuda).split('.')[0]}")


def call(name: str, *arguments: object) -> None:
    if status := getattr(library(), f"cublasLt{name}")(*arguments):
        raise RuntimeError(f"cublasLt{name} returned {status}")


def create(kind: str, *arguments: object, settings: dict[int, "ctypes._CData"]) -> c_void_p:
    made = c_void_p()
    call(f"{kind}Create", byref(made), *arguments)
    for attribute, value in settings.items():
        call(f"{kind}SetAttribute", made, attribute, byref(value), c_size_t(ctypes.sizeof(value)))
    return made


@functools.cache
def context() -> tuple[c_void_p, torch.Tensor]:
    return create("", settings={}), torch.empty(WORKSPACE_BYTES, dtype=torch.uint8, device="cuda")


def address(tensor: torch.Tensor) -> c_void_p:
    return c_void_p(tensor.data_ptr())


def layout(tensor: torch.Tensor, dtype: int) -> c_void_p:
    batches, rows, columns = tensor.shape
    sizes = (c_uint64(columns), c_uint64(rows), c_int64(columns))  # cuBLAS is column-major.
    settings = {BATCH_COUNT: c_int32(batches), BATCH_STRIDE: c_int64(rows * columns)}
    return create("MatrixLayout", dtype, *sizes, settings=dict(settings))


def algorithms(
    x: torch.Tensor, w: torch.Tensor, x_scale: torch.Tensor, w_scale: torch.Tensor, fast: bool, rowwise: bool
) -> list[Callable[[], torch.Tensor]]:
    """The heuristic's first few choices. Unless `rowwise`, one scale serves a whole operand."""
    handle, workspace = context()
    y = torch.empty(x.shape[0], x.shape[1], w.shape[1], dtype=torch.bfloat16, device="cuda")
    mode = c_int32(SCALE_PER_ROW if rowwise else 0)
    product = create(
        "MatmulDesc",
        COMPUTE_F32,
        F32,
        settings={
            TRANSPOSE_A: c_int32(1),
            A_SCALE: address(w_scale),
            B_SCALE: address(x_scale),
            A_SCALE_MODE: mode,
            B_SCALE_MODE: mode,
            FAST_SUMS: c_int8(fast),
        },
    )
    a, b, d = layout(w, E4M3), layout(x, E4M3), layout(y, BF16)
    limits = create("MatmulPreference", settings={WORKSPACE_LIMIT: c_uint64(WORKSPACE_BYTES)})
    found, count = (Heuristic * CANDIDATES)(), c_int()
    call("MatmulAlgoGetHeuristic", handle, product, a, b, d, d, limits, CANDIDATES, found, byref(count))

    def run(choice: Heuristic) -> torch.Tensor:
        one, zero = byref(c_float(1)), byref(c_float(0))
        stream = c_void_p(torch.cuda.current_stream().cuda_stream)
        operands = one, address(w), a, address(x), b, zero, address(y), d, address(y), d
        call(
            "Matmul",
            handle,
            product,
            *operands,
            byref(choice),
            address(workspace),
            c_size_t(WORKSPACE_BYTES),
            stream,
        )
        return y

    return [functools.partial(run, choice) for choice in found[: count.value]]
