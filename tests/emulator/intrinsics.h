// Vector types and arithmetic that both CUDA and HIP provide.
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

// ---- Vectors, aligned as on a GPU so that the sanitizer catches a misaligned load or store

#define EMULATOR_VECTORS(name, T)                                                                            \
    struct alignas(2 * sizeof(T)) name##2 {                                                                  \
        T x, y;                                                                                              \
    };                                                                                                       \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 {                                             \
        T x, y, z, w;                                                                                        \
    };                                                                                                       \
    inline name##2 make_##name##2(T x, T y) {                                                                \
        return {x, y};                                                                                       \
    }                                                                                                        \
    inline name##4 make_##name##4(T x, T y, T z, T w) {                                                      \
        return {x, y, z, w};                                                                                 \
    }

EMULATOR_VECTORS(uchar, unsigned char)
EMULATOR_VECTORS(ushort, unsigned short)
EMULATOR_VECTORS(int, int)
EMULATOR_VECTORS(uint, unsigned)
EMULATOR_VECTORS(longlong, long long)
EMULATOR_VECTORS(ulonglong, unsigned long long)
EMULATOR_VECTORS(float, float)
EMULATOR_VECTORS(double, double)

template <class T>
inline T __ldg(const T *address) {
    return *address;
}

// ---- Integers

template <class A, class B>
inline auto min(A a, B b) {
    using T = decltype(a + b);
    return (T)b < (T)a || __builtin_isnan((double)a) ? (T)b : (T)a;
}
template <class A, class B>
inline auto max(A a, B b) {
    using T = decltype(a + b);
    return (T)b > (T)a || __builtin_isnan((double)a) ? (T)b : (T)a;
}

inline int __popc(unsigned bits) {
    return __builtin_popcount(bits);
}
inline int __popcll(unsigned long long bits) {
    return __builtin_popcountll(bits);
}
inline int __ffs(int bits) {
    return __builtin_ffs(bits);
}
inline int __ffsll(long long bits) {
    return __builtin_ffsll(bits);
}
inline int __clz(int bits) {
    return bits ? __builtin_clz(bits) : 32;
}
inline int __clzll(long long bits) {
    return bits ? __builtin_clzll(bits) : 64;
}
inline unsigned __umulhi(unsigned a, unsigned b) {
    return (uint64_t)a * b >> 32;
}
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) {
    return ((uint64_t)high << 32 | low) << by % 32 >> 32;
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) {
    return ((uint64_t)high << 32 | low) >> by % 32;
}

inline unsigned __brev(unsigned bits) {
    unsigned reversed = 0;
    for (int bit = 0; bit < 32; bit++)
        reversed |= (bits >> bit & 1) << (31 - bit);
    return reversed;
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
    unsigned picked = 0;
    for (int byte = 0; byte < 4; byte++)
        picked |= (unsigned)(((uint64_t)high << 32 | low) >> 8 * (selectors >> 4 * byte & 7) & 0xff)
                  << 8 * byte;
    return picked;
}

// ---- Floats. Macros where glibc declares the same name.

inline int __float_as_int(float value) {
    return __builtin_bit_cast(int, value);
}
inline unsigned __float_as_uint(float value) {
    return __builtin_bit_cast(unsigned, value);
}
inline long long __double_as_longlong(double value) {
    return __builtin_bit_cast(long long, value);
}
inline float __int_as_float(int bits) {
    return __builtin_bit_cast(float, bits);
}
inline float __uint_as_float(unsigned bits) {
    return __builtin_bit_cast(float, bits);
}
inline double __longlong_as_double(long long bits) {
    return __builtin_bit_cast(double, bits);
}

inline float __fadd_rn(float a, float b) {
    return a + b;
}
inline float __fmul_rn(float a, float b) {
    return a * b;
}
inline float __fdiv_rn(float a, float b) {
    return a / b;
}
inline float __fdividef(float a, float b) {
    return a / b;
}
inline float __frcp_rn(float value) {
    return 1 / value;
}
inline float rsqrtf(float value) {
    return 1 / sqrtf(value);
}

#define __fmaf_rn fmaf
#define __expf expf
#define __logf logf
#define __log2f log2f
#define __powf powf
