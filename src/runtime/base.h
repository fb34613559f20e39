// Small things that host code and kernels share. Valid as C and as C++.
#pragma once

#include <kiln/runtime.h>
#include <stdbool.h>

#ifdef __cplusplus
#    define KILN_EXTERN extern "C"
#else
#    define KILN_EXTERN extern
#endif

// For functions that both the host and a GPU run.
#if defined(__CUDACC__) || defined(__HIP__)
#    define KILN_INLINE static inline __attribute__((always_inline, host, device, unused))
#else
#    define KILN_INLINE static inline __attribute__((always_inline, unused))
#endif

// Names a GPU kernel's entry point in a table, if this build has it.
#if KILN_HAS_GPU
#    define KILN_IF_GPU(symbol) symbol
#else
#    define KILN_IF_GPU(symbol) NULL
#endif

#define KILN_COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

#define KILN_TRY(call)                                                                                       \
    do {                                                                                                     \
        const kiln_status kiln_tried = (call);                                                               \
        if (kiln_tried != KILN_OK)                                                                           \
            return kiln_tried;                                                                               \
    } while (0)

// Sets this thread's error message and returns `status`.
KILN_EXTERN kiln_status kiln_fail(kiln_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3), cold));

// Refuses the call, with a message, unless the condition holds.
#define KILN_REQUIRE(condition, ...)                                                                         \
    do {                                                                                                     \
        if (!(condition)) {                                                                                  \
            kiln_fail(KILN_INVALID_ARGUMENT, __VA_ARGS__);                                                   \
            return KILN_INVALID_ARGUMENT;                                                                    \
        }                                                                                                    \
    } while (0)

KILN_INLINE int64_t kiln_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}
KILN_INLINE int64_t kiln_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}
KILN_INLINE int64_t kiln_ceil_div(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}
KILN_INLINE int64_t kiln_round_up(int64_t a, int64_t b) {
    return kiln_ceil_div(a, b) * b;
}

// How many bits hold every number below `count`.
KILN_INLINE int kiln_bits_for(int64_t count) {
    int bits = 0;
    while (bits < 63 && (INT64_C(1) << bits) < count)
        bits++;
    return bits;
}

// Element `i` of an int32 or int64 array.
KILN_INLINE int64_t kiln_integer_at(kiln_array array, int64_t i) {
    return array.dtype == KILN_I64 ? ((const int64_t *)array.data)[i] : ((const int32_t *)array.data)[i];
}
