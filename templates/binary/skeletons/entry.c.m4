m4_define([<KILN_SYMBOL>], [<kiln_binary_>]KILN_NAME)
m4_define([<KILN_EXAMPLE>], [<
    {$1, $2, $3, $4},>])
KILN_BEGIN([<The registry entry>])
#include "binary/entry.h"

#include <math.h>

#pragma GCC diagnostic ignored "-Wdouble-promotion"

KILN_DECLARE_PER_ISA(kiln_binary_cpu_kernel, KILN_SYMBOL);
kiln_binary_gpu_kernel KILN_SYMBOL[<>]_gpu;
static bool allows(int kiln_parameter, double kiln_value);

static const kiln_binary_example examples[] = {KILN_EXAMPLES
};

m4_define([<KILN_PARAMETER>], [<
    .op.parameters[$2] = {"$1", $3, m4_ifelse([<$4>], [<>], NULL, [<"$4">])},>])m4_dnl
const kiln_binary_entry KILN_SYMBOL[<>]_entry = {
    .op.name = "KILN_NAME",
    .op.types = KILN_IF(VALUE_floats, KILN_FLOATING_TYPES, 0) | KILN_IF(VALUE_integers, KILN_INTEGER_TYPES, 0),
    .op.b_types = KILN_IF(INTEGER_B, KILN_INTEGER_TYPES, 0),
    .op.parameter_count = KILN_PARAMETER_COUNT,KILN_PARAMETERS
    .op.reducible = KILN_FLAG(REDUCIBLE),
    .op.has_gradient = {KILN_FLAG(GRADIENT_a), KILN_FLAG(GRADIENT_b)},
    .op.ulps = KILN_IF(ULPS, KILN_ULPS, 0),
    .op.variant = {KILN_VARIANT},
    .divides = KILN_FLAG(DIVIDES),
    .costly = KILN_FLAG(COSTLY),
    .allows = allows,
    .examples = examples,
    .example_count = KILN_COUNT_OF(examples),
    .cpu = KILN_PER_ISA(KILN_SYMBOL),
    .gpu = KILN_IF_GPU(KILN_SYMBOL[<>]_gpu),
};

m4_define([<KILN_PARAMETER>], [<m4_ifelse([<$4>], [<>], [<>],
    [<KILN_BLAME($5)    if (kiln_parameter == $2) { const double $1 = kiln_value; return $4; }>])>])m4_dnl
static bool allows(int kiln_parameter, double kiln_value) {KILN_PARAMETERS
    return true;
}
KILN_FINISH
