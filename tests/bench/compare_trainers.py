"""One embedding training step in Kiln, FBGEMM and plain PyTorch, each in the fastest form that we know."""

import itertools
from collections.abc import Sequence
from typing import Protocol

import torch
import torch.nn.functional as F
from compare_workloads import Batch, Workload
from torch import Tensor

from kiln.torch import TableBatchedEmbedding

LR, EPS = 0.01, 1e-8


class Trainer(Protocol):
    def weights(self) -> Sequence[Tensor]:
        """A writable view of each table."""

    def output(self) -> Tensor:
        """The forward pass alone, in Kiln's layout."""

    def step(self) -> None:
        """Forward, backward and the update."""


class Fused:
    """A module whose backward updates its tables."""

    def __init__(self, module: torch.nn.Module, batch: Batch) -> None:
        self.module, self.gradient = module, batch.gradient
        self.inputs = batch.ids.int(), batch.offsets.int()

    def output(self) -> Tensor:
        output: Tensor = self.module(*self.inputs)
        return output

    def step(self) -> None:
        self.output().backward(self.gradient)


class Kiln(Fused):
    def __init__(self, load: Workload, batch: Batch) -> None:
        module = TableBatchedEmbedding(
            [(table.rows, table.dim) for table in load.tables],
            pooling="sum" if load.pooled else "none",
            optimizer=load.optimizer,
            dtype=load.dtype,
            device=batch.ids.device,
            lr=LR,
        )
        super().__init__(module, batch)
        self.weights, self.reset = module.weights, module.reset_parameters


class Fbgemm(Fused):
    @staticmethod
    def supports(load: Workload, device: torch.device) -> bool:
        return device.type != "cpu" or load.optimizer != "adam"

    def __init__(self, load: Workload, batch: Batch) -> None:
        from fbgemm_gpu import split_table_batched_embeddings_ops_training as tbe

        on_cpu = batch.ids.is_cpu
        location = tbe.EmbeddingLocation.HOST if on_cpu else tbe.EmbeddingLocation.DEVICE
        compute = tbe.ComputeDevice.CPU if on_cpu else tbe.ComputeDevice.CUDA
        module = tbe.SplitTableBatchedEmbeddingBagsCodegen(
            [(table.rows, table.dim, location, compute) for table in load.tables],
            weights_precision=tbe.SparseType.from_dtype(load.dtype),
            optimizer=tbe.OptimType[
                "ADAM" if load.optimizer == "adam" else f"EXACT_{load.optimizer.upper()}"
            ],
            pooling_mode=tbe.PoolingMode.SUM if load.pooled else tbe.PoolingMode.NONE,
            learning_rate=LR,
            eps=EPS,
            embedding_table_index_type=torch.int32,
            embedding_table_offset_type=torch.int32,
        )
        super().__init__(module, batch)
        self.weights = module.split_embedding_weights


class _SparseGroup:
    """Tables of one width, stacked in one weight. Its output and gradient are by table, then sample."""

    def __init__(self, load: Workload, batch: Batch, members: list[int]) -> None:
        self.load, self.members = load, members
        self.rows = [load.tables[member].rows for member in members]
        dim, device = load.tables[members[0]].dim, batch.ids.device
        self.weight = torch.empty(sum(self.rows), dim, dtype=load.dtype, device=device, requires_grad=True)

        ids, firsts = load.ids_by_table(batch), itertools.accumulate(self.rows, initial=0)
        self.ids = torch.cat([ids[member] + first for member, first in zip(members, firsts, strict=False)])
        lengths = batch.offsets.diff().view(-1, load.samples)[members]
        self.offsets = F.pad(lengths.flatten().cumsum(0), (1, 0))
        gradients = batch.gradient.split([table.dim for table in load.tables], 1)
        self.gradient = torch.cat([gradients[member] for member in members]).to(load.dtype)

        if load.optimizer == "rowwise_adagrad":
            self.squares = torch.zeros(len(self.weight), device=device)
            self.update = self._rowwise_adagrad
        else:
            kind = torch.optim.SparseAdam if load.optimizer == "adam" else torch.optim.SGD
            self.update = kind([self.weight], lr=LR).step

    def output(self) -> Tensor:
        if not self.load.pooled:
            return F.embedding(self.ids, self.weight, sparse=True)
        return F.embedding_bag(
            self.ids, self.weight, self.offsets, mode="sum", sparse=True, include_last_offset=True
        )

    @torch.no_grad()
    def _rowwise_adagrad(self) -> None:
        """torch.optim has none. This does less work than its Adagrad."""
        assert self.weight.grad is not None
        gradient = self.weight.grad.coalesce()
        rows, sums = gradient.indices()[0], gradient.values()
        squares = self.squares[rows] + torch.linalg.vector_norm(
            sums, dim=1, dtype=torch.float32
        ) ** 2 / sums.size(1)
        self.squares[rows] = squares
        self.weight.index_add_(0, rows, sums.mul_((-LR / (squares.sqrt() + EPS))[:, None]))

    def step(self) -> None:
        self.output().backward(self.gradient)
        self.update()
        self.weight.grad = None


class Torch:
    """embedding_bag with sparse gradients. Its timed step is spared joining the tables' outputs."""

    @staticmethod
    def supports(load: Workload, device: torch.device) -> bool:
        return True

    def __init__(self, load: Workload, batch: Batch) -> None:
        # One table at a time stays within a CPU's caches, while a GPU wants few launches.
        members: dict[int, list[int]] = {}
        for index, table in enumerate(load.tables):
            members.setdefault(index if batch.ids.is_cpu else table.dim, []).append(index)
        self.groups = [_SparseGroup(load, batch, indices) for indices in members.values()]

    def _by_table(self, parts: Sequence[Sequence[Tensor]]) -> list[Tensor]:
        members = itertools.chain.from_iterable(group.members for group in self.groups)
        found = dict(zip(members, itertools.chain.from_iterable(parts), strict=True))
        return [found[index] for index in range(len(found))]

    def weights(self) -> list[Tensor]:
        return self._by_table([group.weight.detach().split(group.rows) for group in self.groups])

    def output(self) -> Tensor:
        return torch.cat(self._by_table([group.output().chunk(len(group.rows)) for group in self.groups]), 1)

    def step(self) -> None:
        for group in self.groups:
            group.step()
