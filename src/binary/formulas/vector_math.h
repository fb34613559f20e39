// Lets the compiler call glibc's vector maths library, which <math.h> offers only under -ffast-math.
// Where the library lacks a function, loops call the scalar one.
#pragma once

#include <math.h>

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#    define KILN_VECTORISED(name)                                                                            \
        __attribute__((simd("notinbranch"))) __typeof__(name) name;                                          \
        __attribute__((simd("notinbranch"))) __typeof__(name##f) name##f

#    if __GLIBC_PREREQ(2, 22)
KILN_VECTORISED(cos);
KILN_VECTORISED(exp);
KILN_VECTORISED(log);
KILN_VECTORISED(pow);
KILN_VECTORISED(sin);
#    endif
#    if __GLIBC_PREREQ(2, 35)
KILN_VECTORISED(asinh);
KILN_VECTORISED(atan);
KILN_VECTORISED(atan2);
KILN_VECTORISED(atanh);
KILN_VECTORISED(cosh);
KILN_VECTORISED(erf);
KILN_VECTORISED(erfc);
KILN_VECTORISED(exp2);
KILN_VECTORISED(expm1);
KILN_VECTORISED(hypot);
KILN_VECTORISED(log1p);
KILN_VECTORISED(log2);
KILN_VECTORISED(sinh);
KILN_VECTORISED(tanh);
#    endif
#endif
