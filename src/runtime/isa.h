// CPU kernels are compiled once for each instruction set, and a device picks one when it opens.
#pragma once

#include "runtime/base.h"

typedef enum { KILN_BASELINE, KILN_AVX2, KILN_AVX512, KILN_ISAS } kiln_isa;

// Sanitized code is slow to compile, so the emulator's build has one copy.
#if defined(__x86_64__) && !defined(KILN_EMULATED)
#    define KILN_HAS_AVX 1
#endif

#define KILN_PASTE(a, b) a##_##b
#define KILN_SUFFIXED(a, b) KILN_PASTE(a, b)

// In a CPU kernel's file: the name with this compilation's suffix.
#define KILN_ISA_NAME(name) KILN_SUFFIXED(name, KILN_ISA)

// In host code: declare every copy, and list them in the order of kiln_isa.
#if KILN_HAS_AVX
#    define KILN_DECLARE_PER_ISA(type, name) extern type name##_baseline, name##_avx2, name##_avx512
#    define KILN_PER_ISA(name)                                                                               \
        { name##_baseline, name##_avx2, name##_avx512 }
#else
#    define KILN_DECLARE_PER_ISA(type, name) extern type name##_baseline
#    define KILN_PER_ISA(name)                                                                               \
        { name##_baseline }
#endif

KILN_EXTERN kiln_isa kiln_best_isa(void);
KILN_EXTERN const char *kiln_isa_name(kiln_isa isa);

// The best, or the one that the environment variable KILN_CPU_ISA names.
KILN_EXTERN kiln_status kiln_choose_isa(kiln_isa *isa);
