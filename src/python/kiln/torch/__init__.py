"""Table-batched embeddings for PyTorch, with the optimizer's update fused into backward."""

from kiln.torch._fused_optimizer import FusedOptimizer
from kiln.torch._module import TableBatchedEmbedding

__all__ = ["FusedOptimizer", "TableBatchedEmbedding"]
