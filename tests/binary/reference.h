// Each operator a second time, from its definition, sharing nothing with its template.
#pragma once

#include <kiln/runtime.h>

typedef struct {
    double a, b, parameter;
    kiln_dtype dtype;
} real_arguments;

// An exact operator gives its result in the working type. The others give a long double, and where terms
// may cancel, the magnitude at which ulps are counted.
typedef struct {
    long double value, magnitude;
} real_result;

typedef struct {
    const char *name;
    real_result (*of_reals)(real_arguments x);
    __int128 (*of_integers)(__int128 a, __int128 b, __int128 parameter); // before it wraps
} reference;

const reference *reference_for(const char *name); // NULL if there is none
