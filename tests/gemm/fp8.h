// The FP8 formats from their definition, in double precision. Shares no code with the library.
#pragma once

#include "harness/values.h"

double fp8_value(uint8_t byte, kiln_dtype dtype);

// The nearest finite number, ties to even; 0x7f for NaN.
uint8_t fp8_nearest(double value, kiln_dtype dtype);

// Bell-shaped, with a deviation of a quarter of e4m3's range, as the quantiser leaves real data.
uint8_t random_fp8(rng *random, kiln_dtype dtype);
