#include "embedding/cpu_backend.h"

#include "embedding/cpu_kernels.h"

typedef const kiln_cpu_kernels *kernels_getter(void);
KILN_DECLARE_PER_ISA(kernels_getter, kiln_embedding_kernels_f32_cpu);
KILN_DECLARE_PER_ISA(kernels_getter, kiln_embedding_kernels_f16_cpu);
KILN_DECLARE_PER_ISA(kernels_getter, kiln_embedding_kernels_bf16_cpu);

const kiln_cpu_kernels *kiln_cpu_kernels_for(const kiln_device *device, kiln_dtype dtype) {
    static kernels_getter *const getters[KILN_TABLE_TYPES][KILN_ISAS] = {
        [KILN_F32] = KILN_PER_ISA(kiln_embedding_kernels_f32_cpu),
        [KILN_F16] = KILN_PER_ISA(kiln_embedding_kernels_f16_cpu),
        [KILN_BF16] = KILN_PER_ISA(kiln_embedding_kernels_bf16_cpu),
    };
    return getters[dtype][device->isa]();
}

const kiln_embedding_backend kiln_cpu_embedding = {
    .measure_plan = kiln_cpu_measure_plan,
    .plan = kiln_cpu_make_plan,
    .backward = kiln_cpu_backward,
    .forward = kiln_cpu_forward,
    .weights_gradient = kiln_cpu_weights_gradient,
};
