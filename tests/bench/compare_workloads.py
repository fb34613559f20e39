"""The ten embedding workloads as tensors. embedding_workloads.c has the same shapes for `make bench`."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class Table(NamedTuple):
    rows: int
    dim: int
    bag: int  # the mean number of ids


class Batch(NamedTuple):
    ids: Tensor
    offsets: Tensor
    gradient: Tensor


@dataclasses.dataclass(frozen=True)
class Workload:
    tables: list[Table]
    samples: int = 8192
    skew: float = 1.05  # the power-law exponent of popularity; 0 is uniform
    dtype: torch.dtype = torch.float32
    optimizer: str = "rowwise_adagrad"
    ragged: bool = False  # geometric bag lengths
    pooled: bool = True

    def within(self, limit: float) -> "Workload":
        """The same with its longest tables cut short, so that weights and state fit in `limit` bytes."""
        per_weight = self.dtype.itemsize + (8 if self.optimizer == "adam" else 0)
        cap = max(table.rows for table in self.tables)
        while cap > 1 and sum(min(table.rows, cap) * table.dim for table in self.tables) * per_weight > limit:
            cap = cap * 19 // 20
        return dataclasses.replace(self, tables=[t._replace(rows=min(t.rows, cap)) for t in self.tables])

    def draw(self, device: torch.device, seed: int = 1) -> Batch:
        torch.manual_seed(seed)
        means = torch.tensor([[table.bag] for table in self.tables], device=device)
        lengths = means.expand(-1, self.samples)
        if self.ragged:
            chance = 1 - torch.rand(lengths.shape, device=device, dtype=torch.float64)
            lengths = (chance.log() / (means / (means + 1)).log()).long()
        rows = torch.tensor([table.rows for table in self.tables], device=device)
        ids = _draw_ids(rows.repeat_interleave(lengths.sum(1)), self.skew)
        offsets = torch.nn.functional.pad(lengths.flatten().cumsum(0), (1, 0))
        width = sum(table.dim for table in self.tables)
        return Batch(
            ids, offsets, torch.randn(self.samples if self.pooled else len(ids), width, device=device)
        )

    def ids_by_table(self, batch: Batch) -> Sequence[Tensor]:
        return batch.ids.split(batch.offsets[:: self.samples].diff().tolist())


def _draw_ids(rows: Tensor, skew: float) -> Tensor:
    """One id below each of `rows`. A multiplicative hash scatters the popular ones over the table."""
    share = torch.rand_like(rows, dtype=torch.float64)
    rank = torch.lerp(torch.ones_like(share), (rows.double() + 1) ** (1 - skew), share) ** (1 / (1 - skew))
    return (rank.long().minimum(rows) - 1) * 2654435761 % rows


def _tables(count: int, rows: Sequence[float], dims: Sequence[int], bags: Sequence[int]) -> list[Table]:
    """Each list repeats until every table has a value."""
    columns = zip(range(count), *map(itertools.cycle, (rows, dims, bags)), strict=False)
    return [Table(int(length), dim, bag) for _, length, dim, bag in columns]


# MLPerf's DLRM-DCNv2 on Criteo 1TB, with tables capped at 10M rows.
_ROWS = [1e7, 39060, 17295, 7424, 20265, 3, 7122, 1543, 63, 1e7, 3067956, 405282, 10, 2209, 11938, 155, 4]
_ROWS += [976, 14, 1e7, 1e7, 1e7, 590152, 12973, 108, 36]
_BAGS = [3, 2, 1, 2, 6, 1, 1, 1, 1, 7, 3, 8, 1, 6, 9, 5, 1, 1, 1, 12, 100, 27, 10, 3, 1, 1]
_MIXED = _tables(120, [1e3, 5e4, 2e6], [8, 32, 64, 96, 128, 256, 16], [1, 2, 5, 10, 40])

WORKLOADS = {
    "dlrm": Workload(_tables(26, _ROWS, [128], _BAGS)),
    "dlrm-f16": Workload(_tables(26, _ROWS, [128], _BAGS), dtype=torch.float16),
    "onehot": Workload(_tables(26, _ROWS, [128], [1]), optimizer="sgd"),
    "small-batch": Workload(_tables(26, _ROWS, [64], [1]), samples=512),
    "uniform": Workload(_tables(10, [4e6], [128], [20]), skew=0),
    "hot": Workload(_tables(1, [1e7], [256], [64]), samples=65536, skew=1.15, dtype=torch.float16),
    "narrow": Workload(_tables(100, [1e6], [16], [5]), samples=4096),
    "mixed": Workload(_MIXED, samples=2048, skew=1.1, ragged=True),
    "adam": Workload(_tables(16, [1e6], [64], [10]), optimizer="adam"),
    "sequence": Workload(_tables(1, [5e6], [256], [400]), samples=1024, skew=1.1, ragged=True, pooled=False),
}
