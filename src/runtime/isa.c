#include "runtime/isa.h"

#include <stdlib.h>
#include <strings.h>

kiln_isa kiln_best_isa(void) {
#if KILN_HAS_AVX
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        return KILN_AVX512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2"))
        return KILN_AVX2;
#endif
    return KILN_BASELINE;
}

const char *kiln_isa_name(kiln_isa isa) {
    static const char *const names[KILN_ISAS] = {"baseline", "avx2", "avx512"};
    return names[isa];
}

kiln_status kiln_choose_isa(kiln_isa *isa) {
    const kiln_isa best = kiln_best_isa();
    const char *wanted = getenv("KILN_CPU_ISA");
    *isa = best;
    if (!wanted || !*wanted)
        return KILN_OK;
    for (*isa = KILN_BASELINE; *isa <= best; ++*isa)
        if (strcasecmp(wanted, kiln_isa_name(*isa)) == 0)
            return KILN_OK;
    return kiln_fail(
        KILN_INVALID_ARGUMENT,
        "KILN_CPU_ISA is '%s'; the choices are baseline, avx2 and avx512, and this CPU goes up to %s", wanted,
        kiln_isa_name(best));
}
