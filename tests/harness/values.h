// Seeded random numbers, and elements of any type as doubles. Shares no code with the library.
#pragma once

#include <kiln/runtime.h>

typedef struct {
    uint64_t state;
} rng;

uint64_t random_bits(rng *random);
int64_t random_below(rng *random, int64_t bound);
double random_between(rng *random, double low, double high);

#define RANDOM_CHOICE(random, array) ((array)[random_below(random, sizeof(array) / sizeof((array)[0]))])

// These work on host memory, for every type but FP8. Storing rounds once, to nearest even.
double value_at(const void *data, kiln_dtype dtype, int64_t i);
void set_value(void *data, kiln_dtype dtype, int64_t i, double value);
double rounded_to(kiln_dtype dtype, double value);

// The gap between the numbers of a floating type that lie around `value`.
double ulp_at(kiln_dtype dtype, double value);
