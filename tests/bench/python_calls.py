"""The host time of each kind of call from Python, and a training loop on small batches beside FBGEMM."""

import functools
import importlib.util
import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

import torch
from compare_trainers import Fbgemm, Kiln
from compare_workloads import WORKLOADS
from torch import Tensor

import kiln
from kiln import ops
from kiln.torch import TableBatchedEmbedding

Call = Callable[[], object]
CALLS = 800


def microseconds(calls: Sequence[Call], device: str, repeats: int) -> list[float]:
    """The best round of each call, in turns. A round neither waits for a GPU nor fills its queue."""
    best = [float("inf")] * len(calls)
    for _ in range(CALLS // repeats):
        for index, call in enumerate(calls):
            if device == "cuda":
                torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(repeats):
                call()
            best[index] = min(best[index], (time.perf_counter() - start) / repeats * 1e6)
    return best


def operator_calls(device: str) -> Iterator[tuple[str, Call]]:
    a, keys = torch.ones(4, 16, device=device), torch.arange(16, device=device)
    starts, offsets, state = keys.new_tensor([0, 16]), keys.new_tensor([0, 16]), keys.new_zeros(2, 32)
    fp8, scale = ops.quantize_fp8_row(torch.ones(1, 8, 16, device=device))
    yield "torch.add, for comparison", lambda: torch.add(a, a)
    yield "add", lambda: ops.add(a, a)
    yield "div, floor", lambda: ops.div(a, 3, rounding_mode="floor")
    yield "huber, mean", lambda: ops.huber(a, a, delta=2.0, reduction="mean")
    yield "asynchronous_complete_cumsum", lambda: ops.asynchronous_complete_cumsum(keys)
    yield "sort_pairs", lambda: ops.sort_pairs(keys, keys)
    yield "linearize_cache_indices", lambda: ops.linearize_cache_indices(starts, keys, offsets)
    yield "lxu_cache_lookup", lambda: ops.lxu_cache_lookup(keys, state, 16)
    yield "get_unique_indices", lambda: ops.get_unique_indices(keys, 16, True)
    yield "quantize_fp8_row", lambda: ops.quantize_fp8_row(a)
    yield "f8f8bf16_rowwise_batched", lambda: ops.f8f8bf16_rowwise_batched(fp8, fp8, scale, scale)
    if device == "cpu":
        array = a.numpy()
        yield "add, NumPy", lambda: ops.add(array, array)


def module_calls(device: str) -> Iterator[tuple[str, Call]]:
    leaf, upstream = torch.ones(0, device=device, requires_grad=True), torch.ones(0, device=device)
    yield "an empty backward(), for comparison", lambda: leaf.view(0).backward(upstream)
    for tables in (1, 26, 1000):
        module = TableBatchedEmbedding([(10, 4)] * tables, optimizer="rowwise_adagrad", device=device)
        # A CPU's kernels run on the host too, so there the batch is empty.
        samples = 1 if device == "cuda" else 0
        offsets = torch.arange(tables * samples + 1, device=device)
        batch = torch.zeros_like(offsets[1:]), offsets, torch.ones(samples, 4 * tables, device=device)
        yield f"forward and backward, {tables} tables", functools.partial(step, module, *batch)


def step(module: torch.nn.Module, ids: Tensor, offsets: Tensor, gradient: Tensor) -> None:
    module(ids, offsets).backward(gradient)


def small_batch_calls() -> Iterator[tuple[str, Call]]:
    """Each step has new ids. Unlike compare_embedding.py, this leaves the caches and malloc alone."""
    load = WORKLOADS["small-batch"].within(1e9)
    batches = [[part.int() for part in load.draw(torch.device("cpu"), seed)[:2]] for seed in range(64)]
    first = load.draw(torch.device("cpu"))
    for trainer in (Kiln, Fbgemm) if importlib.util.find_spec("fbgemm_gpu") else (Kiln,):
        module, turns = trainer(load, first).module, itertools.cycle(batches)
        yield trainer.__name__, lambda module=module, turns=turns: step(module, *next(turns), first.gradient)


def report(title: str, device: str, named_calls: Iterable[tuple[str, Call]], repeats: int = 20) -> None:
    names, calls = zip(*named_calls, strict=True)
    print(f"{title}, in microseconds")
    for name, taken in zip(names, microseconds(calls, device, repeats), strict=True):
        print(f"  {name:40}{taken:7.1f}")


def main() -> None:
    report("host time on the CPU", "cpu", [*operator_calls("cpu"), *module_calls("cpu")])
    report(f"a small-batch step on {torch.get_num_threads()} CPU thread(s)", "cpu", small_batch_calls(), 3)
    if not kiln.gpu_count():
        print("SKIP the GPU: there is none")
        return
    report("host time on the GPU", "cuda", [*operator_calls("cuda"), *module_calls("cuda")])
    with torch.autograd.set_multithreading_enabled(False):
        report("the same, without autograd's hand-over to another thread", "cuda", module_calls("cuda"))


if __name__ == "__main__":
    main()
