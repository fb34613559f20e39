m4_define([<KILN_CASE>], [<
    case KILN_TYPE_NAME: return m4_ifelse([<$1>], 1,
        [<formula == KILN_VALUE ? kiln::kernel<KILN_TYPE_NAME>() : kiln::kernel<KILN_TYPE_NAME, true>()>],
        [<kiln::kernel<KILN_TYPE_NAME>()>]);>])
KILN_BEGIN([<The GPU kernels>])
#define KILN_FORMULAS "binary_[<>]KILN_NAME.h"
#define KILN_AFTER_FORMULAS "binary/gpu/formulas.cuh"
#include "binary/formulas/instances.h"
#include "binary/gpu/elementwise.cuh"

KILN_EXTERN const void *kiln_binary_[<>]KILN_NAME[<>]_gpu(kiln_dtype dtype, kiln_formula formula) {
    switch (dtype) {m4_dnl
KILN_IF(VALUE_floats, [<KILN_FOR([<KILN_TYPE_NAME>], [<KILN_CASE(KILN_FLAG(GRADIENT))>],
    KILN_F16, KILN_BF16, KILN_F32, KILN_F64)>])m4_dnl
KILN_IF(VALUE_integers, [<KILN_FOR([<KILN_TYPE_NAME>], [<KILN_CASE(0)>],
    KILN_U8, KILN_I8, KILN_I16, KILN_I32, KILN_I64)>])
    default: return nullptr;
    }
}
KILN_FINISH
