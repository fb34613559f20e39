"""FBGEMM's training module on Kiln's kernels: import these names from here instead. See docs/migration.md."""

from kiln.fbgemm._module import SplitTableBatchedEmbeddingBagsCodegen
from kiln.fbgemm._names import (
    BoundsCheckMode,
    CacheAlgorithm,
    ComputeDevice,
    CounterBasedRegularizationDefinition,
    CounterWeightDecayMode,
    EmbeddingLocation,
    EmbOptimType,
    LearningRateMode,
    OptimType,
    PoolingMode,
    SparseType,
    TailIdThreshold,
    UserEnabledConfigDefinition,
    WeightDecayMode,
)

__all__ = [
    "BoundsCheckMode",
    "CacheAlgorithm",
    "ComputeDevice",
    "CounterBasedRegularizationDefinition",
    "CounterWeightDecayMode",
    "EmbOptimType",
    "EmbeddingLocation",
    "LearningRateMode",
    "OptimType",
    "PoolingMode",
    "SparseType",
    "SplitTableBatchedEmbeddingBagsCodegen",
    "TailIdThreshold",
    "UserEnabledConfigDefinition",
    "WeightDecayMode",
]
