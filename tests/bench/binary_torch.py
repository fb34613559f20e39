"""Times each case of bench_binary, and then PyTorch on the same case by the same method."""

import argparse
import functools
import math
import statistics
import subprocess
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

RUNS = 7
TYPES = {
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f64": torch.float64,
    "u8": torch.uint8,
    "i8": torch.int8,
    "i16": torch.int16,
    "i32": torch.int32,
    "i64": torch.int64,
}


def views(layout: str, a: torch.Tensor, b: torch.Tensor, count: int) -> tuple[torch.Tensor, Any]:
    n, images = math.isqrt(count), max(count // (64 * 49), 1)

    def shaped(tensor: torch.Tensor, *shape: int) -> torch.Tensor:
        return tensor[: math.prod(shape)].view(shape)

    square, other = shaped(a, n, n), shaped(b, n, n)
    return {
        "dense": (square, other),
        "scalar": (square, 3),
        "row": (square, shaped(b, 1, n)),
        "column": (square, shaped(b, n, 1)),
        "transposed": (square, other.T),
        "shifted": (square[:, 1:], other[:, :-1]),
        "odd-transposed": (shaped(a, n - 1, n - 1), shaped(b, n - 1, n - 1).T),
        "narrow": (shaped(a, count // 3, 3), shaped(b, 1, 3)),
        "stepped": (square[:, : n // 2 * 2 : 2], shaped(b, n, n // 2)),
        "channels": (shaped(a, images, 64, 49), shaped(b, 64, 1)),
        "channels-last": (shaped(a, images, 64, 49), shaped(b, images, 49, 64).mT),
    }[layout]


def torch_call(name: str, a: torch.Tensor, b: Any) -> Callable[[], Any]:
    """The fastest spelling: into an output that exists, wherever PyTorch has that form."""
    name, _, mode = name.partition(":")
    out = torch.empty(a.shape, dtype=a.dtype, device=a.device)
    if hasattr(F, f"{name}_loss"):
        parameters = () if name == "mse" else (1.0,)
        if mode == "gradient":
            backward = getattr(torch.ops.aten, f"{name}_loss_backward")
            into = backward.out if name == "huber" else backward.grad_input
            one = a.new_ones(())
            return lambda: into(one, a, b, 2, *parameters, grad_input=out)
        loss = getattr(torch._C._nn, f"{name}_loss")
        if mode:
            return lambda: loss(a, b, 1 if mode == "mean" else 2)
        return lambda: loss(a, b, 0, out=out)
    if name.startswith("div_"):
        return lambda: torch.div(a, b, rounding_mode=name[4:], out=out)
    function = getattr(torch, name, None) or getattr(torch.special, name)
    return lambda: function(a, b, out=out)


def time_on_gpu(call: Callable[[], Any], sweep: torch.Tensor) -> float:
    start, end = (
        torch.cuda.Event(enable_timing=True),
        torch.cuda.Event(enable_timing=True),
    )
    sweep.sum()  # empties the L2
    torch.cuda._sleep(400_000)  # hides the host's time
    start.record()
    call()
    end.record()
    end.synchronize()
    return 1e3 * float(start.elapsed_time(end))


def time_on_cpu(call: Callable[[], Any], calls: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        call()
    return 1e6 * (time.perf_counter() - start) / calls


@functools.cache
def operand(count: int, low: float, high: float, dtype: torch.dtype, device: str) -> torch.Tensor:
    return torch.empty(max(count, 64 * 49), device=device).uniform_(low, high).to(dtype)


def time_torch(case: str, sweep: torch.Tensor | None) -> float:
    name, layout, type_name, elements = case.split()
    count, dtype, device = int(elements), TYPES[type_name], "cpu" if sweep is None else "cuda"
    floating = dtype.is_floating_point
    a = operand(count, 1.1, 10.1 if floating else 100, dtype, device)
    b = operand(count, 0.1 if floating else 1, 10, torch.int32 if name == "ldexp" else dtype, device)
    call = torch_call(name, *views(layout, a, b, count))
    try:
        if name.endswith(":host"):
            return min(time_on_cpu(call, 100) for _ in range(3 * RUNS))
        if sweep is None:
            return min(time_on_cpu(call) for _ in range(3 * RUNS))
        return statistics.median([time_on_gpu(call, sweep) for _ in range(3 + RUNS)][3:])
    except RuntimeError as error:
        if "not implemented for" not in str(error):
            raise
        return math.nan


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/bin/bench_binary")
    parser.add_argument("--cpu", action="store_true")
    parser.add_argument(
        "--cases",
        type=argparse.FileType(),
        help="in place of those of bench_binary --list",
    )
    options = parser.parse_args()
    on_cpu = options.cpu or not torch.cuda.is_available()
    command = [options.program, *(["--cpu"] if on_cpu else [])]
    cases = (
        options.cases.read() if options.cases else subprocess.check_output([*command, "--list"], text=True)
    )
    # Idle OpenMP threads spin for a while.
    pause = 0.03 if on_cpu and torch.get_num_threads() > 1 else 0
    sweep = None if on_cpu else torch.zeros(64 << 20, device="cuda")

    with subprocess.Popen([*command, "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as kiln:
        assert kiln.stdin and kiln.stdout
        print(kiln.stdout.readline().rstrip(), f"(PyTorch {torch.__version__})")
        print(kiln.stdout.readline().rstrip(), "  PyTorch   ratio")
        for case in filter(str.strip, cases.splitlines()):
            print(case, file=kiln.stdin, flush=True)
            row = kiln.stdout.readline()
            if not row.endswith("\n"):
                raise SystemExit(f"bench_binary stopped at: {case}")
            time.sleep(pause)
            peer = time_torch(case, sweep)
            time.sleep(pause)
            print(
                f"{row.rstrip()} {peer:9.1f} {peer / max(float(row.split()[-1]), 0.1):7.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
