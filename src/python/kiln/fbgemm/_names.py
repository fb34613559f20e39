"""Stand-ins for FBGEMM's option types, so that it need not be installed. Its own work too."""

from dataclasses import dataclass, field
from enum import Enum, IntEnum

EmbeddingLocation = IntEnum("EmbeddingLocation", "DEVICE MANAGED MANAGED_CACHING HOST", start=0)
ComputeDevice = IntEnum("ComputeDevice", "CPU CUDA", start=0)
PoolingMode = IntEnum("PoolingMode", "SUM MEAN NONE", start=0)
BoundsCheckMode = IntEnum(
    "BoundsCheckMode", "FATAL WARNING IGNORE NONE V2_IGNORE V2_WARNING V2_FATAL", start=0
)
CacheAlgorithm = Enum("CacheAlgorithm", "LRU LFU", start=0)
SparseType = Enum("SparseType", {"FP32": "fp32", "FP16": "fp16", "BF16": "bf16"})
WeightDecayMode = IntEnum("WeightDecayMode", "NONE L2 DECOUPLE COUNTER COWCLIP DECOUPLE_GLOBAL", start=0)
CounterWeightDecayMode = IntEnum("CounterWeightDecayMode", "NONE L2 DECOUPLE ADAGRADW", start=0)
LearningRateMode = IntEnum(
    "LearningRateMode", "EQUAL TAIL_ID_LR_INCREASE TAIL_ID_LR_DECREASE COUNTER_SGD", start=-1
)


class EmbOptimType(Enum):
    EXACT_SGD = "exact_sgd"
    EXACT_ADAGRAD = "exact_adagrad"
    EXACT_ROWWISE_ADAGRAD = "exact_row_wise_adagrad"
    ADAM = "adam"
    PARTIAL_ROWWISE_ADAM = "partial_row_wise_adam"
    LAMB = "lamb"
    PARTIAL_ROWWISE_LAMB = "partial_row_wise_lamb"
    LARS_SGD = "lars_sgd"
    ROWWISE_RMSPROP_AR = "rowwise_rmsprop_ar"


OptimType = EmbOptimType


@dataclass(frozen=True)
class TailIdThreshold:
    val: float = 0
    is_ratio: bool = False


@dataclass(frozen=True)
class CounterBasedRegularizationDefinition:
    counter_weight_decay_mode: CounterWeightDecayMode = CounterWeightDecayMode.NONE
    counter_halflife: int = -1
    adjustment_iter: int = -1
    adjustment_ub: float = 1.0
    learning_rate_mode: LearningRateMode = LearningRateMode.EQUAL
    tail_id_threshold: TailIdThreshold = field(default_factory=TailIdThreshold)


@dataclass(frozen=True)
class UserEnabledConfigDefinition:
    use_rowwise_bias_correction: bool = False
